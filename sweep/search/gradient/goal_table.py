"""Goals as smooth numbers of one scale: scores to lower, and violations to keep below zero.

The goals are arrays here, not code, so that one compiled step serves any objectives and limits.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sweep.dataset.results import NEED_A_RUN
from sweep.grid.goals import COMPARISONS
from sweep.grid.settings import SETTINGS
from sweep.pareto.criteria import Criteria, Limit
from sweep.physics.arrays import Array, on_numpy, xp

# Kernels of different shapes round differently, and an answer must hold in all of them.
_SLACK = 1e-5

# Shares of a capacity, which must stay below 1 for a configuration to run, and the slack of each.
# A context is a plain sum, which users fill exactly.
_CAPACITIES = {
    "memory_used": _SLACK,
    "prefill_used": _SLACK,
    "host_used": _SLACK,
    "context_used": 0.0,
    "shape_used": 0.0,
    "load": _SLACK,
    "layout_used": _SLACK,
    "smaller_layout_holds": _SLACK,
}
# Most goals are among these. A step that computes them all suits the next search too.
_USUAL = ("speed", "cost", "quality", "ttft", "latency", "throughput")

_DIRECTIONS = {"<": (1,), "<=": (1,), ">": (-1,), ">=": (-1,), "==": (1, -1), "!=": (0,)}
_TINY_KNEE = 1e-6
_MOST_SCALE = 100.0


class Assessment(NamedTuple):
    """How some points do against the goals. The points lie along the last axis."""

    scores: Array  # by objective; less is better
    violations: Array  # by constraint; above 0 where it is broken
    infeasibility: Array  # 0 where every goal is met; less is nearer


class Objectives(NamedTuple):
    figure: Array  # an index into `GoalTable.names`
    sign: Array  # -1 to maximise
    knee: Array  # values count by ratio above it, and by difference below


class Constraints(NamedTuple):
    figure: Array
    bound: Array
    accepts_below: Array  # flags: the comparison
    accepts_equal: Array
    accepts_above: Array
    guide: Array  # a smooth figure that crosses `guide_bound` where the constraint breaks
    guide_bound: Array
    direction: Array  # 1 where the guide must stay below, -1 above, 0 where it has no slope
    slack: Array
    knee: Array
    scale: Array = 1.0  # magnifies a violation, where the guide varies little


class GoalTable(NamedTuple):
    objectives: Objectives
    constraints: Constraints

    def assess(self, figures: Array) -> Assessment:
        """`figures` has a row for each name that the table was built with."""
        objectives, limits = self.objectives, self.constraints

        def rows(indices: Array) -> Array:
            return xp.take(figures, xp.ravel(indices), axis=0)

        scores = objectives.sign * _eased(rows(objectives.figure), objectives.knee)
        distance = _eased(rows(limits.guide), limits.knee) - _eased(limits.guide_bound, limits.knee)
        violations = _finite(limits.direction * distance + limits.slack, nan=1.0)

        values = rows(limits.figure)
        holds = (
            (values < limits.bound) * limits.accepts_below
            + (values == limits.bound) * limits.accepts_equal
            + (values > limits.bound) * limits.accepts_above
        )
        met = xp.all(holds > 0, axis=0) & xp.all(xp.isfinite(scores), axis=0)
        excess = xp.where(met & (limits.slack == 0), 0.0, xp.maximum(violations, 0.0))
        return Assessment(_finite(scores, nan=0.0), violations, excess.sum(axis=0) + 1.0 * ~met)

    def padded(self, objectives: int, constraints: int) -> "GoalTable":
        """With that many objectives, and a multiple of that many constraints.

        The further rows repeat the last one, with no weight.
        """

        def pad(rows: Any, length: int, weight: str) -> Any:
            width = ((0, length - len(rows.figure)), (0, 0))
            longer = type(rows)(*(np.pad(column, width, "edge") for column in rows))
            return longer._replace(**{weight: np.pad(getattr(rows, weight), width)})

        length = math.ceil(np.size(self.constraints.figure) / constraints) * constraints
        return GoalTable(
            pad(self.objectives, objectives, "sign"), pad(self.constraints, length, "scale")
        )


def _eased(values: Array, knee: Array) -> Array:
    """Like a logarithm, but defined at zero and below. It keeps its slope up to float32's limit."""
    size = xp.abs(values) / knee
    return xp.where(
        size > 1e4,
        xp.sign(values) * xp.log(2 * xp.maximum(size, 1.0)),
        xp.arcsinh(xp.clip(values / knee, -2e4, 2e4)),
    )


