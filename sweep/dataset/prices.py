"""The price of a chip-hour that a result's costs rest on, after any `hardware_price`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sweep.catalog.chips import Hardware
from sweep.dataset.provenance import is_set, records_of
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple, Records, parse_value

_SETTINGS = ("hardware", "hardware_price", "prefill_hardware")


class Price(NamedTuple):
    chip: Hardware
    setting: str | float  # the label of `hardware_price`
    dollars: float  # NaN where it is estimated, since it then follows each design
    kind: str  # the record's `price_kind`, or "owned", "given" or "estimated"

    @property
    def field(self) -> str:
        """The field of the chip's record that it is, or is a multiple of; empty if none."""
        if not isinstance(self.setting, str):
            return ""
        return {"owned": "owned_price", "estimated": ""}.get(self.setting, "price")

    @property
    def is_estimate(self) -> bool:
        return self.kind == "estimated" or self.field in self.chip.estimated


def prices_used(ds: xr.Dataset) -> list[Price]:
    """One for each chip and `hardware_price` that occur together. Empty without records."""
    columns = xr.broadcast(
        *(
            xr.DataArray(ds.variables[name].to_base_variable() if name in ds else "none")
            for name in _SETTINGS
        )
    )
    rows = zip(*(np.ravel(column.values).tolist() for column in columns), strict=True)
    return _prices(rows, records_of(ds))


def point_prices(point: Mapping[str, Any], records: Records) -> list[Price]:
    """The same for one point's settings."""
    return _prices([tuple(point.get(name, "none") for name in _SETTINGS)], records)


def mixed_kinds(prices: list[Price]) -> dict[str, list[str]]:
    """The chips at `rented` and at `owned` prices; empty unless there are both."""
    kinds = {
        kind: sorted({price.chip.id for price in prices if price.kind == kind})
        for kind in ("rented", "owned")
    }
    return kinds if all(kinds.values()) else {}


def _prices(rows: Iterable[tuple[Any, ...]], records: Records) -> list[Price]:
    return [
        _price(records.chips[chip], setting)
        for chip, setting in dict.fromkeys(_chips_and_settings(rows))
        if chip in records.chips
    ]


def _chips_and_settings(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[str, str | float]]:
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
