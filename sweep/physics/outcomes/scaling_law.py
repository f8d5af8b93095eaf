"""How large a dense model must be to match a mixture of experts.

The law is equation 6 of Ludziejewski et al., "Joint MoE Scaling Laws: Mixture of Experts Can Be
Memory Efficient" (2025, arXiv:2502.05172), with the coefficients of its table 3:

    loss = a Ê^δ N^(α + γ ln Ê) + b Ê^ω D^(β + ζ ln Ê) + c

N is the active parameters, D the training tokens, and Ê a saturating count of the experts.
"""

import math

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, per

_A, _ALPHA, _DELTA, _GAMMA = 35.91, -0.1889, -0.2285, 0.0098
_B, _BETA, _OMEGA, _ZETA = 35.98, -0.1775, 0.5529, -0.0259
_E_START, _E_MAX = 2.0732, 290.4521

TRAINING_TOKENS = 15e12
"""Assumed for every model and shape, as the catalogue does not record it."""

_LEAST_SIZE_TERM = 0.02  # reached beyond 1e14 parameters, where the law has long stopped holding


def dense_equivalent(total: Array, active: Array) -> Array:
    """The parameters of the dense model with the same loss. A dense model's are its own."""
    # The paper's layers have 4 parts of attention and 9 for each expert, of which one is active.
    experts = at_least((13 * per(total, active) - 4) / 9, 1.0)
    log_e = xp.log(1 / (1 / (experts - 1 + 1 / (1 / _E_START - 1 / _E_MAX)) + 1 / _E_MAX))
    dense = math.log(_E_START)
    size_term: Array = _A * xp.exp(_DELTA * log_e + (_ALPHA + _GAMMA * log_e) * xp.log(active))
    size_term = at_least(size_term + _data_term(log_e) - _data_term(dense), _LEAST_SIZE_TERM)
    return xp.exp((xp.log(size_term / _A) - _DELTA * dense) / (_ALPHA + _GAMMA * dense))


def _data_term(log_e: Array) -> Array:
    return _B * xp.exp(_OMEGA * log_e + (_BETA + _ZETA * log_e) * math.log(TRAINING_TOKENS))
