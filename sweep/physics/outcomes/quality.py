"""How a score moves with model size, number formats and test-time compute.

docs/quality.md gives each formula, and says which parts are measured and which are assumed.
"""

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import stop_gradient
from sweep.physics.records.configuration import Strategy
from sweep.physics.records.quality import QualityConstants, Score

REFERENCE_PARAMETERS = 8e9

# Assumed, since the measurements use many samples and do not give the summary's length.
HALF_VOTERS = 5.0  # further samples that bring half of a vote's worth
HALF_DRAFTS = 2.0  # further drafts that bring half of distilling's worth
HALF_SUMMARY_TOKENS = 100.0

_MOST_LOG_ODDS = 20.0


def scaled_score(
    score: Score, parameters: Array, scale: Array, constants: QualityConstants
) -> Array:
    """The score of a model with `scale` times the `parameters`.

    The log-odds of the part above chance follow log size, with a slope that falls as models grow.
    """
    slope = constants.size_slope * _size_factor(parameters, constants.size_decay)
    shift = slope * -xp.expm1(-constants.size_decay * xp.log(scale)) / constants.size_decay
    odds_ratio = xp.exp(_MOST_LOG_ODDS * xp.tanh(shift / _MOST_LOG_ODDS))
    # A smooth minimum of chance and the score, as small models can score below chance.
    floor = score.chance * xp.tanh(score.value / xp.maximum(score.chance, 1e-6))
    earned, missed = xp.maximum(score.value - floor, 0), 1 - score.value
    gain = earned * missed * (odds_ratio - 1) / (missed + earned * odds_ratio)
    return _within_range(score.value + gain)


def kept_share(
    weight_loss: Array, cache_loss: Array, parameters: Array, constants: QualityConstants
) -> Array:
    """The share of a score that survives the weight and cache formats. Larger models keep more."""
    return xp.exp(-(weight_loss + cache_loss) * _size_factor(parameters, constants.loss_decay))


def with_strategy(
    quality: Array, score: Score, strategy: Strategy, constants: QualityConstants
) -> Array:
    """The score of the final answer, where a single answer scores `quality`.

    Each strategy is worth some further attempts under a perfect verifier.
    """
    further_samples = strategy.samples - 1
    further_attempts = (
        strategy.best_of_n * _geometric_sum(strategy.verifier_accuracy, further_samples)
        + strategy.majority * _vote_worth(further_samples, score, constants)
        + strategy.refine * _refine_worth(strategy, constants)
        + strategy.distill * _distill_worth(strategy, constants)
    )
    discernment = 1 - 2 * strategy.best_of_n * (1 - strategy.verifier_accuracy)
    rescued = _rescued_share(quality, further_attempts, constants.concentration)
    return _within_range(quality + discernment * (1 - quality) * rescued)


def _size_factor(parameters: Array, decay: Array) -> Array:
    return xp.exp(-decay * xp.log(parameters / REFERENCE_PARAMETERS))


def _vote_worth(further_samples: Array, score: Score, constants: QualityConstants) -> Array:
    # Among a few choices wrong answers agree more often, and outvote the right one.
    most = xp.where(score.chance > 0, constants.choice_vote_worth, constants.open_vote_worth)
    # Squared, because a second sample can only tie.
    return most * _saturating(further_samples**2, HALF_VOTERS**2)


def _refine_worth(strategy: Strategy, constants: QualityConstants) -> Array:
    return constants.refine_worth * _saturating(strategy.rounds - 1, constants.half_rounds)


def _distill_worth(strategy: Strategy, constants: QualityConstants) -> Array:
    return (
        constants.distill_worth
        * _saturating(strategy.rounds, constants.half_rounds)
        * _saturating(strategy.samples - 1, HALF_DRAFTS)
        * _saturating(strategy.summary_tokens, HALF_SUMMARY_TOKENS)
    )


def _saturating(amount: Array, half: Array) -> Array:
    return amount / (amount + half)


def _rescued_share(quality: Array, further_attempts: Array, concentration: Array) -> Array:
    """Of the problems that a first attempt fails, the share that some further attempt solves.

    A problem's chance of success is Beta(a, b), so the share is 1 - B(a, b + 1 + n) / B(a, b + 1).
    """
    a, b = concentration * quality, concentration * (1 - quality)
    log_left = _log_gamma_ratio(b + 1, a) - _log_gamma_ratio(b + 1 + further_attempts, a)
    # Compiled, the two terms can round differently where they are equal: take that value out.
    rounding = stop_gradient(xp.where(further_attempts == 0, log_left, 0))
    return -xp.expm1(log_left - rounding)


def _log_gamma_ratio(x: Array, a: Array) -> Array:
    """log(Gamma(x + a) / Gamma(x)) for x >= 1, by two steps of recurrence and Stirling's series.

    A difference of two `gammaln` loses most of float32's digits by a thousand samples.
    """
    y = x + 2
    stirling = (y - 0.5) * xp.log1p(a / y) + a * (xp.log(y + a) - 1) - a / (12 * y) / (y + a)
    return stirling - xp.log1p(a / x) - xp.log1p(a / (x + 1))


def _geometric_sum(ratio: Array, terms: Array) -> Array:
    """(1 - ratio**terms) / (1 - ratio), without its 0 / 0 at a ratio of 1."""
    rate = -xp.log(xp.maximum(ratio, 1e-6))
    return terms * _mean_decay(rate * terms) / _mean_decay(rate)


def _mean_decay(x: Array) -> Array:
    """(1 - exp(-x)) / x, by its series near 0."""
    small = x < 0.01
    near, far = xp.where(small, x, 0), xp.where(small, 1, x)
    return xp.where(small, 1 - near / 2 + near**2 / 6, -xp.expm1(-far) / far)


def _within_range(score: Array) -> Array:
    """Trim rounding errors. `clip` would halve the gradient at exactly 0 and 1."""
    return xp.where(score < 0, 0, xp.where(score > 1, 1, score))
