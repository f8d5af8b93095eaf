"""Reduce a grid to its front, a block at a time, whether the blocks are read or computed."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sweep.errors import SweepError
from sweep.optimize.criteria import Criteria
from sweep.optimize.dominance import Points, front_of, joined, spaced
from sweep.optimize.no_answer import SCORED, Miss, nearest_miss
from sweep.physics.flags import STATUSES

MAX_FRONT = 1_000_000
RIVALS = 512  # points of the running front that a block is first tried against

_PROBES = 64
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

    def flat(self, name: str, mask: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.columns[name], self.shape)[mask]


@dataclass
class Findings:
    """All that is kept of some blocks. Their order makes no difference."""

    front: Points
    status_counts: np.ndarray = field(default_factory=lambda: np.zeros(len(STATUSES), np.int64))
    miss: Miss | None = None
    unscored: frozenset[int] = frozenset()  # codes of the models left out for want of a score

    @classmethod
    def none(cls, criteria: Criteria) -> "Findings":
        widths = len(criteria.signs), len(criteria.goals.per)
        return cls(Points(np.zeros(0, np.int64), *(np.zeros((0, width)) for width in widths)))

    def add(self, other: "Findings", thin: float | None = None) -> None:
        self.status_counts = self.status_counts + other.status_counts
        self.unscored |= other.unscored
        self.miss = min(filter(None, (self.miss, other.miss)), default=None)
        if other.front.size:
            self.front = front_of(joined([self.front, other.front]), thin)
        if self.front.size > MAX_FRONT:
            raise SweepError(
                f"the front has grown past the limit of {MAX_FRONT:,} points. Drop an objective or "
                "an axis that changes none, or search with thin = 0.01 for one point in each 1%."
            )


def sift(block: Block, criteria: Criteria, rivals: Points) -> Findings:
    """`rivals` are candidates found elsewhere, which spare most of the sorting."""
    found = Findings.none(criteria)
    found.status_counts = count_statuses(block)
    found.unscored = unscored_models(block, criteria)
    mask = admitted(block, criteria)
    if mask.any():
        found.front = front_of(unbeaten(block, criteria, mask, rivals))
    elif not rivals.size:
        found.miss = block_miss(block, criteria)
    return found


def admitted(block: Block, criteria: Criteria, ignored: Sequence[str] = ()) -> np.ndarray:
    """What runs, meets the limits and has finite objectives."""
    columns = block.columns
    tests = [columns["status"] == 0] if "status" in columns else []
    tests += [one.holds(columns[one.name]) for one in criteria.limits if one.name not in ignored]
    tests += [np.isfinite(columns[name]) for name in criteria.signs if name not in ignored]
    passed = functools.reduce(np.logical_and, sorted(tests, key=np.size), np.True_)
    return np.broadcast_to(passed, block.shape)


def count_statuses(block: Block) -> np.ndarray:
    status = block.columns.get("status", np.zeros((), int))
    repeats = np.prod(block.shape) // status.size
    return repeats * np.array([np.count_nonzero(status == code) for code in range(len(STATUSES))])


def unscored_models(block: Block, criteria: Criteria) -> frozenset[int]:
    goals = {*criteria.signs, *(limit.name for limit in criteria.limits)}
    gaps = [np.isnan(block.columns[name]) for name in SCORED if name in goals]
    if not any(gap.any() for gap in gaps):
        return frozenset()
    dropped = functools.reduce(np.logical_or, gaps) & admitted(block, criteria, ignored=SCORED)
    models = block.columns.get("model", np.zeros((1,) * dropped.ndim, int))
    others = tuple(axis for axis, length in enumerate(models.shape) if length == 1)
    return frozenset(np.unique(models[dropped.any(axis=others, keepdims=True)]).tolist())


def block_miss(block: Block, criteria: Criteria) -> Miss | None:
    columns = {name: np.broadcast_to(values, block.shape) for name, values in block.columns.items()}
    miss = nearest_miss(criteria, columns)
    if miss is None:
        return None
    return miss._replace(place=int(block.places(np.unravel_index(miss.place, block.shape))))


def unbeaten(block: Block, criteria: Criteria, mask: np.ndarray, rivals: Points) -> Points:
    """The masked points, less most of those that a rival beats.

    A few probes show which rival beats the most; only such rivals meet the whole block.
    """
    alive = np.flatnonzero(mask)
    scores = [sign * block.flat(name, mask) for name, sign in criteria.signs.items()]
    groups = [_group_key(block.flat(name, mask)) for name in criteria.goals.per]
    while rivals.size and len(alive) > _PROBES:
        probes = spaced(len(alive), _PROBES)
        wins = _beats(rivals, [s[probes] for s in scores], [g[probes] for g in groups]).sum(axis=1)
        if wins.max() < _WORTH_A_PASS:
            break
        left = np.flatnonzero(~_beats(rivals.take(wins.argmax(keepdims=True)), scores, groups)[0])
        alive, scores, groups = alive[left], [s[left] for s in scores], [g[left] for g in groups]
    return Points(
        block.places(np.unravel_index(alive, block.shape)),
        np.array(scores, float).T,
        np.array(groups, float).reshape(len(groups), len(alive)).T,
    )


def _group_key(values: np.ndarray) -> np.ndarray:
    """NaN, which stands for "none", is a group like any other."""
    return np.where(np.isnan(values), np.inf, values)


def _beats(rivals: Points, scores: list[np.ndarray], groups: list[np.ndarray]) -> np.ndarray:
    """A mask of (rivals, points)."""
    no_worse, better = np.True_, np.False_
    for theirs, ours in zip(rivals.scores.T, scores, strict=True):
        theirs = theirs.astype(ours.dtype)[:, None]
        no_worse, better = no_worse & (theirs <= ours), better | (theirs < ours)
    for theirs, ours in zip(rivals.groups.T, groups, strict=True):
        no_worse = no_worse & (theirs[:, None] == ours)
    return np.asarray(no_worse & better)
