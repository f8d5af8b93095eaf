"""The part of a result that has some values of its settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.labels import label_array
from sweep.errors import SweepError, at
from sweep.grid.axes import Axis, parse_axis
from sweep.grid.settings import SETTINGS
from sweep.views.text.points import setting_text
from sweep.views.text.provenance import records_of
from sweep.views.text.words import listed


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
        kept = np.isin(held.astype(object), label_array(name, wanted.labels).astype(object))
    elif held.dtype.kind in "fiu" and not wanted.relative:
        kept = (wanted.low <= held) & (held <= wanted.high)
    else:
        raise SweepError("an interval selects only among numbers. List the values instead.")
    if not kept.any():
        choices = listed(setting_text(name, label) for label in dict.fromkeys(held.tolist()))
        raise SweepError(f"the result has no such value. It has {choices}.")
    return kept
