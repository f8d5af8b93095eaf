"""Goals as smooth numbers of one scale: scores to lower, and excesses to keep below zero."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweep.dataset.results import NEED_A_RUN
from sweep.grid.settings import SETTINGS
from sweep.pareto.criteria import Criteria, Limit
from sweep.physics.records.flags import STATUSES
from sweep.search.gradient.landscape import Columns

# Kernels of different shapes round differently, and an answer must hold in all of them.
_SLACK = 1e-5
# A context is a plain sum, which users fill exactly.
_MARGINS = {"memory_margin": _SLACK, "prefill_margin": _SLACK, "context_margin": 0.0}
STEERED_BY = ("status", "load", *_MARGINS)

_LAYOUT_FAULTS = [STATUSES.index(name) for name in ("shard_not_possible", "not_supported")]
_SIDES = {"<": (1,), "<=": (1,), ">": (-1,), ">=": (-1,), "==": (1, -1), "!=": ()}
_CORNER = 0.02  # of a front's width, over which a goal hands over to the next
_TIE_BREAK = 1e-3
_FAILED = 1e6


class Standing(NamedTuple):
    """Where some points stand. The points lie along the last axes."""

    scores: np.ndarray  # by objective
    excesses: np.ndarray  # by constraint
    shortfall: np.ndarray  # 0 where every goal is met; less is nearer

    def take(self, which: object) -> "Standing":
        return Standing(*(part[..., which] for part in self))  # type: ignore[index]


@dataclass(frozen=True)
class Merit:
    criteria: Criteria
    knees: dict[str, float]  # by goal: values count by ratio above it, and by difference below

    @classmethod
    def of(cls, criteria: Criteria, sample: Columns) -> "Merit":
        return cls(criteria, {name: _knee(sample[name]) for name in criteria.goals.names})

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that `standing` needs, where the model has them."""
        return (*self.criteria.goals.names, *STEERED_BY)

    def _eased(self, name: str, values: np.ndarray | float) -> np.ndarray:
        return np.arcsinh(np.asarray(values, float) / self.knees[name])

    def _excesses(self, limit: Limit, columns: Columns) -> list[np.ndarray]:
        if self.criteria.quantities[limit.name].codes:
            return []
        over = self._eased(limit.name, columns[limit.name]) - self._eased(limit.name, limit.bound)
        sides = _SIDES[limit.constraint.comparison]
        slack = _SLACK if limit.name in NEED_A_RUN and len(sides) == 1 else 0.0
        return [side * over + slack for side in sides]

    def standing(self, columns: Columns) -> Standing:
        signs, limits = self.criteria.signs, self.criteria.limits
        scores = np.array([sign * self._eased(name, columns[name]) for name, sign in signs.items()])
        used = [1 + slack - columns[name] for name, slack in _MARGINS.items() if name in columns]
        faults = [np.log(np.maximum(share, 1e-6)) for share in (*used, columns["load"] + _SLACK)]
        asked = [excess for limit in limits for excess in self._excesses(limit, columns)]
        excesses = np.nan_to_num(np.array([*faults, *asked]), nan=1.0, posinf=1e2, neginf=-1e2)
        held = (limit.holds(columns[limit.name]) for limit in limits)
        met = functools.reduce(np.logical_and, held, np.isfinite(scores).all(axis=0))
        # Whatever runs is a nearer miss than whatever does not.
        shortfall = excesses.clip(min=0).sum(axis=0) + 1.0 * ~met + 1e3 * (columns["status"] != 0)
        return Standing(np.nan_to_num(scores, posinf=1e2, neginf=-1e2), excesses, shortfall)

    def hopeful(self, columns: Columns, intervals: set[str]) -> np.ndarray:
        """False where no move along an interval can help."""
        tests = [~np.isin(columns["status"], _LAYOUT_FAULTS)]
        tests += [~np.isnan(columns[name]) for name in self.criteria.signs]
        for limit in self.criteria.limits:
            listed = limit.name not in intervals and limit.name in SETTINGS
            values = columns[limit.name]
            tests.append(limit.holds(values) if listed else ~np.isnan(values))
        return np.logical_and.reduce(tests)


def _knee(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)].astype(float)
    sizes = np.abs(finite[finite != 0])
    if not sizes.size:
        return 1.0
    return float(sizes.min() / 10 if (finite > 0).all() else np.median(sizes) / 10)


class Aims(NamedTuple):
    """What each descent lowers: the worst of its scores, each measured from a reference.

    This is Wierzbicki's achievement function with its corner rounded. Its optimum lies on the
    front, concave parts included. An objective whose reference is infinite only breaks ties.
    """

    references: np.ndarray  # (objectives, descents)
    widths: np.ndarray  # the same shape: how far each score ranges over the front

    def take(self, which: object) -> "Aims":
        return Aims(*(part[:, which] for part in self))  # type: ignore[index]

    def _gaps(self, scores: np.ndarray) -> np.ndarray:
        """`scores` are (objectives, points, descents)."""
        return (scores - self.references[:, None]) / (self.widths[:, None] * _CORNER)

    def value(self, scores: np.ndarray) -> np.ndarray:
        worst = _CORNER * np.logaddexp.reduce(self._gaps(scores), axis=0)
        return worst + _TIE_BREAK * (scores / self.widths[:, None]).sum(axis=0)

    def weights(self, scores: np.ndarray) -> np.ndarray:
        """The derivative of `value` by each score, scaled so that they add up to 1."""
        gaps = self._gaps(scores)
        shares = np.exp(gaps - np.logaddexp.reduce(gaps, axis=0)) + _TIE_BREAK
        weights = shares / self.widths[:, None]
        return weights / weights.sum(axis=0)

    def rank(self, standing: Standing) -> np.ndarray:
        """Less is better, and any point that meets the goals beats any that does not."""
        missed = standing.shortfall > 0
        return np.where(missed, _FAILED * (1 + standing.shortfall), self.value(standing.scores))
