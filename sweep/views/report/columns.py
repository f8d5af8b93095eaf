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

# First in the table. Every other result follows, but for those that add little and cost reading.
_LEADING = ("speed", "cost", "quality", "bottleneck", "ttft", "chips", "uncertainty")
_LEFT_OUT = tuple(name for name, result in RESULTS.items() if result.detail)
_DEGREES = ("tp", "pp", "dp")


def shown_results(ds: xr.Dataset, view: View) -> list[str]:
    automatic = "shard" in ds.coords and any("auto" in str(s) for s in ds["shard"].values.flat)
    left_out = _LEFT_OUT if automatic else _LEFT_OUT + _DEGREES
    names = [str(name) for name in ds.data_vars if name != "status"]
    # A result with few variables was cut down to those that its user wants.
    others = [name for name in names if name not in left_out or len(names) <= len(_LEADING)]
    ordered = (*view.axes, *_LEADING, *view.goals.names, *view.per, *others)
    return [name for name in dict.fromkeys(ordered) if name in ds.data_vars]


def shown_settings(ds: xr.Dataset, view: View) -> list[str]:
    named = (*varied_settings(ds), *view.axes, *view.per)
    return [name for name in dict.fromkeys(named) if name in ds.coords]


def notable_settings(ds: xr.Dataset) -> list[tuple[str, str]]:
    """The fixed ones that are not at their default, and always the lengths."""
    return [
        (name, text)
        for name, text in fixed_settings(ds).items()
        if text != str(SETTINGS[name].default) or name in ("input_tokens", "output_tokens")
    ]


def packed(values: np.ndarray) -> str:
    """As the float32 that results are, so that the page finds the same fronts and ties."""
    return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()


def column(points: xr.Dataset, name: str, view: View, order: np.ndarray) -> dict[str, Any]:
    """`order` holds a setting's labels in the order that the dataset has them."""
    variable = points[name].broadcast_like(points)
    setting = name in points.coords
    entry = {
        "name": name,
        "setting": setting,
        "help": str(variable.attrs.get("long_name", "")),
        "unit": style.unit_of(variable),
        "hover": setting or name in style.ON_HOVER,
    }
    if flags := style.flag_names(variable):
        return entry | {"labels": flags, "values": packed(np.nan_to_num(variable.values))}
    if not style.is_number(variable):
        found = pd.Index(pd.unique(variable.values))
        labels = pd.Index(order).intersection(found, sort=False) if len(order) else found
        codes = labels.get_indexer(pd.Index(variable.values))
        return entry | {"labels": list(map(style.label_text, labels)), "values": packed(codes)}
    return entry | {
        "values": packed(variable.values),
        "better": view.better(name),
        "share": name in style.SHARES,
        "axis": style.axis_layout(variable),
    }
