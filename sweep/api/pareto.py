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
    """Find the points of a result that no other beats in every objective.

    A goal is the name of a variable or a coordinate, an expression such as `"cost * latency"`, or
    a JAX-traceable function of one configuration, such as `lambda r: r["cost"] * r["latency"]`.
    Goals that are left out are those that the grid recorded. Failing that, the objectives are
    speed, cost and, if any candidate has a score, quality.

    Args:
        ds: Any dataset, or a result file, which is read a block at a time.
        maximize: Objectives to raise. With `minimize`, up to five in all.
        minimize: Objectives to lower.
        subject_to: Limits, such as `"ttft <= 2 s"`, `"hardware != b200"` or
            `"throughput / power >= 2"`.
        per: Names that get a front for each of their values.
        derived: Further variables by name, each an expression or a function, for goals to name.

    Returns:
        The front along the dimension `point`, best first in the first objective, with every
        variable of `ds`. Ties stay. A nonzero `status`, or an objective that is not finite, never
        enters. An empty front says why in `attrs["no_answer"]`.

    Raises:
        SweepError: A goal is not valid, or names something that `ds` lacks.

    Examples:
        >>> ds = sweep.run(model="Qwen3-8B", hardware="h100-sxm", batch=[1, 8, 64])
        >>> front = sweep.pareto(ds, maximize="throughput / power", subject_to="batch < 64")
        >>> front["batch"].item()
        8
    """
    return stored_front(
        ds, derived, maximize=maximize, minimize=minimize, subject_to=subject_to, per=per
    )
