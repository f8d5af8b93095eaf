"""The last steps of every front: its attributes and its warnings."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from sweep.errors import warn
from sweep.grid.goals import Goals
from sweep.grid.source import GRID_ATTRIBUTE, recorded_grid
from sweep.optimize import no_answer
from sweep.optimize.doubts import warn_of_doubts


def recorded_document(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return recorded_grid(attributes, "the dataset") if GRID_ATTRIBUTE in attributes else {}


def count_attributes(total: int, status_counts: np.ndarray, skipped: int = 0) -> dict[str, Any]:
    return {
        "configurations": np.int64(total),
        "evaluated": np.int64(total - skipped),
        "skipped": np.int64(skipped),
        "status_counts": np.asarray(status_counts, np.int64),
    }


def answer(
    front: xr.Dataset, goals: Goals, counts: Mapping[str, Any], why_empty: str = ""
) -> xr.Dataset:
    """`front` with the goals and counts recorded. It warns of doubts, or of an empty front."""
    document = recorded_document(front.attrs) | {"goals": goals.document()}
    front = front.assign_attrs({GRID_ATTRIBUTE: json.dumps(document), **counts})
    front.attrs.pop(no_answer.ATTRIBUTE, None)
    if why_empty:
        front.attrs[no_answer.ATTRIBUTE] = why_empty
        warn(why_empty)
    warn_of_doubts(front, goals)
    return front
