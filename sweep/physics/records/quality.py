"""The numbers behind `quality`. This module does not import JAX."""

from typing import NamedTuple

from sweep.physics.arrays import Array


class Score(NamedTuple):
    """A model's score on one benchmark, at its native precision and with a single answer."""

    value: Array  # 0 to 1; a harmless stand-in where none is known
    known: Array = 1.0  # flag
    chance: Array = 0.0  # what guessing scores; above 0 for multiple choice


class QualityConstants(NamedTuple):
    """Fitted to published measurements by `python -m tools.quality_fit`."""

    size_slope: Array  # log-odds gained for an e-fold of parameters, at the reference size
    size_decay: Array  # that slope falls with this power of the size

    weights_fp8: Array  # losses: minus the log of the share kept, at the reference size
    weights_int8: Array
    weights_int4: Array
    weights_fp4: Array
    divergence_loss: Array  # the loss for each nat of KL divergence, in GGUF's and MLX's formats
    cache_8_bit: Array
    cache_4_bit: Array
    loss_decay: Array  # losses fall with this power of the size

    concentration: Array  # a + b of the Beta spread of difficulty; low where attempts are alike
    verifier_accuracy: Array  # the default for best-of-n
    open_vote_worth: Array  # worths: the most that a strategy adds, in perfectly verified attempts
    choice_vote_worth: Array
    refine_worth: Array
    distill_worth: Array
    half_rounds: Array  # further rounds that bring half of a worth
