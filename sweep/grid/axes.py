"""A setting's values in a grid: one, a list, a range, or an interval to search."""

import math
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.catalog.chips import catalog_chips
from sweep.catalog.models import catalog_models
from sweep.catalog.workloads.sources import presets
from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid.settings import Setting, folded_key
from sweep.grid.shards import expand_layouts
from sweep.grid.units import multiple, quantity
from sweep.grid.values import (
    CHIP_SETTINGS,
    MODEL_SETTINGS,
    SHARD_SETTINGS,
    Multiple,
    Records,
    label,
    parse_value,
)

MAX_AXIS_LENGTH = 1_000_000
_RANGE_KEYS = ("min", "max", "count", "step", "log")


@dataclass(frozen=True)
class Axis:
    values: tuple[Any, ...]
    is_dimension: bool  # a list of one is; a bare value is not

    @property
    def labels(self) -> list[str | float]:
        return [label(value) for value in self.values]


@dataclass(frozen=True)
class Interval:
    """`{ min, max }`: every value between the two, for a gradient search."""

    low: float
    high: float
    relative: bool  # the ends are multiples of each record's own value
    log: bool


def parse_axis(setting: Setting, value: object, records: Records) -> Axis | Interval:
    if setting.name == "workload" and hasattr(value, "keys"):  # a table, whose columns are no axis
        return Axis((parse_value(setting, value, records),), is_dimension=False)
    if isinstance(value, Mapping):
        if setting.name in SHARD_SETTINGS:
            return _distinct(expand_layouts(value))
        return _range(setting, value, records)
    if isinstance(value, str) and value.strip().lower() == "all":
        if setting.name in MODEL_SETTINGS:
            return _distinct((catalog_models() | records.models).values())
        if setting.name in CHIP_SETTINGS:
            return _distinct((catalog_chips() | records.chips).values())
        if setting.name == "workload":
            return _distinct(presets().values())
    if isinstance(value, str | bytes) or not isinstance(value, Iterable) or _is_scalar(value):
        return Axis((parse_value(setting, value, records),), is_dimension=False)
    return _listed(setting, value, records)


def _is_scalar(value: object) -> bool:
    return getattr(value, "shape", None) == ()


def _check_length(length: float) -> None:
    if length > MAX_AXIS_LENGTH:
        raise SweepError(f"more than the limit of {MAX_AXIS_LENGTH:,} values. Give fewer.")


def _distinct(values: Iterable[Any]) -> Axis:
    return Axis(tuple({label(value): value for value in values}.values()), is_dimension=True)


def _listed(setting: Setting, items: Iterable[object], records: Records) -> Axis:
    if isinstance(items, range):
        _check_length((items.stop - items.start) // items.step)
    elif isinstance(items, Sized):
        _check_length(len(items))
    if isinstance(items, set | frozenset):
        items = sorted(items, key=lambda item: (isinstance(item, str), item))
    values: list[Any] = []
    for item in items:
        if isinstance(item, Mapping) and setting.name in SHARD_SETTINGS:
            values += expand_layouts(item)
        else:
            values.append(parse_value(setting, item, records))
        _check_length(len(values))
    if not values:
        raise SweepError("the list is empty. Give at least one value, or leave the setting out.")
    return _distinct(values)


def _range(setting: Setting, table: Mapping[object, object], records: Records) -> Axis | Interval:
    if not setting.numeric:
        raise SweepError("a table will not do here. Give a name, or a list of names.")
    keys = {folded_key(key): value for key, value in table.items()}
    if strays := keys.keys() - set(_RANGE_KEYS):
        raise unknown("key", min(strays), _RANGE_KEYS)
    log = keys.get("log", False)
    if not isinstance(log, bool):
        raise SweepError(f"log is {quoted(log)}. Write log = true or log = false.")
    low, high, relative = _ends(setting, keys, records)
    if log and low <= 0:
        raise SweepError("a range with log = true cannot start at 0. Raise min.")
    if "step" in keys and ("count" in keys or log):
        raise SweepError("step goes with neither count nor log. Keep one of them.")
    if "step" in keys:
        numbers = _stepped(low, high, _step(setting, keys["step"], relative))
    elif "count" in keys:
        numbers = (np.geomspace if log else np.linspace)(low, high, _count(keys["count"]))
    else:
        return Interval(low, high, relative, log=keys.get("log", setting.log and low > 0) is True)
    if (setting.whole or setting.unit == "tokens") and not relative:
        if math.ceil(low) > high:
            raise SweepError("no whole number lies between min and max. Widen the range.")
        numbers = np.clip(np.round(numbers), math.ceil(low), math.floor(high))
    # Twelve digits undo the binary noise that would stop `sel(offload=0.3)` from matching.
    tidy = [float(f"{number:.12g}") for number in numbers]
    return _distinct(map(Multiple, tidy) if relative else tidy)


def _ends(setting: Setting, keys: dict[str, object], records: Records) -> tuple[float, float, bool]:
    if not {"min", "max"} <= keys.keys():
        raise SweepError("a range needs min and max. Write { min = 1, max = 64, count = 7 }.")
    low, high = (parse_value(setting, keys[end], records) for end in ("min", "max"))
    relative = isinstance(low, Multiple) and isinstance(high, Multiple)
    if relative:
        low, high = low.factor, high.factor
    if not (isinstance(low, float) and isinstance(high, float)):
        raise SweepError('min and max must both be numbers, or both multiples such as "2x".')
    if low > high:
        raise SweepError(f"min ({low:g}) is above max ({high:g}). Swap them.")
    return low, high, relative


def _count(value: object) -> int:
    with at("count"):
        count = quantity(value, "1")
        if count < 1 or count % 1:
            raise SweepError(f"{count:g} will not do. Give a whole number from 1 up.")
        _check_length(count)
    return int(count)


def _step(setting: Setting, value: object, relative: bool) -> float:
    with at("step"):
        step = (
            (multiple(value) or quantity(value, "1")) if relative else quantity(value, setting.unit)
        )
        if step <= 0:
            raise SweepError(f"{step:g} will not do. Give a step above 0.")
    return step


def _stepped(low: float, high: float, step: float) -> np.ndarray:
    steps = (high - low) / step
    _check_length(steps)
    return np.minimum(low + step * np.arange(math.floor(steps + 1e-9) + 1), high)
