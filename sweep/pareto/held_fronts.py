"""Choose the points of a result that a page of limited size holds, in one pass over it.

If there is no room for every point that runs, the page holds whole fronts, one for each
combination of some keys (`per`). Any choice or grouping among those keys then has its exact front
among the held points. A front that outgrows its room loses its last key, and is never thinned.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from sweep.grid.goals import Goals
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.dominance import Candidates, front_of
from sweep.pareto.quantities import Quantity, encoded
from sweep.pareto.running_front import Block, PartialFront, RunningFront, block_front
from sweep.pareto.status_counts import StatusCounts
from sweep.pareto.stored import Stored

WITHIN_LIMITS = "within_limits"
"""A key that is true where a point meets the grid's own limits."""

# A running front can be larger than the final one, so it gets this many times the page's room.
_SLACK = 4


@dataclass(frozen=True)
class HeldPoints:
    places: np.ndarray  # flat indices in the result, in order
    within_limits: np.ndarray  # masks over `places`
    on_own_front: np.ndarray | None  # None if the front of the grid's own goals is not held
    complete: bool  # they are all the points that run
    fronts: Sequence[Goals]  # if not, the fronts that they hold whole
    counts: pd.DataFrame  # as `StatusCounts.table`


class _Front:
    """A running front that gives up keys to stay within a size. `criteria` is None once lost."""

    def __init__(self, criteria: Criteria, *, keep_keys: bool = False) -> None:
        self.criteria: Criteria | None = criteria
        self._running, self._keep_keys = RunningFront(criteria), keep_keys
        self._added = 0

    def add(self, block: Block, most: int) -> None:
        if self.criteria is None:
            return
        part = block_front(block, self.criteria, self._running.rivals)
        self._running.add(part)
        self._added += part.front.size
        if self._added > most:
            self._added = 0
            self.shrink(most)

    def shrink(self, most: int, free: np.ndarray | None = None) -> np.ndarray:
        """Its places, after dropping keys until at most `most` are not among the `free` ones."""
        while self.criteria is not None:
            front = self._running.total().front
            if len(np.setdiff1d(front.places, [] if free is None else free)) <= most:
                return front.places
            self._drop_last_key(self.criteria, front)
        return np.zeros(0, np.int64)

    def _drop_last_key(self, criteria: Criteria, front: Candidates) -> None:
        keys = criteria.goals.per
        if self._keep_keys or not keys:
            self.criteria = None
            return
        self.criteria = replace(criteria, goals=replace(criteria.goals, per=keys[:-1]))
        self._running = RunningFront(self.criteria)
        merged = front_of(front._replace(groups=front.groups[:, :-1]))
        self._running.add(PartialFront.none(self.criteria)._replace(front=merged))


def held_points(stored: Stored, own: Goals, wanted: Sequence[Goals], room: int) -> HeldPoints:
    """At most `room` points: first the front of the grid's `own` goals, then the `wanted` ones."""
    ds = stored.dataset
    names = {name for goals in (own, *wanted) for name in goals.names} - {WITHIN_LIMITS}
    pairs = {name: encoded(name, ds.variables[name]) for name in names}
    quantities = {name: quantity for name, (quantity, _) in pairs.items()}
    quantities[WITHIN_LIMITS] = Quantity(WITHIN_LIMITS)
    columns = {name: numbers for name, (_, numbers) in pairs.items()}
    limits = check_goals(own, quantities)

    own_fronts = [_Front(limits, keep_keys=True)] if own.objectives else []
    others = [_Front(check_goals(goals, quantities)) for goals in wanted]
    counts, running = StatusCounts(ds), [np.zeros(0, np.int64)]
    for read in stored.blocks(columns | counts.columns):
        status = counts.add(read)
        added = {"status": status, WITHIN_LIMITS: _within(limits, read.columns)}
        block = replace(read, columns={**read.columns, **added})
        if sum(map(len, running)) <= room:
            running.append(block.places(np.nonzero(np.broadcast_to(status == 0, block.shape))))
        for front in (*own_fronts, *others):
            front.add(block, _SLACK * room)

    complete = sum(map(len, running)) <= room
    own_places = np.concatenate([running[0], *(front.shrink(room) for front in own_fronts)])
    places = np.sort(np.concatenate(running)) if complete else _fitted(others, own_places, room)
    holds_own = any(front.criteria for front in own_fronts)
    return HeldPoints(
        places=places,
        within_limits=_within_at(stored, limits, columns, places),
        on_own_front=np.isin(places, own_places) if holds_own else None,
        complete=complete,
        fronts=[front.criteria.goals for front in others if front.criteria and not complete],
        counts=counts.table(),
    )


def _fitted(fronts: Sequence[_Front], places: np.ndarray, room: int) -> np.ndarray:
    """Each front may take two thirds of the room that those before it leave; the last, all."""
    for front in fronts:
        left = room - len(places)
        share = left if front is fronts[-1] else 2 * left // 3
        places = np.union1d(places, front.shrink(share, places))
    return np.sort(places)


def _within(criteria: Criteria, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    within = np.ones((), bool)
    for limit in criteria.limits:
        within = within & limit.holds(columns[limit.name])
    return within


def _within_at(
    stored: Stored, criteria: Criteria, columns: Mapping[str, xr.Variable], places: np.ndarray
) -> np.ndarray:
    values = {one.name: stored.values_at(columns[one.name], places) for one in criteria.limits}
    return np.broadcast_to(_within(criteria, values), places.shape)
