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
from sweep.optimize.criteria import check_goals
from sweep.optimize.quantities import Quantity
from sweep.optimize.roles import Figures, Role
from sweep.optimize.sifting import Block, Tally, sift
from sweep.optimize.stored import BLOCK_POINTS

WHOLE = Goals(maximize=("task_success",), minimize=("task_time", "task_cost"))
QUANTITIES = {name: Quantity(name, RESULTS[name].unit) for name in WHOLE.objectives}
MAX_PAIRS = 10**10

Timing = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Teams(NamedTuple):
    """Some ways to fill some roles."""

    figures: Figures
    picks: dict[str, np.ndarray]  # by role: a point of its front

    @property
    def size(self) -> int:
        return len(self.figures.cost)

    def take(self, which: np.ndarray) -> "Teams":
        picks = {name: points[which] for name, points in self.picks.items()}
        return Teams(Figures(*(values[which] for values in self.figures)), picks)

    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(WHOLE.objectives, self.figures, strict=True))


def best_teams(roles: Sequence[Role], fronts: Mapping[str, Figures], thin: float | None) -> Teams:
    """A stage takes as long as its slowest role, and stages follow one another."""
    stages: dict[object, list[Teams]] = {}
    for number, role in enumerate(roles):
        alone = Teams(fronts[role.name], {role.name: np.arange(len(fronts[role.name].cost))})
        stages.setdefault(number if role.stage is None else role.stage, []).append(alone)

    def joined(teams: Sequence[Teams], timing: Timing) -> Teams:
        return functools.reduce(lambda a, b: _front_of_pairs(a, b, timing, thin), teams)

    return joined([joined(stage, np.maximum) for stage in stages.values()], np.add)


def _paired(first: Teams, second: Teams, timing: Timing) -> Teams:
    a, b = first.figures, second.figures
    figures = Figures(a.success * b.success, timing(a.time, b.time), a.cost + b.cost)
    return Teams(figures, first.picks | second.picks)


def _front_of_pairs(first: Teams, second: Teams, timing: Timing, thin: float | None) -> Teams:
    shape = (first.size, second.size)
    if first.size * second.size > MAX_PAIRS:
        raise SweepError(
            f"the fronts of {', '.join(first.picks | second.picks)} make over {MAX_PAIRS:.0e} "
            "pairs. Give the roles limits of their own, or set thin = 0.01."
        )
    criteria = check_goals(WHOLE, QUANTITIES)
    tally = Tally(criteria, thin)
    if 0 not in shape:
        tiling = Tiling.of(shape, BLOCK_POINTS)
        for region in map(tiling.region, range(len(tiling))):
            rows, columns = np.ogrid[region]
            pairs = _paired(first.take(rows), second.take(columns), timing)
            tally.add(sift(Block(pairs.columns(), region, shape), criteria, tally.rivals))
    rows, columns = np.divmod(tally.total().front.places, max(second.size, 1))
    return _paired(first.take(rows), second.take(columns), timing)
