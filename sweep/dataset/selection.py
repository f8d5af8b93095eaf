"""Part of a result: some values of its settings, or one configuration."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT, held_settings
from sweep.dataset.provenance import is_set, records_of
from sweep.dataset.stores import open_result
from sweep.errors import SweepError, at, listed
from sweep.grid.axes import Axis, parse_axis
from sweep.grid.grid import Grid, check_one_configuration, load_grid
from sweep.grid.recorded import repeatable
from sweep.grid.settings import SETTINGS
from sweep.grid.source import GridSource
from sweep.grid.supplied import LENGTHS, supplied_value
from sweep.io.stores import is_store


def narrowed(result: xr.Dataset, settings: Mapping[str, Any]) -> xr.Dataset:
    """Values are spelled as in a grid, and an interval keeps all that lies within it."""
    for name, value in settings.items():
        with at(name):
            if name not in result.variables:
                raise SweepError("the result has no such setting. Run its grid again with it.")
            kept = _matches(result, name, value)
        if result[name].ndim:
            result = result.isel({result[name].dims[0]: np.flatnonzero(kept)})
    return result


def _matches(result: xr.Dataset, name: str, value: object) -> np.ndarray:
    held = np.ravel(result[name].values)
    wanted = parse_axis(SETTINGS[name], value, records_of(result))
    if isinstance(wanted, Axis):
        # As text, since an axis may hold words beside its numbers.
        kept = np.isin(_as_text(held.tolist()), _as_text(wanted.labels))
    elif held.dtype.kind in "fiu" and not wanted.relative:
        kept = (wanted.low <= held) & (held <= wanted.high)
    else:
        raise SweepError("an interval selects only among numbers. List the values instead.")
    if not kept.any():
        choices = listed(dict.fromkeys(_as_text(held.tolist())))
        raise SweepError(f"the result has no such value. It has {choices}.")
    return kept


def _as_text(labels: list[Any]) -> list[str]:
    texts = (label if isinstance(label, str) else f"{label:.12g}" for label in labels)
    return ["none" if text == "nan" else text for text in texts]


def one_configuration(source: GridSource | xr.Dataset, settings: Mapping[str, Any]) -> Grid:
    """From a grid, a result or one point of either. `settings` choose among values, or add some."""
    if isinstance(source, str | PathLike) and is_store(source):
        with open_result(source) as result:
            return one_configuration(result, settings)
    document = _as_grid(source, settings) if isinstance(source, xr.Dataset) else source
    grid = load_grid(document, settings)
    grid.check_runnable()
    if isinstance(source, xr.Dataset) and grid.size > 1:
        open_axes = [name for name, axis in grid.axes.items() if len(axis.values) > 1]
        raise SweepError(
            f"the result has several values of {listed(open_axes)}, and this takes one. "
            "Give one of each, or choose a point of its front with --point N."
        )
    check_one_configuration(grid)
    return replace(grid, axes={name: Axis(axis.values, False) for name, axis in grid.axes.items()})


def _as_grid(result: xr.Dataset, overrides: Mapping[str, Any]) -> dict[str, Any]:
    if (count := result.sizes.get(POINT, 1)) != 1:
        raise SweepError(
            f"the result has {count:,} points, and this takes one. "
            "Choose it with --point N, or in Python with isel(point=N)."
        )
    document = repeatable(result)
    held = {
        name: [value for value in np.ravel(result[name].values).tolist() if is_set(value)]
        for name in held_settings(result, overrides)
    }
    calibration = {"calibration": document.get("settings", {}).get("calibration")}
    return document | {"settings": {name: v for name, v in held.items() if v} | calibration}


def numbered_point(points: xr.Dataset, number: int) -> xr.Dataset:
    count = points.sizes[POINT]
    if not 0 <= number < count:
        choices = f"Give a number from 0 to {count - 1}" if count else "The front is empty"
        raise SweepError(f"--point: there is no point {number}. {choices}.")
    return points.isel({POINT: number})


def labels_of(grid: Grid) -> dict[str, Any]:
    """The settings of a grid of one configuration."""
    workload = grid.axes["workload"].values[0] if "workload" in grid.axes else None
    labels: dict[str, Any] = {name: supplied_value(name, workload) for name in LENGTHS}
    labels |= {name: axis.labels[0] for name, axis in grid.axes.items()}
    return {name: labels[name] for name in SETTINGS if name in labels}
