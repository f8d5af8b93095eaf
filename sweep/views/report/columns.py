"""The held points, as columns for the page's script."""

import base64
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.results import RESULTS
from sweep.grid.settings import SETTINGS
from sweep.views.figures import style
from sweep.views.figures.view import View, fixed_settings, varied_settings

MOST_LEVELS = 2000  # a setting with more values lists only those of the held points

_LEADING = ("speed", "cost", "quality", "bottleneck", "ttft", "chips", "uncertainty")
_CHOSEN_BY_AUTO = ("tp", "pp", "dp")
_LEVEL_BYTES = 20  # of a listed value, in the page


def column_names(ds: xr.Dataset, view: View) -> list[str]:
    """The settings that vary, then every result, the main ones first."""
    named = (*view.axes, *view.per, *view.goals.names)
    settings = [name for name in (*varied_settings(ds), *named) if name in ds.coords]
    ordered = (*view.axes, *_LEADING, *named, *map(str, ds.data_vars))
    results = [name for name in ordered if name in ds.data_vars and name != "status"]
    return list(dict.fromkeys((*settings, *results)))


def bytes_a_point(ds: xr.Dataset, names: list[str]) -> int:
    varied = varied_settings(ds)
    return 2 + sum(
        2 + _LEVEL_BYTES * (varied.get(name, 1) > MOST_LEVELS)
        if name in ds.coords
        else _stored_type(ds[name]).itemsize
        for name in names
    )


def notable_settings(ds: xr.Dataset) -> list[tuple[str, str]]:
    """The fixed ones that are not at their default, and always the lengths."""
    return [
        (name, text)
        for name, text in fixed_settings(ds).items()
        if text != style.setting_label(name, SETTINGS[name].default)
        or name in ("input_tokens", "output_tokens")
    ]


def packed(values: np.ndarray, dtype: Any) -> dict[str, str]:
    stored = np.asarray(values, np.dtype(dtype).newbyteorder("<"))
    return {"type": stored.dtype.name, "data": base64.b64encode(stored.tobytes()).decode()}


def typed(label: object) -> str:
    """A label as the command line takes it, with every digit."""
    if isinstance(label, float | np.floating):
        return "none" if np.isnan(label) else repr(float(label)).removesuffix(".0")
    return str(label)


def column(ds: xr.Dataset, points: xr.Dataset, name: str, view: View) -> dict[str, Any]:
    """A column holds `values`, or else `codes` that are positions in its `levels`."""
    variable = points[name].broadcast_like(points)
    setting = name in points.coords
    entry = {
        "name": name,
        "setting": setting,
        "help": str(variable.attrs.get("long_name", "")),
        "unit": style.unit_of(variable),
        "hover": setting or name in style.ON_HOVER,
        "in_table": setting or _in_table(ds, name, view),
    }
    if style.is_number(variable):
        entry |= {
            "better": view.better(name),
            "optimised": not setting or name in view.goals.objectives,
            "share": name in style.SHARES,
            "axis": style.axis_layout(variable),
        }
        if not setting:
            return entry | {"values": packed(variable.values, _stored_type(variable))}
    if flags := style.flag_names(variable):
        return entry | {"levels": flags, "codes": packed(np.nan_to_num(variable.values), "uint8")}
    levels = pd.Index(pd.unique(ds[name].values.ravel())) if setting else pd.Index([])
    if not 0 < len(levels) <= MOST_LEVELS:
        levels = pd.Index(pd.unique(variable.values))
    codes = packed(levels.get_indexer(pd.Index(variable.values)), "uint16")
    return entry | {"levels": list(map(typed, levels)), "codes": codes}


def _stored_type(variable: xr.DataArray) -> np.dtype:
    """One that loses nothing, so that the page finds the same fronts and ties."""
    small = variable.dtype.itemsize < 4 or variable.dtype == np.float32
    return np.dtype("float32" if small else "int32" if variable.dtype == np.int32 else "float64")


def _in_table(ds: xr.Dataset, name: str, view: View) -> bool:
    # A result with few variables was cut down to those that its user wants.
    if name in (*view.axes, *view.goals.names) or len(ds.data_vars) <= len(_LEADING):
        return True
    if name in _CHOSEN_BY_AUTO:
        return "shard" in ds.coords and any("auto" in str(one) for one in ds["shard"].values.flat)
    return name not in RESULTS or not RESULTS[name].detail
