"""Where descents start, and what each aims at."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sweep.pareto.dominance import members, spaced, undominated
from sweep.search.gradient.descent import Descents
from sweep.search.gradient.merit import Aims, Standing
from sweep.search.gradient.space import Space

_SURVEYED = 8192  # each of these four is shared among the combinations, or the groups
_SCOUTS = 256
_GAPS = 192
_CROSSINGS = 64
_LEADERS = 8
_LEAST_WIDTH = 1e-3


class Visited(NamedTuple):
    """Points whose whole settings are whole."""

    combinations: np.ndarray
    places: np.ndarray
    standing: Standing
    groups: np.ndarray  # (points, names in `per`)

    def take(self, which: np.ndarray) -> "Visited":
        standing = self.standing.take(which)
        return Visited(self.combinations[which], self.places[which], standing, self.groups[which])

    def plus(self, other: "Visited") -> "Visited":
        parts = zip(self.standing, other.standing, strict=True)
        return Visited(
            np.concatenate([self.combinations, other.combinations]),
            np.concatenate([self.places, other.places]),
            Standing(*(np.concatenate(pair, axis=-1) for pair in parts)),
            np.concatenate([self.groups, other.groups]),
        )

    def front(self) -> "Visited":
        """Of the points that meet the goals; failing those, of all."""
        met = np.flatnonzero(self.standing.shortfall == 0)
        met = met if met.size else np.arange(len(self.places))
        return self.take(met[undominated(self.standing.scores[:, met].T)])

    def fronts(self) -> Iterator["Visited"]:
        return (self.take(rows).front() for rows in members(self.groups))

    @property
    def widths(self) -> np.ndarray:
        return np.maximum(np.ptp(self.standing.scores, axis=1, keepdims=True), _LEAST_WIDTH)

    def aimed(self, references: np.ndarray, widths: np.ndarray) -> Descents:
        aims = Aims(references, np.broadcast_to(widths, references.shape))
        return Descents(self.combinations, self.places, aims)


def survey(space: Space, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Combinations and places at random. Optima often lie on a face of the cube, so some do too."""
    combinations = np.repeat(np.arange(space.grid.size), max(_SURVEYED // space.grid.size, 32))
    places = random.uniform(-0.1, 1.1, (len(combinations), len(space.spans))).clip(0, 1)
    for side in space.wholes:
        places = space.rounded(places, side, np.rint)
    return combinations, places


def scouts(surveyed: Visited, random: np.random.Generator) -> Descents:
    """For every combination: half from the survey's best points, and half from anywhere."""
    objectives = len(surveyed.standing.scores)
    combinations = list(members(surveyed.combinations[:, None]))
    each = np.clip(_SCOUTS // len(combinations), 2 + 2 * objectives, 32 * objectives)
    return _together([_scouts_of(surveyed.take(rows), each, random) for rows in combinations])


def _scouts_of(points: Visited, count: int, random: np.random.Generator) -> Descents:
    scores, front = points.standing.scores, points.front()
    moving = np.flatnonzero(np.ptp(scores, axis=1) > 0)
    moving = moving if moving.size else np.zeros(1, int)
    along = np.argsort(front.standing.scores[moving[0]])
    references = np.full((len(scores), count), np.inf)
    on_front = front.standing.scores[:, np.resize(along[spaced(len(along), count)], count)]
    references[moving] = on_front[moving]
    # The first few go for one objective alone, and find the ends of the front.
    for scout, objective in enumerate(np.repeat(moving, 2)):
        references[np.arange(len(scores)) != objective, scout] = np.inf
    widths = np.maximum(front.widths, points.widths / 10)
    aims = Aims(references, np.broadcast_to(widths, references.shape))
    ranks = aims.rank(Standing(*(part[..., None] for part in points.standing)))
    starts = random.integers(len(ranks), size=count)
    for scout in range(0, count, 2):
        starts[scout] = ranks[:, scout].argmin()
        ranks[starts[scout]] = np.inf
    return points.take(starts).aimed(references, widths)


def leaders(visited: Visited, count: int = _LEADERS) -> Descents:
    """For one objective: the best few points of each group, to be taken further."""
    standing = visited.standing
    groups = [
        rows[np.lexsort((standing.scores[0, rows], standing.shortfall[rows]))[:count]]
        for rows in members(visited.groups)
    ]
    best = visited.take(np.concatenate(groups))
    return best.aimed(best.standing.scores, np.ones((1, 1)))


def crossings(visited: Visited) -> Descents:
    """For one objective: each group's best point, moved to stops along each side in turn.

    A plateau, such as that of a batch limit that is never reached, hides a narrow peak beside it.
    """
    best = leaders(visited, 1)
    groups, sides = best.places.shape
    stops = np.linspace(0, 1, np.clip(_CROSSINGS // (groups * sides), 3, 24))
    group, side, stop = np.indices((groups, sides, len(stops))).reshape(3, -1)
    moved = best.take(group)
    moved.places[np.arange(len(group)), side] = stops[stop]
    return moved


def gap_fillers(visited: Visited, surveyed: Visited) -> Descents:
    """For several objectives: descents aimed into the widest gaps of each group's front."""
    fronts = list(visited.fronts())
    count = max(_GAPS // len(fronts), 32)
    return _together([_fillers_of(front, count, surveyed) for front in fronts])


def _fillers_of(front: Visited, count: int, surveyed: Visited) -> Descents:
    scaled = (front.standing.scores / front.widths).T
    first, second, share = _widest_gaps(scaled, count)
    scores = front.standing.scores
    references = (1 - share) * scores[:, first] + share * scores[:, second]
    starts = front.take(np.where(share < 0.5, first, second))
    # Within a combination some scores cannot move, as quality seldom does. Waiting on those would
    # stall the rest.
    for combination in np.unique(starts.combinations):
        own = surveyed.standing.scores[:, surveyed.combinations == combination]
        if (still := np.ptp(own, axis=1) == 0).sum() < len(own):
            references[np.ix_(still, starts.combinations == combination)] = np.inf
    return starts.aimed(references, front.widths)


def _widest_gaps(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spots between neighbouring points, far from them and from each other.

    Each is a share of the way from a first point to a second.
    """
    tree = KDTree(points)
    near = tree.query(points, k=[*range(1, min(len(points), 2 * points.shape[1] + 1) + 1)])[1]
    pairs = [np.column_stack([np.arange(len(points)), others]) for others in near.T]
    pairs += [np.column_stack([order[:-1], order[1:]]) for order in points.argsort(axis=0).T[:1]]
    shares = np.array([0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9])
    first, second = np.unique(np.sort(np.vstack(pairs)), axis=0).repeat(len(shares), axis=0).T
    share = np.resize(shares, len(first))
    spots = points[first] + share[:, None] * (points[second] - points[first])
    room, chosen = tree.query(spots)[0], []
    for _ in range(count):
        chosen.append(room.argmax())
        room = np.minimum(room, np.linalg.norm(spots - spots[chosen[-1]], axis=1))
    kept = np.unique(chosen)
    return first[kept], second[kept], share[kept]


def _together(parts: list[Descents]) -> Descents:
    combinations, places, aims = zip(*parts, strict=True)
    joined = Aims(*map(np.hstack, zip(*aims, strict=True)))
    return Descents(np.concatenate(combinations), np.concatenate(places), joined)
