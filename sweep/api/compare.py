"""`compare`: each point's chance of really being the best, given the model's error."""

from dataclasses import replace
from os import PathLike

import xarray as xr

from sweep.dataset.labels import POINT
from sweep.dataset.stores import open_result
from sweep.dataset.traffic import is_sizing
from sweep.errors import SweepError, listed
from sweep.grid.goals import GoalArgument, parse_goals
from sweep.grid.recorded import stored_document
from sweep.pareto.comparison import comparison, rivals


def compare(
    points: xr.Dataset | str | PathLike[str],
    *,
    maximize: GoalArgument = None,
    minimize: GoalArgument = None,
    subject_to: GoalArgument = None,
) -> xr.Dataset:
    """Say how sure a choice among points is, and which benchmark would settle it.

    Errors that points share, as those on one chip do, cancel between them. So two points may be
    told apart though their ranges overlap. The same call always gives the same answer.

    Args:
        points: A list of up to 1,000 points, or its file: a front, or the result of `evaluate` or
            `size`. Of a whole grid, the best point of each model, chip, engine, precision, shard
            and decoding is taken.
        maximize: The one objective, if more of it is better: a name or a formula.
        minimize: The one objective, if less is better. By default, the one that `points` recorded,
            or a sizing's `monthly_fixed`.
        subject_to: Limits such as "speed >= 50". By default, those that `points` recorded.

    Returns:
        The points in their order, with `chance_feasible`, the chance that a point really runs and
        meets the limits; `chance_best`, that it also beats all others that do; and `low` and
        `high`, the objective's 80% range. `attrs["measure_next"]` is the index of the point whose
        benchmark would settle most. `export` gives its commands.

    Raises:
        SweepError: There is not exactly one objective, a goal names nothing that is here, or there
            are no points or too many.

    Examples:
        >>> chips = {"hardware": ["h100-sxm", "h200-sxm", "a100-sxm-80gb"]}
        >>> points = sweep.evaluate(chips, model="Llama-3.1-8B", batch=16)
        >>> found = sweep.compare(points, maximize="speed")
        >>> found.hardware.values[found.chance_best.values.argmax()]
        'h200-sxm'
        >>> commands = sweep.export(found.isel(point=found.attrs["measure_next"]))
    """
    dataset = open_result(points)
    try:
        recorded = parse_goals(stored_document(dataset.attrs).get("goals", {}))
        goals = replace(recorded.overridden(maximize, minimize, subject_to), per=())
        if is_sizing(dataset) and not goals.objectives:
            goals = replace(goals, minimize=("monthly_fixed",))
        if len(goals.objectives) != 1:
            given = f"there are {listed(goals.objectives)}" if goals.objectives else "none is given"
            raise SweepError(
                f"compare takes one objective, and {given}. Name one, as in --minimize cost, and "
                'turn any other into a limit, as in --subject-to "speed >= 50".'
            )
        listed_points = dataset if POINT in dataset.dims else rivals(dataset, goals)
        return comparison(listed_points.compute(), goals)
    finally:
        if dataset is not points:
            dataset.close()
