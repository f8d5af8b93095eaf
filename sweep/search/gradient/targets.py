"""Several objectives as one number, so that each descent finds a different point of the front."""

from typing import NamedTuple

import numpy as np

from sweep.physics.arrays import Array, xp
from sweep.search.gradient.goal_table import Assessment

_CORNER = 0.02  # of a front's width, over which one objective hands over to the next
_TIE_BREAK = 1e-3
_INFEASIBLE = 1e6


class Targets(NamedTuple):
    """What each descent lowers: the worst of its scores, each measured from a reference.

    This is Wierzbicki's achievement function with its corner rounded. Its optimum lies on the
    front, concave parts included. An objective whose reference is infinite only breaks ties.
    """

    references: np.ndarray  # (objectives, descents)
    widths: np.ndarray  # the same shape: how far each score ranges over the front

    def take(self, which: np.ndarray) -> "Targets":
        return Targets(*(part[:, which] for part in self))

    def padded(self, objectives: int) -> "Targets":
        width = ((0, objectives - len(self.references)), (0, 0))
        return Targets(*(np.pad(part, width, constant_values=np.inf) for part in self))

    def _gaps(self, scores: Array) -> Array:
        gaps = (scores - self.references) / (self.widths * _CORNER)
        return xp.where(xp.isinf(self.references), -xp.inf, gaps)

    def value(self, scores: Array) -> Array:
        worst = _CORNER * _log_sum_exp(self._gaps(scores))
        return worst + _TIE_BREAK * xp.sum(scores / self.widths, axis=0)

    def weights(self, scores: Array) -> Array:
        """The derivative of `value` by each score, scaled so that they add up to 1."""
        gaps = self._gaps(scores)
        weights = (xp.exp(gaps - _log_sum_exp(gaps)) + _TIE_BREAK) / self.widths
        return weights / xp.sum(weights, axis=0)

    def rank(self, found: Assessment) -> Array:
        """Less is better, and any point that meets the goals beats any that does not."""
        missed = _INFEASIBLE * (1 + found.infeasibility)
        return xp.where(found.infeasibility > 0, missed, self.value(found.scores))


def _log_sum_exp(values: Array) -> Array:
    largest = xp.max(values, axis=0)
    return largest + xp.log(xp.sum(xp.exp(values - largest), axis=0))
