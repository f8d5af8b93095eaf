"""The price of a chip-hour that a result's costs rest on, after any `hardware_price`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from sweep.catalog.chips import Hardware
from sweep.dataset.provenance import is_set, records_of
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple, Records, parse_value


class Price(NamedTuple):
    chip: Hardware
    setting: str | float  # the label of `hardware_price`
    dollars: float  # NaN where it is estimated, since it then follows each design
    kind: str  # the record's `price_kind`, or "owned", "given" or "estimated"

    @property
    def from_record(self) -> bool:
        """Whether it is the chip's own `price`, or a multiple of it."""
        words = SETTINGS["hardware_price"].words
        return isinstance(self.setting, str) and self.setting not in words


def prices_used(ds: xr.Dataset) -> list[Price]:
    """One for each chip and `hardware_price` that occur together. Empty without records."""
    records = records_of(ds)
    return [
        _price(records.chips[chip], setting)
        for chip, setting in dict.fromkeys(_chips_and_settings(ds))
        if chip in records.chips
    ]


def mixed_kinds(prices: list[Price]) -> dict[str, list[str]]:
    """The chips at `rented` and at `owned` prices; empty unless there are both."""
    kinds = {
        kind: sorted({price.chip.id for price in prices if price.kind == kind})
        for kind in ("rented", "owned")
    }
    return kinds if all(kinds.values()) else {}


def _chips_and_settings(ds: xr.Dataset) -> Iterator[tuple[str, str | float]]:
    names = ("hardware", "hardware_price", "prefill_hardware")
    columns = xr.broadcast(
        *(
            xr.DataArray(ds.variables[name].to_base_variable() if name in ds else "none")
            for name in names
        )
    )
    rows = zip(*(np.ravel(column.values).tolist() for column in columns), strict=True)
    for chip, setting, prefill_chip in rows:
        setting = setting if is_set(setting) else "none"
        yield chip, setting
        if prefill_chip != chip:
            # A number or a multiple reaches a prefill pool only where it has the same chip.
            yield prefill_chip, setting if setting in SETTINGS["hardware_price"].words else "none"


def _price(chip: Hardware, setting: str | float) -> Price:
    value = parse_value(SETTINGS["hardware_price"], setting, Records())
    if value == "owned":
        return Price(chip, setting, chip.owned_price, "owned")
    if value == "estimated":
        return Price(chip, setting, np.nan, "estimated")
    if isinstance(value, float):
        return Price(chip, value, value, "given")
    factor = value.factor if isinstance(value, Multiple) else 1.0
    return Price(chip, setting, factor * chip.price, chip.price_kind)
