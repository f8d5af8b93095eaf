"""What a dataset recorded of the grid that it came from."""

import math
from typing import Any

import xarray as xr

from sweep.grid.grid import load_grid
from sweep.grid.source import GRID_ATTRIBUTE, recorded_grid
from sweep.grid.values import Records


def recorded(points: xr.Dataset) -> dict[str, Any]:
    """The grid that a result recorded; empty for a dataset from elsewhere."""
    return recorded_grid(points.attrs, "the result") if GRID_ATTRIBUTE in points.attrs else {}


def records_of(points: xr.Dataset) -> Records:
    document = recorded(points)
    kinds = ("hardware", "model", "workloads")
    return load_grid({kind: document.get(kind, {}) for kind in kinds}).records


def is_set(value: object) -> bool:
    """Whether an optional setting has a value at a point."""
    return value not in (None, "none", "") and not (isinstance(value, float) and math.isnan(value))
