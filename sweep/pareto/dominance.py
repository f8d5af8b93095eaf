"""Which points no other point beats. Every score is to be minimised, and ties stay."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import moocore
import numpy as np


class Candidates(NamedTuple):
    """Points compete only with those whose row of `groups` is the same."""

    places: np.ndarray  # (points,): flat indices in the grid
    scores: np.ndarray  # (points, objectives), all finite
    groups: np.ndarray  # (points, names in `per`)
    carried: np.ndarray  # (points, any number): figures that only come along

    @property
    def size(self) -> int:
        return len(self.places)

    def take(self, which: np.ndarray) -> "Candidates":
        return Candidates(*(array[which] for array in self))

    def spread(self, count: int) -> "Candidates":
        return self.take(spaced(self.size, count))


def spaced(length: int, count: int) -> np.ndarray:
    """At most `count` indices, evenly spread."""
    return np.linspace(0, length - 1, min(length, count)).astype(np.int64)


def joined(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def undominated(scores: np.ndarray) -> np.ndarray:
    """A mask over the rows of finite `scores`."""
    if len(scores) < 2:
        return np.ones(len(scores), bool)
    if scores.shape[1] == 1:
        return scores[:, 0] == scores.min()
    return moocore.is_nondominated(scores, keep_weakly=True)


def members(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of each set of equal rows, in their first order."""
    order = np.lexsort(groups.T[::-1]) if groups.shape[1] else np.arange(len(groups))
    changes = (groups[order][1:] != groups[order][:-1]).any(axis=1)
    yield from np.split(order, np.flatnonzero(changes) + 1)


def front_of(points: Candidates, thin: float | None = None) -> Candidates:
    """The front of each group, best first by the first objective.

    With `thin`, scores are compared in boxes of that relative width, and each unbeaten box keeps
    its first point. That point is on the exact front, whatever order the points came in.
    """
    scores = points.scores if thin is None else _boxes(points.scores, thin)
    kept = np.concatenate([rows[undominated(scores[rows])] for rows in members(points.groups)])
    kept = kept[np.lexsort((points.places[kept], *points.scores[kept].T[::-1]))]
    if thin is not None:
        boxes = np.hstack([points.groups[kept], scores[kept]])
        kept = kept[np.sort(np.unique(boxes, axis=0, return_index=True)[1])]
    return points.take(kept)


def worsened(points: Candidates, slack: np.ndarray | float) -> Candidates:
    """With each objective worse by its share in `slack`."""
    return points._replace(scores=points.scores + slack * np.abs(points.scores))


def near_front(points: Candidates, slack: np.ndarray) -> Candidates:
    """The front, and every point that would reach it if it were better by `slack`."""
    kept = []
    for rows in members(points.groups):
        group = points.take(rows)
        near = undominated(group.scores)
        front, improved = group.scores[near], worsened(group, -slack).scores
        # Improved points can hide one another, so this repeats until it finds no more.
        while len(rest := np.flatnonzero(~near)):
            reaching = undominated(np.vstack([improved[rest], front]))[: len(rest)]
            if not reaching.any():
                break
            near[rest[reaching]] = True
        kept.append(rows[near])
    chosen = np.concatenate(kept)
    return points.take(chosen[np.argsort(points.scores[chosen, 0], kind="stable")])


def _boxes(scores: np.ndarray, width: float) -> np.ndarray:
    least = np.finfo(float).tiny
    steps = (np.log(np.abs(scores) + least) - np.log(least)) / np.log1p(width)
    return np.sign(scores) * np.ceil(steps)
