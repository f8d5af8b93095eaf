"""`compose`: the front of a task that several models share."""

from typing import Any

import xarray as xr

from sweep.grid.goals import GoalArgument
from sweep.grid.source import GridSource
from sweep.planning.composition.answer import composed_front
from sweep.planning.composition.roles import ROLES
from sweep.planning.subgrids import read_subgrids
from sweep.search.grid.exhaustive import Effort, checked_thin


def compose(
    grid: GridSource = None,
    *,
    maximize: GoalArgument = None,
    minimize: GoalArgument = None,
    subject_to: GoalArgument = None,
    thin: float | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Find the best ways to fill the roles of a task, such as a planner and its workers.

    The front is exact in `task_success`, `task_time` and `task_cost` of all the roles together.

    Args:
        grid: A TOML file or a dict, with a `[roles.NAME]` table for each role: its settings, its
            `calls`, their `order`, its `stage` and its own `subject_to`.
        maximize: `task_success`. Unless an objective is given, the front has all three.
        minimize: `task_time`, `task_cost` or both.
        subject_to: Limits on those three, such as `"task_time <= 60 s"`.
        thin: 0.01 keeps one point in each 1% of every objective, where fronts grow too large.
        **settings: A setting such as `hardware` holds for every role, and one such as
            `planner_model` for the role `planner`. `roles` replaces that table.

    Returns:
        The front along `point`, with each role's settings and results under names such as
        `planner_model` and `planner_cost`. With no answer it is empty, and a warning and
        `attrs["no_answer"]` say why.

    Raises:
        SweepError: If a setting is wrong, or a goal is not one of the whole task.

    Examples:
        >>> roles = {
        ...     "planner": {"model": "Qwen3-32B"},
        ...     "worker": {"model": ["Qwen3-8B", "Qwen3-32B"], "calls": 4, "order": "parallel"},
        ... }
        >>> front = sweep.compose(roles=roles, hardware="h100-sxm", output_tokens=4096)
        >>> front.worker_model.values.tolist()
        ['Qwen3-32B', 'Qwen3-8B']
    """
    given, effort = read_subgrids(grid, settings, ROLES), Effort(thin=checked_thin(thin))
    goals = given.common.goals.overridden(maximize, minimize, subject_to)
    return composed_front(given, goals, effort)
