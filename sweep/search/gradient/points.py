"""The points that a search has evaluated, with how each does against the goals."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sweep.pareto.dominance import members, undominated
from sweep.physics.arrays import on_numpy
from sweep.search.gradient.descent import Descents, Optimizer
from sweep.search.gradient.goal_table import with_capacities
from sweep.search.gradient.targets import Targets

_LEAST_WIDTH = 1e-3
_CANNOT_RUN = 1e3  # Whatever runs is a nearer miss than whatever does not.


class Evaluated(NamedTuple):
    """Points whose counts are whole. Each array has a row for each point."""

    combinations: np.ndarray
    positions: np.ndarray  # (points, variables)
    layouts: np.ndarray  # (points, 2): tp and pp
    scores: np.ndarray  # (points, objectives); less is better
    infeasibility: np.ndarray  # 0 where every goal is met; less is nearer
    groups: np.ndarray  # (points, names in `per`)

    def take(self, which: np.ndarray) -> "Evaluated":
        return Evaluated(*(part[which] for part in self))

    def plus(self, other: "Evaluated") -> "Evaluated":
        return Evaluated(*map(np.concatenate, zip(self, other, strict=True)))

    def front(self) -> "Evaluated":
        """Of the points that meet the goals; failing those, of all."""
        met = np.flatnonzero(self.infeasibility == 0)
        met = met if met.size else np.arange(len(self.positions))
        return self.take(met[undominated(self.scores[met])])

    def fronts(self) -> Iterator["Evaluated"]:
        """One for each `per` group."""
        return (self.take(rows).front() for rows in members(self.groups))

    def nearest_of_each_combination(self) -> "Evaluated":
        each = members(self.combinations[:, None])
        return self.take(np.array([rows[self.infeasibility[rows].argmin()] for rows in each]))

    def distinct(self) -> "Evaluated":
        """Combinations may tie. Within one, a setting without effect would tie without end."""
        keys = np.column_stack([self.combinations, self.scores, self.infeasibility, self.groups])
        return self.take(np.sort(np.unique(keys, axis=0, return_index=True)[1]))

    @property
    def widths(self) -> np.ndarray:
        """How far each score ranges."""
        return np.maximum(np.ptp(self.scores, axis=0), _LEAST_WIDTH)

    def as_starts(self, references: np.ndarray, widths: np.ndarray) -> Descents:
        """A descent from each point, towards its row of `references`."""
        targets = Targets(references.T, np.broadcast_to(widths, references.shape).T)
        return Descents(self.combinations, self.positions, self.layouts, targets)


def assessed(
    optimizer: Optimizer,
    combinations: np.ndarray,
    positions: np.ndarray,
    found: Mapping[str, np.ndarray],
) -> Evaluated:
    """`found` is what `Space.evaluate` gives at those points."""
    count = len(combinations)
    with on_numpy():
        figures = with_capacities(found)
        # The figures of a pinned layout are absent: here `auto` has made its own choice.
        rows = np.array([figures.get(name, np.zeros(count)) for name in optimizer.names], float)
        scores, _, infeasibility = optimizer.table.assess(rows)
    keys = [np.nan_to_num(found[name], nan=np.inf) for name in optimizer.criteria.goals.per]
    return Evaluated(
        combinations,
        positions,
        layouts=np.column_stack([found["tp"], found["pp"]]),
        scores=np.transpose(scores),
        infeasibility=infeasibility + _CANNOT_RUN * (found["status"] != 0),
        groups=np.array(keys, float).reshape(len(keys), count).T,
    )
