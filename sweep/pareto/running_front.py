"""Reduce a grid to its front, a block at a time, whether the blocks are read or computed."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweep.errors import SweepError
from sweep.grid.goals import COMPARISONS
from sweep.pareto.criteria import Criteria
from sweep.pareto.dominance import Candidates, front_of, joined, near_front, spaced, worsened
from sweep.pareto.no_answer import Miss, nearest_miss
from sweep.pareto.staircase import below_staircase
from sweep.physics.records.flags import STATUSES

MAX_FRONT = 1_000_000
RIVALS = 512  # points of the running front that a block is first tried against

_PROBES = 64
_FEW = 256  # points that are cheaply tried against every rival
_WORTH_A_PASS = 3  # probes that a rival must beat


@dataclass(frozen=True)
class Block:
    """Part of a grid. Each column has every dimension, of length 1 where it does not vary."""

    columns: Mapping[str, np.ndarray]
    region: tuple[slice, ...]
    grid_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.region)

    def places(self, inside: Sequence[np.ndarray]) -> np.ndarray:
        """Flat indices in the grid, from indices along each dimension of the block."""
        moved = [index + part.start for index, part in zip(inside, self.region, strict=True)]
        return np.ravel_multi_index(moved, self.grid_shape)

    def at(self, name: str, inside: Sequence[np.ndarray]) -> np.ndarray:
        return np.broadcast_to(self.columns[name], self.shape)[tuple(inside)]

    def candidates(self, criteria: Criteria, flat: np.ndarray) -> Candidates:
        """The points at some flat indices of the block."""
        inside = np.unravel_index(flat, self.shape)
        scores = [sign * self.at(name, inside) for name, sign in criteria.signs.items()]
        groups = [_group_key(self.at(name, inside)) for name in criteria.goals.per]
        return Candidates(
            self.places(inside),
            np.array(scores, float).T,
            np.array(groups, float).reshape(len(groups), len(flat)).T,
            np.zeros((len(flat), 0)),
        )


class PartialFront(NamedTuple):
    """All that is kept of some blocks."""

    front: Candidates
    status_counts: np.ndarray
    miss: Miss | None = None
    unscored: frozenset[int] = frozenset()  # codes of the models left out for want of a score
    computed: int = 0  # points whose times were computed, where a search skips others

    @classmethod
    def none(cls, criteria: Criteria) -> "PartialFront":
        widths = len(criteria.signs), len(criteria.goals.per), 0
        nobody = Candidates(np.zeros(0, np.int64), *(np.zeros((0, width)) for width in widths))
        return cls(nobody, np.zeros(len(STATUSES), np.int64))


class RunningFront:
    """Merges the fronts of blocks. Their order makes no difference to the total.

    `rivals` is a sample of the front so far, for later blocks to be tried against. With `slack`, a
    share for each objective, it also keeps the points that are within that of the front.
    """

    def __init__(
        self,
        criteria: Criteria,
        thin: float | None = None,
        slack: np.ndarray | None = None,
        most_rivals: int = RIVALS,
    ) -> None:
        self._found, self._thin = PartialFront.none(criteria), thin
        self._slack, self._most_rivals = slack, most_rivals
        self._waiting: list[Candidates] = []
        self._waiting_points = 0
        self.rivals = self._found.front

    def add(self, other: PartialFront) -> None:
        self._found = self._found._replace(
            status_counts=self._found.status_counts + other.status_counts,
            miss=min(filter(None, (self._found.miss, other.miss)), default=None),
            unscored=self._found.unscored | other.unscored,
            computed=self._found.computed + other.computed,
        )
        if other.front.size:
            self._waiting.append(other.front)
            self._waiting_points += other.front.size
        # Sorting a large front again for every few newcomers would take most of the time.
        if self._waiting_points > self._found.front.size // 4:
            self._merge()

    def total(self) -> PartialFront:
        if self._waiting:
            self._merge()
        return self._found

    def _merge(self) -> None:
        parts = [part for part in (self._found.front, *self._waiting) if part.size]
        if self._slack is None or self._thin:
            front = front_of(joined(parts), self._thin)
        else:
            front = near_front(joined(parts), self._slack)
        if front.size > MAX_FRONT:
            raise SweepError(
                f"the front has grown past the limit of {MAX_FRONT:,} points. Drop an objective or "
                "an axis that changes none, or search with thin = 0.01 for one point in each 1%."
            )
        self._found = self._found._replace(front=front)
        self._waiting, self._waiting_points = [], 0
        sample = front.spread(self._most_rivals)
        self.rivals = sample._replace(carried=sample.carried[:, :0])


def block_front(block: Block, criteria: Criteria, rivals: Candidates) -> PartialFront:
    """`rivals` are candidates found elsewhere, which spare most of the sorting."""
    found = PartialFront.none(criteria)._replace(
        status_counts=count_statuses(block), unscored=unscored_models(block, criteria)
    )
    mask = _admissible(block, criteria)
    if mask.any():
        candidates = unbeaten(block, criteria, np.broadcast_to(mask, block.shape), rivals)
        return found._replace(front=front_of(candidates))
    return found if rivals.size else found._replace(miss=block_miss(block, criteria))


def admitted(block: Block, criteria: Criteria) -> np.ndarray:
    """What runs, meets the limits and has finite objectives."""
    return np.broadcast_to(_admissible(block, criteria), block.shape)


def _admissible(block: Block, criteria: Criteria, ignored: Sequence[str] = ()) -> np.ndarray:
    columns = block.columns
    tests = [columns["status"] == 0] if "status" in columns else []
    tests += [one.holds(columns[one.name]) for one in criteria.limits if one.name not in ignored]
    tests += [np.isfinite(columns[name]) for name in criteria.signs if name not in ignored]
    return _every(tests)


def _every(masks: Sequence[np.ndarray]) -> np.ndarray:
    # NumPy is slow to broadcast small masks, and most of those are all true or all false.
    if not all(mask.any() for mask in masks):
        return np.zeros((), bool)
    telling = [mask for mask in masks if not mask.all()]
    return functools.reduce(np.logical_and, telling) if telling else np.ones((), bool)


def count_statuses(block: Block) -> np.ndarray:
    status = block.columns.get("status", np.zeros((), int))
    repeats = np.prod(block.shape) // status.size
    return repeats * np.array([np.count_nonzero(status == code) for code in range(len(STATUSES))])


def unscored_models(block: Block, criteria: Criteria) -> frozenset[int]:
    scored = criteria.scored
    gaps = [np.isnan(block.columns[name]) for name in scored]
    if not any(gap.any() for gap in gaps):
        return frozenset()
    dropped = _every([functools.reduce(np.logical_or, gaps), _admissible(block, criteria, scored)])
    dropped = np.broadcast_to(dropped, block.shape)
    models = block.columns.get("model", np.zeros((1,) * dropped.ndim, int))
    others = tuple(axis for axis, length in enumerate(models.shape) if length == 1)
    return frozenset(np.unique(models[dropped.any(axis=others, keepdims=True)]).tolist())


def block_miss(block: Block, criteria: Criteria) -> Miss | None:
    columns = {name: np.broadcast_to(values, block.shape) for name, values in block.columns.items()}
    miss = nearest_miss(criteria, columns)
    if miss is None:
        return None
    inside = np.unravel_index([miss.place], block.shape)
    return miss._replace(place=int(block.places(inside)[0]))


def unbeaten(
    block: Block,
    criteria: Criteria,
    mask: np.ndarray,
    rivals: Candidates,
    slack: np.ndarray | float = 0.0,
) -> Candidates:
    """The masked points, less most of those that a rival, or one of their own, beats.

    A few probes show which rival beats the most, and only such rivals meet the whole block.
    With `slack`, a share for each objective, a point must be beaten by that much.
    """
    if criteria.goals.per and len(criteria.signs) == 2 and not np.any(slack):
        # A rival beats only its own group, so with many groups rivals take many passes.
        first, second = (sign * block.columns[name] for name, sign in criteria.signs.items())
        keys = [block.columns[name] for name in criteria.goals.per]
        mask = below_staircase(first, second, keys, mask)
    alive = np.flatnonzero(mask)
    while len(alive) > _FEW:
        probes = block.candidates(criteria, alive[spaced(len(alive), _PROBES)])
        champions = _champions(worsened(joined([rivals, probes]), slack), probes)
        for champion in champions:
            mask = mask & ~_beaten(block, criteria, champion)
        before, alive = len(alive), np.flatnonzero(mask)
        if len(alive) > before * 0.7:
            break
    points = block.candidates(criteria, alive)
    if rivals.size and len(alive) <= _FEW:
        return points.take(np.flatnonzero(~_beats(worsened(rivals, slack), points).any(axis=0)))
    return points


def _group_key(values: np.ndarray) -> np.ndarray:
    """NaN, which stands for "none", is a group like any other."""
    return np.where(np.isnan(values), np.inf, values)


def _beats(rivals: Candidates, points: Candidates) -> np.ndarray:
    """A mask of (rivals, points)."""
    no_worse = np.ones((rivals.size, points.size), bool)
    better = ~no_worse
    for theirs, ours in zip(rivals.scores.T, points.scores.T, strict=True):
        no_worse &= theirs[:, None] <= ours
        better |= theirs[:, None] < ours
    for theirs, ours in zip(rivals.groups.T, points.groups.T, strict=True):
        no_worse &= theirs[:, None] == ours
    return no_worse & better


def _champions(rivals: Candidates, probes: Candidates) -> Iterator[Candidates]:
    """The rival that beats the most probes, then the one that beats the most of the rest."""
    wins = _beats(rivals, probes)
    while (counts := wins.sum(axis=1)).max() >= _WORTH_A_PASS:
        best = counts.argmax()
        yield rivals.take(best)
        wins = wins[:, ~wins[best]]


def _beaten(block: Block, criteria: Criteria, rival: Candidates) -> np.ndarray:
    """Where one rival surely wins: no worse anywhere, and better in the most varied objective.

    The block's columns are compared as they are, and never copied.
    """
    columns, signs = block.columns, criteria.signs
    decisive = max(reversed(signs), key=lambda name: columns[name].size)
    tests = [
        _group_key(columns[name]) == group
        for name, group in zip(criteria.goals.per, rival.groups.tolist(), strict=True)
    ]
    for (name, sign), score in zip(signs.items(), rival.scores.tolist(), strict=True):
        worse = ("<" if sign < 0 else ">") + ("" if name == decisive else "=")
        tests.append(COMPARISONS[worse](columns[name], sign * score))
    return _every(tests)
