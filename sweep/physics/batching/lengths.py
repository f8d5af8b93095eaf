"""What the spread of lengths does: long prompts in the tail, and more work than the mean's."""

from statistics import NormalDist

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import column, row
from sweep.physics.batching.service import TAIL_LEVELS, Tails
from sweep.physics.numerics import TINY, at_least, materialize
from sweep.physics.records.configuration import VARIED_CV, Configuration, Pool, Traffic
from sweep.physics.step.attention import prompt_attention
from sweep.physics.step.replica import Replica, replica


def _size_bias(cv: Array) -> Array:
    """The mean length that a token finds itself in, over the mean length: `1 + cv²`.

    Step times are fitted to runs with up to the spread of `varied`, so only the rest is added.
    """
    return 1 + at_least(cv * cv - VARIED_CV**2, 0.0)


def mean_answer_so_far(traffic: Traffic) -> Array:
    """Of the requests that are running. Long answers run for longer, and so count for more."""
    return traffic.output_tokens * _size_bias(traffic.output_cv) / 2


def replica_under(config: Configuration, pool: Pool, traffic: Traffic, offload: Array) -> Replica:
    """`replica`, with attention averaged over the spread of lengths."""
    running = traffic._replace(output_tokens=2 * mean_answer_so_far(traffic))
    worker = replica(config, pool, running, offload)
    # This is exact for attention that is linear or quadratic in the length.
    bias = _size_bias(traffic.input_cv)
    attention = _prompt_attention(config, worker, bias) / bias
    return worker._replace(traffic=traffic, prompt_attention=materialize(attention))


def _prompt_attention(config: Configuration, worker: Replica, ratio: Array) -> Array:
    """Of a prompt that is `ratio` times the mean, with the same share of it cached."""
    length = ratio * worker.traffic.input_tokens
    return prompt_attention(
        config.model, worker.pool, length, length - ratio * worker.prompt_tokens
    )


def percentile_over_mean(cv: Array, level: Array, normal_score: Array) -> Array:
    """Lengths are uniform up to the spread of `varied`, and lognormal from twice that."""
    uniform = 1 + 3**0.5 * cv * (2 * level - 1)
    variance = xp.log1p(cv * cv)
    lognormal = xp.exp(normal_score * xp.sqrt(variance + TINY) - variance / 2)
    return uniform + xp.clip(cv / VARIED_CV - 1, 0.0, 1.0) * (lognormal - uniform)


def long_prompt_delays(config: Configuration, worker: Replica) -> Tails:
    """How much longer than the mean prompt one at each percentile takes to prefill."""
    traffic = worker.traffic
    levels = (0.5, *TAIL_LEVELS)
    scores = column(tuple(map(NormalDist().inv_cdf, levels)), worker)
    ratio = percentile_over_mean(traffic.input_cv, column(levels, worker), scores)
    ratio = xp.where(scores > 0, ratio, 1.0)
    attention = xp.where(
        scores > 0, _prompt_attention(config, worker, ratio), worker.prompt_attention
    )
    times = worker._replace(
        prompt_tokens=ratio * worker.prompt_tokens, prompt_attention=attention
    ).prefill_alone(1.0)
    return Tails(*(at_least(row(times, index) - row(times, 0), 0.0) for index in (1, 2)))
