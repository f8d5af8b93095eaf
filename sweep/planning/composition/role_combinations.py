"""Join the fronts of roles, two at a time, keeping only the front of each pair.

The whole never gets worse when a role gets better. So its front is made of the roles' fronts, and
the product of their grids is never formed.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sweep.compute.tiling import Tiling
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError
from sweep.grid.goals import Goals
from sweep.pareto.criteria import check_goals
from sweep.pareto.quantities import Quantity
from sweep.pareto.running_front import Block, RunningFront, block_front
from sweep.pareto.stored import BLOCK_POINTS
from sweep.planning.composition.roles import Role, TaskResults

TASK_GOALS = Goals(maximize=("task_success",), minimize=("task_time", "task_cost"))
QUANTITIES = {name: Quantity(name, RESULTS[name].unit) for name in TASK_GOALS.objectives}
MAX_PAIRS = 10**10

JoinTimes = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The time of two parts together: the sum if one follows the other, else the longer."""


class RoleCombinations(NamedTuple):
    """Ways to fill some of the roles: for each, a point of every role's front, and the results."""

    results: TaskResults
    picks: dict[str, np.ndarray]  # by role: a point of its front

    @property
    def size(self) -> int:
        return len(self.results.cost)

    def take(self, which: np.ndarray) -> "RoleCombinations":
        picks = {name: points[which] for name, points in self.picks.items()}
        return RoleCombinations(TaskResults(*(values[which] for values in self.results)), picks)

    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(TASK_GOALS.objectives, self.results, strict=True))


def best_combinations(
    roles: Sequence[Role], fronts: Mapping[str, TaskResults], thin: float | None
) -> RoleCombinations:
    """A stage takes as long as its slowest role, and stages follow one another."""
    stages: dict[object, list[RoleCombinations]] = {}
    for number, role in enumerate(roles):
        alone = RoleCombinations(
            fronts[role.name], {role.name: np.arange(len(fronts[role.name].cost))}
        )
        stages.setdefault(number if role.stage is None else role.stage, []).append(alone)

    def joined(combinations: Sequence[RoleCombinations], join_times: JoinTimes) -> RoleCombinations:
        return functools.reduce(lambda a, b: _front_of_pairs(a, b, join_times, thin), combinations)

    return joined([joined(stage, np.maximum) for stage in stages.values()], np.add)


def _paired(
    first: RoleCombinations, second: RoleCombinations, join_times: JoinTimes
) -> RoleCombinations:
    a, b = first.results, second.results
    results = TaskResults(a.success * b.success, join_times(a.time, b.time), a.cost + b.cost)
    return RoleCombinations(results, first.picks | second.picks)


def _front_of_pairs(
    first: RoleCombinations, second: RoleCombinations, join_times: JoinTimes, thin: float | None
) -> RoleCombinations:
    shape = (first.size, second.size)
    if first.size * second.size > MAX_PAIRS:
        raise SweepError(
            f"the fronts of {', '.join(first.picks | second.picks)} make over {MAX_PAIRS:.0e} "
            "pairs. Give the roles limits of their own, or set thin = 0.01."
        )
    criteria = check_goals(TASK_GOALS, QUANTITIES)
    running = RunningFront(criteria, thin)
    if 0 not in shape:
        tiling = Tiling.of(shape, BLOCK_POINTS)
        for region in map(tiling.region, range(len(tiling))):
            rows, columns = np.ogrid[region]
            pairs = _paired(first.take(rows), second.take(columns), join_times)
            running.add(
                block_front(Block(pairs.columns(), region, shape), criteria, running.rivals)
            )
    rows, columns = np.divmod(running.total().front.places, max(second.size, 1))
    return _paired(first.take(rows), second.take(columns), join_times)
