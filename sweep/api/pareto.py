"""`pareto`: the exact front of a dataset."""

from collections.abc import Mapping
from os import PathLike

import xarray as xr

from sweep.grid.goals import Goal, GoalArgument
from sweep.pareto.dataset_front import stored_front


def pareto(
    ds: xr.Dataset | str | PathLike[str],
    *,
    maximize: GoalArgument = None,
    minimize: GoalArgument = None,
    subject_to: GoalArgument = None,
    per: GoalArgument = None,
    derived: Mapping[str, Goal] | None = None,
) -> xr.Dataset:
    """The points of `ds` that no other beats in every objective, along the dimension `point`.

    `ds` is any Dataset or a NetCDF file, which is read a block at a time. Goals name variables or
    coordinates; `subject_to` is text such as "ttft <= 2 s" or "hardware != b200"; and `per` gives
    a front for each value of a name. Goals left out are those that the grid recorded; failing
    that, the objectives are speed, cost and, if any candidate has a score, quality.

    Ties stay. A nonzero `status`, or an objective that is not finite, never enters. An empty front
    says why in `attrs["no_answer"]`.
    """
    return stored_front(
        ds, derived, maximize=maximize, minimize=minimize, subject_to=subject_to, per=per
    )
