"""What each configuration chose for each setting, with the questions that assembly asks of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.catalog.calibrations import Calibration
from sweep.grid.auto_engine import with_needed_engines
from sweep.grid.columns import Column, NameColumn, NumberColumn, look_up
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import with_supplied
from sweep.grid.values import Records
from sweep.physics.arrays import Array, library_of


@dataclass(frozen=True)
class Choices:
    """Every setting's column, and the records and calibration that its names refer to."""

    columns: Mapping[str, Column]
    records: Records
    calibration: Calibration

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", with_needed_engines(with_supplied(self.columns)))

    def names(self, setting: str) -> NameColumn:
        found = self.columns.get(setting, NameColumn([None]))
        assert isinstance(found, NameColumn)
        return found

    def numbers(self, setting: str) -> NumberColumn:
        found = self.columns.get(setting, NumberColumn(0.0, 1.0))
        assert isinstance(found, NumberColumn)
        return found

    def amount(self, setting: str) -> Array:
        return self.numbers(setting).amount

    def offers(self, setting: str, *words: str) -> bool:
        """Whether any configuration uses the feature behind `words`."""
        return any(value in words for value in self.names(setting).values)

    def varies_from_zero(self, setting: str) -> bool:
        numbers = self.numbers(setting)
        plain = isinstance(numbers.amount, float | np.floating) and numbers.amount == 0
        return bool(numbers.words) or not plain

    def flag(self, setting: str, word: str) -> Array:
        return look_up(lambda value: value == word, self.names(setting))

    def with_fields(self, name: str, record: Any) -> Any:
        """`record` with each `<name>_<field>` setting applied, and kept within its range."""
        changes = {
            setting.field: _within(self.numbers(key), getattr(record, setting.field), key)
            for key in self.columns
            if (setting := SETTINGS[key]).record == name and setting.numeric
        }
        return record._replace(**changes)


def _within(column: NumberColumn, own: Array, name: str) -> Array:
    """A multiple can leave a field's range, as 2x an acceptance of 0.8 does."""
    value = column.over(own)
    if value is column.amount:
        return value
    return library_of(value).clip(value, SETTINGS[name].low, SETTINGS[name].high)
