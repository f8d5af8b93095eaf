"""Where descents start, and what each aims at."""

import numpy as np
from scipy.spatial import KDTree

from sweep.pareto.dominance import members, spaced
from sweep.physics.arrays import on_numpy
from sweep.search.gradient.descent import Descents
from sweep.search.gradient.goal_table import Assessment
from sweep.search.gradient.points import Evaluated
from sweep.search.gradient.space import Space
from sweep.search.gradient.targets import Targets

# Each of these is shared among the combinations, or among the `per` groups.
_SAMPLE = 8192
_FIRST_STARTS = 256
_GAP_STARTS = 192
_LINE_STARTS = 64

_BEST_STARTS = 8  # for each group


def random_sample(space: Space, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Combinations and positions. Optima often lie at an end of an interval, so some do too."""
    combinations = np.repeat(np.arange(space.grid.size), max(_SAMPLE // space.grid.size, 32))
    positions = random.uniform(-0.1, 1.1, (len(combinations), len(space.variables))).clip(0, 1)
    return combinations, space.rounded(positions, space.wholes, np.rint)


def from_sample(sample: Evaluated, random: np.random.Generator) -> Descents:
    """For every combination: half from its best points in the sample, and half from anywhere."""
    objectives = sample.scores.shape[1]
    combinations = list(members(sample.combinations[:, None]))
    each = np.clip(_FIRST_STARTS // len(combinations), 2 + 2 * objectives, 32 * objectives)
    return _joined([_from_combination(sample.take(rows), each, random) for rows in combinations])


def _from_combination(points: Evaluated, count: int, random: np.random.Generator) -> Descents:
    scores, front = points.scores, points.front()
    objectives = np.arange(scores.shape[1])
    moving = np.flatnonzero(np.ptp(scores, axis=0) > 0)
    moving = moving if moving.size else np.zeros(1, int)
    along = np.argsort(front.scores[:, moving[0]])
    on_front = front.scores[np.resize(along[spaced(len(along), count)], count)]
    references = np.where(np.isin(objectives, moving), on_front, np.inf)
    # The first few go for one objective alone, and find the ends of the front.
    for descent, objective in enumerate(np.repeat(moving, 2)):
        references[descent, objectives != objective] = np.inf
    widths = np.maximum(front.widths, points.widths / 10)

    starts, unused = random.integers(len(scores), size=count), np.ones(len(scores), bool)
    for descent in range(0, count, 2):
        with on_numpy():
            target = Targets(references[descent, :, None], widths[:, None])
            ranks = target.rank(Assessment(scores.T, 0.0, points.infeasibility))
        starts[descent] = np.where(unused, ranks, np.inf).argmin()
        unused[starts[descent]] = False
    return points.take(starts).as_starts(references, widths)


def from_best(points: Evaluated, count: int = _BEST_STARTS) -> Descents:
    """For one objective: the best few points of each group, to be taken further."""
    groups = [
        rows[np.lexsort((points.scores[rows, 0], points.infeasibility[rows]))[:count]]
        for rows in members(points.groups)
    ]
    best = points.take(np.concatenate(groups))
    return best.as_starts(best.scores, np.ones(1))


def along_lines(points: Evaluated, space: Space) -> Descents:
    """For one objective: each group's best point, moved to stops along each interval in turn.

    A plateau, such as that of a batch limit that is never reached, hides a narrow peak beside it.
    """
    best = from_best(points, 1)
    groups, variables = best.positions.shape
    stops = np.linspace(0, 1, np.clip(_LINE_STARTS // (groups * variables), 3, 24))
    group, variable, stop = np.indices((groups, variables, len(stops))).reshape(3, -1)
    moved = best.take(group)
    moved.positions[np.arange(len(group)), variable] = stops[stop]
    positions = space.rounded(moved.positions, space.wholes, np.rint)
    found = space.evaluate(moved.combinations, positions)
    return moved._replace(positions=positions, layouts=np.column_stack([found["tp"], found["pp"]]))


def into_gaps(points: Evaluated, sample: Evaluated) -> Descents:
    """For several objectives: descents aimed into the widest gaps of each group's front."""
    fronts = list(points.fronts())
    count = max(_GAP_STARTS // len(fronts), 32)
    return _joined([_into_gaps_of(front, count, sample) for front in fronts])


def _into_gaps_of(front: Evaluated, count: int, sample: Evaluated) -> Descents:
    first, second, share = _widest_gaps(front.scores / front.widths, count)
    references = (1 - share[:, None]) * front.scores[first] + share[:, None] * front.scores[second]
    starts = front.take(np.where(share < 0.5, first, second))
    # Within a combination some scores cannot move, as quality seldom does. Waiting on those would
    # stall the rest.
    for combination in np.unique(starts.combinations):
        still = np.ptp(sample.scores[sample.combinations == combination], axis=0) == 0
        if not still.all():
            references[np.ix_(starts.combinations == combination, still)] = np.inf
    return starts.as_starts(references, front.widths)


def _widest_gaps(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spots between neighbouring points, far from them and from each other.

    Each is a share of the way from a first point to a second.
    """
    tree = KDTree(points)
    near = tree.query(points, k=[*range(1, min(len(points), 2 * points.shape[1] + 1) + 1)])[1]
    pairs = [np.column_stack([np.arange(len(points)), others]) for others in near.T]
    order = points[:, 0].argsort()
    pairs.append(np.column_stack([order[:-1], order[1:]]))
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


def _joined(parts: list[Descents]) -> Descents:
    *arrays, targets = zip(*parts, strict=True)
    combinations, positions, layouts = map(np.concatenate, arrays)
    joined = Targets(*map(np.hstack, zip(*targets, strict=True)))
    return Descents(combinations, positions, layouts, joined)
