"""The last steps of every front: its attributes and its warnings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.provenance import with_recorded_goals
from sweep.errors import warn
from sweep.grid.goals import Goals
from sweep.pareto import no_answer
from sweep.pareto.warnings import warn_if_not_comparable


def count_attributes(total: int, status_counts: np.ndarray, skipped: int = 0) -> dict[str, Any]:
    """How many configurations a front was chosen from, and how many had each status."""
    return {
        "configurations": np.int64(total),
        "evaluated": np.int64(total - skipped),
        "skipped": np.int64(skipped),
        "status_counts": np.asarray(status_counts, np.int64),
    }


def group_attributes(
    front: xr.Dataset, goals: Goals, labels: Mapping[Any, xr.Variable]
) -> dict[str, str]:
    """Name the `per` groups among the source's `labels` that have no point on the front."""
    empty = no_answer.empty_groups(front, goals.per, labels)
    return {no_answer.GROUPS_ATTRIBUTE: empty} if empty else {}


def with_goals_recorded(
    front: xr.Dataset, goals: Goals, counts: Mapping[str, Any], why_empty: str = ""
) -> xr.Dataset:
    """`front` with the goals and counts recorded, and any reason why it is empty."""
    front = with_recorded_goals(front, goals.document()).assign_attrs(counts)
    for stale in {no_answer.ATTRIBUTE, no_answer.GROUPS_ATTRIBUTE} - counts.keys():
        front.attrs.pop(stale, None)
    if why_empty:
        front.attrs[no_answer.ATTRIBUTE] = why_empty
        warn(why_empty)
    return front


def finished_front(
    front: xr.Dataset, goals: Goals, counts: Mapping[str, Any], why_empty: str = ""
) -> xr.Dataset:
    """Record the goals on the front, and warn where its points are not comparable."""
    warn_if_not_comparable(front, goals)
    return with_goals_recorded(front, goals, counts, why_empty)
