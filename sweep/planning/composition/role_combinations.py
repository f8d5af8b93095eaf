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
from sweep.planning.roles import Figures, Role

WHOLE = Goals(maximize=("task_success",), minimize=("task_time", "task_cost"))
QUANTITIES = {name: Quantity(name, RESULTS[name].unit) for name in WHOLE.objectives}
MAX_PAIRS = 10**10

Timing = Callable[[np.ndarray, np.ndarray], np.ndarray]


class RoleCombinations(NamedTuple):
    """Some ways to fill some roles."""

    figures: Figures
    picks: dict[str, np.ndarray]  # by role: a point of its front

    @property
    def size(self) -> int:
        return len(self.figures.cost)

    def take(self, which: np.ndarray) -> "RoleCombinations":
        picks = {name: points[which] for name, points in self.picks.items()}
        return RoleCombinations(Figures(*(values[which] for values in self.figures)), picks)

    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(WHOLE.objectives, self.figures, strict=True))


def best_combinations(
    roles: Sequence[Role], fronts: Mapping[str, Figures], thin: float | None
) -> RoleCombinations:
    """A stage takes as long as its slowest role, and stages follow one another."""
    stages: dict[object, list[RoleCombinations]] = {}
    for number, role in enumerate(roles):
        alone = RoleCombinations(
            fronts[role.name], {role.name: np.arange(len(fronts[role.name].cost))}
        )
        stages.setdefault(number if role.stage is None else role.stage, []).append(alone)

    def joined(teams: Sequence[RoleCombinations], timing: Timing) -> RoleCombinations:
        return functools.reduce(lambda a, b: _front_of_pairs(a, b, timing, thin), teams)

    return joined([joined(stage, np.maximum) for stage in stages.values()], np.add)


def _paired(first: RoleCombinations, second: RoleCombinations, timing: Timing) -> RoleCombinations:
    a, b = first.figures, second.figures
    figures = Figures(a.success * b.success, timing(a.time, b.time), a.cost + b.cost)
    return RoleCombinations(figures, first.picks | second.picks)


def _front_of_pairs(
    first: RoleCombinations, second: RoleCombinations, timing: Timing, thin: float | None
) -> RoleCombinations:
    shape = (first.size, second.size)
    if first.size * second.size > MAX_PAIRS:
        raise SweepError(
            f"the fronts of {', '.join(first.picks | second.picks)} make over {MAX_PAIRS:.0e} "
            "pairs. Give the roles limits of their own, or set thin = 0.01."
        )
    criteria = check_goals(WHOLE, QUANTITIES)
    tally = RunningFront(criteria, thin)
    if 0 not in shape:
        tiling = Tiling.of(shape, BLOCK_POINTS)
        for region in map(tiling.region, range(len(tiling))):
            rows, columns = np.ogrid[region]
            pairs = _paired(first.take(rows), second.take(columns), timing)
            tally.add(block_front(Block(pairs.columns(), region, shape), criteria, tally.rivals))
    rows, columns = np.divmod(tally.total().front.places, max(second.size, 1))
    return _paired(first.take(rows), second.take(columns), timing)
