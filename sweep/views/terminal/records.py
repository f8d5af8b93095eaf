"""Tables for programs: CSV that holds no formula, and strict JSON."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.labels import POINT
from sweep.grid.settings import SETTINGS
from sweep.views.terminal.words import plain

_FORMULA_STARTS = ("=", "+", "-", "@")


def point_frame(points: xr.Dataset) -> pd.DataFrame:
    """A row for each point: its number, every setting, then every result, with flags as words."""
    names = [name for name in SETTINGS if name in points.variables]
    names += [str(name) for name in (*points.coords, *points.data_vars) if name not in names]
    count = points.sizes[POINT]
    columns = {
        name: np.broadcast_to(_worded(points[name]), count)
        for name in names
        if name != POINT and set(points[name].dims) <= {POINT}
    }
    return pd.DataFrame({POINT: np.arange(count)} | columns)


def _worded(variable: xr.DataArray) -> np.ndarray:
    if not {"flag_values", "flag_meanings"} <= variable.attrs.keys():
        return variable.values
    meanings = dict(
        zip(np.ravel(variable.flag_values), variable.flag_meanings.split(), strict=False)
    )
    return np.array([meanings.get(code, "") for code in np.ravel(variable.values)], object)


def as_records(frame: pd.DataFrame, format: str) -> str:
    return _csv(frame) if format == "csv" else _json(frame)


def _inert(cell: Any) -> Any:
    """Spreadsheets take a leading apostrophe to mean text."""
    if not isinstance(cell, str):
        return cell
    text = plain(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _csv(frame: pd.DataFrame) -> str:
    labels = {name: frame[name].map(_inert) for name in frame.select_dtypes(exclude="number")}
    safe = frame.assign(**labels).rename(columns=_inert)
    return safe.to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _json_values(column: pd.Series) -> list[Any]:
    # By way of text, a float32 keeps its shortest digits: 0.1, not 0.10000000149.
    values = column.to_numpy().astype(str).astype(float) if column.dtype == "float32" else column
    return [
        None if isinstance(value, float) and not math.isfinite(value) else value
        for value in values.tolist()
    ]


def _json(frame: pd.DataFrame) -> str:
    rows = zip(*(_json_values(frame[name]) for name in frame), strict=True)
    lines = (json.dumps(dict(zip(frame, row, strict=True)), allow_nan=False) for row in rows)
    return "[\n" + ",\n".join(lines) + "\n]" if len(frame) else "[]"
