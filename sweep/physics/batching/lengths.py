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
    length, fresh = bias * traffic.input_tokens, bias * worker.prompt_tokens
    attention = _prompt_attention(config, worker, length, fresh) / bias
    return worker._replace(traffic=traffic, prompt_attention=materialize(attention))


def _prompt_attention(config: Configuration, worker: Replica, length: Array, fresh: Array) -> Array:
    return prompt_attention(config.model, worker.pool, length, at_least(length - fresh, 0.0))


def _percentile_over_mean(cv: Array, level: Array, normal_score: Array) -> Array:
    """Lengths are uniform up to the spread of `varied`, and lognormal from twice that."""
    uniform = 1 + 3**0.5 * cv * (2 * level - 1)
    variance = xp.log1p(cv * cv)
    lognormal = xp.exp(normal_score * xp.sqrt(variance + TINY) - variance / 2)
    return uniform + xp.clip(cv / VARIED_CV - 1, 0.0, 1.0) * (lognormal - uniform)


def _miss_share(worker: Replica) -> Array:
    """Where hits follow from a workload, prompts either hit or miss: the share that miss."""
    observed = worker.traffic.observed
    if observed is None or observed.reuse is None:
        return 1.0
    fresh = worker.prompt_tokens / at_least(worker.traffic.input_tokens, 1.0)
    return xp.where(observed.reuse.used > 0, at_least(fresh, 1e-3), 1.0)


def prefill_cv(worker: Replica) -> Array:
    """The spread of the tokens that need prefill."""
    cv, observed = worker.traffic.input_cv, worker.traffic.observed
    if observed is None or observed.reuse is None:
        return cv
    return xp.sqrt((1 + cv * cv) / _miss_share(worker) - 1 + TINY)


def long_prompt_delays(config: Configuration, worker: Replica) -> Tails:
    """How much longer than the mean prompt one at each percentile takes to prefill."""
    traffic, observed = worker.traffic, worker.traffic.observed
    # The first row is for the mean prompt.
    levels = column((0.5, *TAIL_LEVELS), worker)
    scores = column((0.0, *map(NormalDist().inv_cdf, TAIL_LEVELS)), worker)
    ratio = _percentile_over_mean(traffic.input_cv, levels, scores)
    fresh = ratio * worker.prompt_tokens
    if observed is not None:
        missing, (used, table) = _miss_share(worker), observed.long_prompts
        own = table.at(observed.workload, between=((1 - levels) / missing,))
        ratio = xp.where(used > 0, own, ratio)
        fresh = ratio * worker.prompt_tokens / xp.where(used > 0, missing, 1.0)
    attention = _prompt_attention(config, worker, ratio * traffic.input_tokens, fresh)
    times = worker._replace(
        prompt_tokens=xp.where(scores > 0, fresh, worker.prompt_tokens),
        prompt_attention=xp.where(scores > 0, attention, worker.prompt_attention),
    ).prefill_alone(1.0)
    return Tails(*(at_least(row(times, index) - row(times, 0), 0.0) for index in (1, 2)))