def _finite(values: Array, nan: float) -> Array:
    return xp.nan_to_num(values, nan=nan, posinf=1e2, neginf=-1e2)


def with_capacities(results: Mapping[str, Array]) -> dict[str, Array]:
    """The results, and the share of each capacity that is used."""
    margins = {name: f"{name}_margin" for name in ("memory", "prefill", "host", "context", "shape")}
    used = {f"{name}_used": 1 - results[key] for name, key in margins.items() if key in results}
    # With arrivals, an engine fills memory exactly and admits no more. That is no fault.
    used["memory_used"] = xp.where(results["memory_margin"] == 0, 0.5, used["memory_used"])
    return {**results, **used}


def figure_names(criteria: Criteria, offered: Sequence[str]) -> tuple[str, ...]:
    """The figures among those `offered` that a table for these goals reads."""
    goals = {*criteria.signs, *(limit.name for limit in criteria.limits)}
    guides = {_guide(limit)[0] for limit in criteria.limits}
    return tuple(sorted({*_USUAL, *_CAPACITIES, *goals, *guides} & set(offered)))


def goal_table(
    criteria: Criteria, names: Sequence[str], sample: Mapping[str, np.ndarray]
) -> GoalTable:
    """`sample` holds each goal's values at random points, which set its scale."""
    objectives = [
        Objectives(names.index(name), sign, _knee(sample[name]))
        for name, sign in criteria.signs.items()
    ]
    constraints = [
        Constraints(names.index(name), 1.0, 1, 1, 0, names.index(name), 1.0, 1, slack, _TINY_KNEE)
        for name, slack in _CAPACITIES.items()
        if name in names
    ]
    for limit in criteria.limits:
        comparison, (guide, guide_bound) = limit.constraint.comparison, _guide(limit)
        below, equal, above = [int(COMPARISONS[comparison](value, 0)) for value in (-1, 0, 1)]
        # A label has no slope, and a limit on a setting has moved the end of its interval already.
        unguided = limit.name in SETTINGS or criteria.quantities[limit.name].codes
        directions = (0,) if unguided else _DIRECTIONS[comparison]
        slack = _SLACK if limit.name in NEED_A_RUN and comparison not in ("==", "!=") else 0.0
        knee = _knee(sample[guide])
        scale = _scale(sample[guide], knee)
        constraints += [
            Constraints(
                names.index(limit.name), limit.bound, below, equal, above,
                names.index(guide), guide_bound, direction, slack, knee, scale,
            )
            for direction in directions
        ]  # fmt: skip
    return GoalTable(Objectives(*_columns(objectives)), Constraints(*_columns(constraints)))


def _columns(rows: Sequence[tuple[Array, ...]]) -> list[np.ndarray]:
    """Each field as an array of one column, which broadcasts over points."""
    return [np.array(values)[:, None] for values in zip(*rows, strict=True)]


def _guide(limit: Limit) -> tuple[str, float]:
    """`max_batch` moves in steps. `places` is the same number before it is rounded down."""
    if limit.name != "max_batch":
        return limit.name, limit.bound
    passes_the_bound = limit.constraint.comparison in (">", "<=")
    return "places", math.floor(limit.bound) + 1 if passes_the_bound else math.ceil(limit.bound)


def _scale(values: np.ndarray, knee: float) -> float:
    """Quality may range over a tenth where a time ranges over decades, and must weigh as much."""
    with on_numpy():
        finite = np.asarray(_eased(values[np.isfinite(values)].astype(float), knee))
    spread = finite.std() if finite.size else 0.0
    return float(np.clip(1 / spread, 1, _MOST_SCALE)) if spread else 1.0


def _knee(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)].astype(float)
    sizes = np.abs(finite[finite != 0])
    if not sizes.size:
        return 1.0
    return float(sizes.min() / 10 if (finite > 0).all() else np.median(sizes) / 10)
