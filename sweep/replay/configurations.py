"""The configurations that a replay is asked for: those of a grid, or a list of points."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.points import read_rows
from sweep.dataset.labels import POINT
from sweep.dataset.stores import open_result
from sweep.errors import SweepError
from sweep.grid.axes import Axis
from sweep.grid.grid import Grid, load_grid
from sweep.grid.rows import Rows, grid_rows
from sweep.grid.settings import SETTINGS
from sweep.grid.source import GridSource
from sweep.grid.supplied import SUPPLIED
from sweep.io.stores import is_store
from sweep.replay.scheduler.state import ROUTINGS

MOST_CONFIGURATIONS = 100_000
COUNTS = ("replicas", "prefill_replicas")
DEFAULTS = {"batch": 256.0, "replicas": 1.0, "routing": ROUTINGS[0]}


def read_configurations(source: GridSource, settings: dict[str, Any]) -> tuple[Rows, bool]:
    """The rows to replay, and whether they are a list of points, such as a front."""
    source, settings = with_new_workload(source, settings)
    listed = isinstance(source, xr.Dataset) and POINT in source.dims
    if isinstance(source, xr.Dataset) and listed:
        _check_count(source.sizes[POINT])
        rows = read_rows(source, None, settings)[0]
    else:
        grid = load_grid(source, settings)
        grid.check_runnable()
        _check_count(grid.size)
        rows = grid_rows(grid, np.arange(grid.size))
    check_traffic(rows.grid)
    for name in COUNTS:
        if name in rows.grid.axes and any(one and one % 1 for one in rows.grid.axes[name].values):
            raise SweepError(f"{name}: a replay has no part of a replica. Give whole numbers.")
    unset = DEFAULTS.keys() - rows.grid.given - rows.codes.keys()
    grid = rows.grid.with_axes({name: Axis((DEFAULTS[name],), False) for name in unset})
    return replace(rows, grid=grid), listed


def with_new_workload(
    source: GridSource, settings: dict[str, Any]
) -> tuple[GridSource, dict[str, Any]]:
    """A workload that is given beside a result without one replaces all of that result's traffic.

    Otherwise the result's lengths and rate would count as given, and reshape the log to match.
    """
    if isinstance(source, str | PathLike) and is_store(source):
        with open_result(source) as result:
            source = result.drop_vars(result.data_vars.keys() - SETTINGS.keys()).load()
    if not isinstance(source, xr.Dataset) or "workload" in source.variables:
        return source, settings
    if settings.get("workload") is None:
        return source, settings
    replaced = [*SUPPLIED, "request_rate"]
    return source.drop_vars(replaced, errors="ignore"), dict.fromkeys(replaced) | settings


def check_traffic(grid: Grid) -> None:
    if "workload_scale" in grid.given and "workload" not in grid.axes:
        raise SweepError("workload_scale multiplies a workload. Set workload, or leave it out.")


def _check_count(count: int) -> None:
    if count == 0:
        raise SweepError("the result has no points to replay. Give one that has, or a grid.")
    if count > MOST_CONFIGURATIONS:
        raise SweepError(
            f"{count:,} configurations are over the limit of {MOST_CONFIGURATIONS:,} for a "
            "replay. Narrow the grid with `search`, or let `size` screen it."
        )
