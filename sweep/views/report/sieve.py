"""Many running fronts at once, thinned only when they outgrow their room."""

import numpy as np
import xarray as xr

from sweep.pareto.criteria import Criteria
from sweep.pareto.dominance import Candidates, front_of, joined
from sweep.pareto.running_front import RIVALS, Block, PartialFront, admitted, unbeaten

MOST_IN_MEMORY = 200_000

_FINEST_THINNING, _COARSEST_THINNING = 0.005, 1.0
_BIN_SHIFT = 18  # leaves five bits of a float32's fraction: 32 bins to a doubling
_MOST_BINS = 2**20


class Sieve:
    def __init__(self, criteria: Criteria, columns: dict[str, xr.Variable]) -> None:
        self.criteria, self.columns = criteria, columns
        self.thinning = 0.0
        self._merged = PartialFront.none(criteria).front
        self._waiting: list[Candidates] = []

    def add(self, block: Block) -> None:
        mask = admitted(block, self.criteria)
        if not mask.any():
            return
        if len(self.criteria.signs) == 2:
            mask = _under_the_stairs(block, self.criteria, mask)
        rivals = self._merged.spread(0 if self.criteria.goals.per else RIVALS)
        self._waiting.append(front_of(unbeaten(block, self.criteria, mask, rivals)))
        if sum(part.size for part in self._waiting) > self._merged.size:
            self.front()

    def front(self, room: int | None = None) -> Candidates:
        room = MOST_IN_MEMORY if room is None else room
        whole = front = front_of(joined([self._merged, *self._waiting]))
        if front.size > room and self.thinning:
            front = front_of(whole, self.thinning)
        while front.size > room and self.thinning < _COARSEST_THINNING:
            self.thinning = max(2 * self.thinning, _FINEST_THINNING)
            front = front_of(whole, self.thinning)
        self._merged, self._waiting = front.spread(room), []
        return self._merged


def _under_the_stairs(block: Block, criteria: Criteria, mask: np.ndarray) -> np.ndarray:
    """`mask`, less the points beaten from a better bin of the first objective.

    It takes the same few passes however many groups there are, where rivals take some for each.
    """
    first, second = (
        sign * np.broadcast_to(block.columns[name], block.shape)[mask]
        for name, sign in criteria.signs.items()
    )
    groups, bins = _group_numbers(block, criteria)[mask], _ordered_bins(first)
    shape = int(groups.max()) + 1, int(bins.max()) + 2
    if shape[0] * shape[1] > _MOST_BINS:
        return mask
    cells = groups * shape[1] + bins
    # Each point is entered one bin late, so that the running minimum leaves out its own bin.
    best = np.full(shape, np.inf, second.dtype)
    np.minimum.at(best.reshape(-1), cells + 1, second)
    kept = mask.copy()
    kept[mask] = second < np.minimum.accumulate(best, axis=1).reshape(-1)[cells]
    return kept


def _ordered_bins(values: np.ndarray) -> np.ndarray:
    """From 0, and never lower for a larger value: a float's bits sort as its size does."""
    magnitudes = np.abs(values).astype(np.float32).view(np.int32) >> _BIN_SHIFT
    bins = np.where(values < 0, -magnitudes, magnitudes)
    return bins - bins.min()


def _group_numbers(block: Block, criteria: Criteria) -> np.ndarray:
    numbers = np.zeros((), np.int64)
    for name in criteria.goals.per:
        values, codes = np.unique(block.columns[name], return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    return np.broadcast_to(numbers, block.shape)
