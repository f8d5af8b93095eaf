"""The last steps of every front: its attributes and its warnings."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from sweep.errors import warn
from sweep.grid.goals import Goals
from sweep.grid.source import FORMAT, FORMAT_ATTRIBUTE, GRID_ATTRIBUTE, recorded_grid
from sweep.pareto import no_answer
from sweep.pareto.warnings import warn_if_not_comparable
from sweep.version import __version__


def recorded_document(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return recorded_grid(attributes, "the dataset") if GRID_ATTRIBUTE in attributes else {}


def count_attributes(total: int, status_counts: np.ndarray, skipped: int = 0) -> dict[str, Any]:
    return {
        "configurations": np.int64(total),
        "evaluated": np.int64(total - skipped),
        "skipped": np.int64(skipped),
        "status_counts": np.asarray(status_counts, np.int64),
    }


def group_attributes(
    front: xr.Dataset, goals: Goals, labels: Mapping[Any, xr.Variable]
) -> dict[str, str]:
    empty = no_answer.empty_groups(front, goals.per, labels)
    return {no_answer.GROUPS_ATTRIBUTE: empty} if empty else {}


def plain_attributes(title: str) -> dict[str, Any]:
    """For an answer that comes from several grids."""
    return {
        "title": title,
        "Conventions": "CF-1.11",
        FORMAT_ATTRIBUTE: FORMAT,
        "sweep_version": __version__,
    }


def with_goals_recorded(
    front: xr.Dataset, goals: Goals, counts: Mapping[str, Any], why_empty: str = ""
) -> xr.Dataset:
    """`front` with the goals and counts recorded, and any reason why it is empty."""
    document = recorded_document(front.attrs) | {"goals": goals.document()}
    front = front.assign_attrs({GRID_ATTRIBUTE: json.dumps(document), **counts})
    for stale in {no_answer.ATTRIBUTE, no_answer.GROUPS_ATTRIBUTE} - counts.keys():
        front.attrs.pop(stale, None)
    if why_empty:
        front.attrs[no_answer.ATTRIBUTE] = why_empty
        warn(why_empty)
    return front


def answer(
    front: xr.Dataset, goals: Goals, counts: Mapping[str, Any], why_empty: str = ""
) -> xr.Dataset:
    """`marked`, with a warning of each doubt."""
    warn_if_not_comparable(front, goals)
    return with_goals_recorded(front, goals, counts, why_empty)
