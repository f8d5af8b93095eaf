"""`search`: the front of a grid that is never stored."""

from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from sweep.compute.execute import check_client
from sweep.compute.journal import Journal
from sweep.errors import SweepError, unknown
from sweep.grid.goals import Goal, GoalArgument, Goals
from sweep.grid.grid import Grid, load_grid
from sweep.grid.source import GridSource
from sweep.io.outputs import POINT_FORMATS, output_path
from sweep.pareto.attributes import finished_front
from sweep.pareto.warnings import warn_of_unscored
from sweep.search.grid.exhaustive import Effort, GridSearch, checked_thin
from sweep.views.files import save_points

METHODS = ("grid", "gradient")


def search(
    grid: GridSource = None,
    *,
    method: str = "grid",
    maximize: GoalArgument = None,
    minimize: GoalArgument = None,
    subject_to: GoalArgument = None,
    per: GoalArgument = None,
    out: str | PathLike[str] | None = None,
    client: Any = None,
    thin: float | None = None,
    derived: Mapping[str, Goal] | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Find the front of a grid without storing the grid, or search intervals by gradient.

    With `method="grid"` it gives what `pareto(run(...))` gives, in memory that does not grow with
    the grid. With `method="gradient"` a setting may also be an interval, `{"min": 1, "max": 512}`,
    and the front is traced by many descents.

    Args:
        grid: A TOML file, a dict or an earlier result.
        method: `"grid"` or `"gradient"`.
        maximize: Objectives to raise: names, expressions or functions, as for `pareto`.
        minimize: Objectives to lower.
        subject_to: Limits, such as `"ttft <= 2 s"` or `"throughput / power >= 2"`.
        per: Names that get a front for each of their values.
        out: A file for the front. A grid search that is cut short resumes from beside it.
        client: A `dask.distributed.Client` for a grid search to compute on.
        thin: `0.01` keeps one point of a grid's front in each 1% of every objective.
        derived: Further results by name, each an expression or a JAX-traceable function.
        **settings: Settings that override the grid's, such as `batch=[1, 8, 64]`.

    Returns:
        The front along the dimension `point`, as `pareto` gives it. An empty front says why in
        `attrs["no_answer"]`.

    Raises:
        SweepError: A setting or a goal is not valid, or the grid does not suit the method.

    Examples:
        >>> front = sweep.search(
        ...     model="Qwen3-8B", hardware="h100-sxm", batch=[1, 8, 64], minimize="cost * latency"
        ... )
        >>> front["batch"].item()
        64
    """
    chosen = str(method).strip().lower()
    if chosen not in METHODS:
        raise unknown("method", str(method), METHODS)
    check_client(client)
    effort = Effort(client, checked_thin(thin))
    path = None if out is None else output_path(out, POINT_FORMATS, source=grid)
    loaded = load_grid(grid, {**settings, "derived": derived})
    goals = loaded.goals.overridden(maximize, minimize, subject_to, per)
    if chosen == "grid":
        return _over_grid(GridSearch(loaded, goals, effort), path)
    if effort != Effort():
        raise SweepError(
            "a gradient search runs in one process and traces few points, so it takes neither "
            "workers nor thin. Leave them out."
        )
    return _by_gradient(loaded, goals, path)


def _over_grid(plan: GridSearch, path: Path | None) -> xr.Dataset:
    with nullcontext() if path is None else Journal(path, plan.fingerprint()) as journal:
        outcome = plan.outcome(journal)
        warn_of_unscored(outcome.unscored)
        front = finished_front(outcome.front, outcome.goals, outcome.counts, outcome.why_empty)
        if journal is not None:
            save_points(front, journal.out)
            journal.remove()
    return front


def _by_gradient(grid: Grid, goals: Goals, path: Path | None) -> xr.Dataset:
    from sweep.search.gradient.phases import gradient_front  # optax is slow to import

    # The journal stays empty. It keeps other runs off the file, and tries the place at once.
    with nullcontext() if path is None else Journal(path, "gradient"):
        front = gradient_front(grid, goals)
        if path is not None:
            save_points(front, path)
    return front
