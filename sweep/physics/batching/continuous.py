"""Continuous batching with a full batch: each request's prefill stalls the others once."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.service import Service, closed_loop, front_end_time
from sweep.physics.numerics import TINY, at_least, at_most, materialize, roofline
from sweep.physics.step.replica import Replica

BACKLOG = 0.25
"""Prompts that wait for room in a step at half load. It rounds the corner at full load."""

HALF_BUSY = 0.1
"""Prompts a step at which an arrival finds a prefill under way half of the time."""

DRAINING = 0.3
"""A run that opens with a burst ends with as many requests in a batch that is this much emptier."""

LAST_CLIENT = 1.4
"""Standard deviations by which a run's last client ends after the mean one, as InferenceX shows."""


class Prefilling(NamedTuple):
    own: Array  # from a prompt's admission to its first token
    step: Array  # one of the steps that this takes
    share: Array  # the steps that each prompt accounts for


def prefilling(replica: Replica, others: Array, prompts: Array) -> Prefilling:
    """Prompts that join a step `prompts` at a time, while `others` decode."""
    shard, constants = replica.pool.shard, replica.pool.constants
    # A prompt goes to one dp rank and the rest wait, unless the scheduler lines prompts up.
    prompts = prompts + (1 - constants.rank_imbalance) * at_least(shard.dp - prompts, 0.0) * (
        others / (others + shard.dp)
    )
    together = 1 + (prompts - 1) * (1 / shard.pp)
    on_rank = 1 + (together - 1) * (1 / shard.dp)
    chunks = at_least(on_rank * (1 / replica.prompts_a_chunk), 1.0)
    share = 1 / chunks
    mixed = materialize(replica.mixed(others, together * share, on_rank * share))
    # One slow micro-batch holds up the whole ring; chunks and other prompts overlap in it.
    passes = 1 + (chunks - 1) * replica.slowest_stage
    return Prefilling(own=passes * mixed, step=mixed, share=passes / prompts)


def stall(replica: Replica, prefill: Prefilling, decode: Array, prompts: Array) -> Array:
    """What `prompts` for each decode step add to its time, which is `decode` without them."""
    # An engine that prefills first runs no decode inside a prompt's step.
    riding = 1 - replica.pool.constants.prefill_first * (replica.prompt_tokens > 0)
    steps = prompts * prefill.share
    return steps * at_least(prefill.step, riding * decode) - at_most(steps * riding, 1.0) * decode


def shared(others: Array) -> Array:
    """A smooth step, from 0 for a request that is always alone to 1 for one that is not."""
    return others / (others + 0.25)


def admission_steps(replica: Replica) -> Array:
    """Steps that a prompt waits at a busy scheduler, and for the prompts of other dp ranks."""
    constants = replica.pool.constants
    return constants.admission_steps + constants.lineup_steps * (1 - 1 / replica.pool.shard.dp)


def _decoding(replica: Replica, others: Array) -> Array:
    """How many of `others` decode, when the chunk limit leaves the rest waiting for prefill.

    The smaller root of `(most − n) (others − n) = BACKLOG n`, in a form that cannot cancel.
    """
    shard = replica.pool.shard
    scarcity = 1 / (replica.steps * replica.prompts_a_chunk * shard.dp * shard.pp)
    load, slack = others * scarcity, BACKLOG * scarcity
    root = xp.sqrt((1 - load) * (1 - load) + slack * (2 + 2 * load + slack))
    return 2 * others / (1 + load + slack + root)


def _in_waves(replica: Replica, burst: Array) -> Array | None:
    """The share of requests that arrive together: in a burst, or because equals end together."""
    traffic = replica.traffic
    if traffic.fixed_lengths is None:
        return traffic.burst
    return burst + traffic.fixed_lengths * (1 - burst) * replica.pool.constants.lockstep


def _running_down(replica: Replica, burst: Array) -> Array:
    """The time that a run's clients spend waiting for the last of them, over their working time.

    They start together, and drift apart over their `1 / burst` requests each, until they end
    evenly spread over one request's time.
    """
    traffic = replica.traffic
    drift = LAST_CLIENT * traffic.output_cv * xp.sqrt(burst + TINY)
    return at_most(drift, burst / 2) * (1 - 1 / at_least(traffic.batch, 1.0))


def continuous(replica: Replica) -> Service:
    constants = replica.pool.constants
    everyone_else = at_least(replica.traffic.batch, 1.0) - 1
    burst = 0.0 if replica.traffic.burst is None else replica.traffic.burst
    in_waves = _in_waves(replica, burst)
    others = materialize(_decoding(replica, everyone_else))
    backlog = everyone_else - others
    per_step = 1 / replica.steps
    arriving = others * per_step

    parts = materialize(replica.decode(1 + others * (1 - DRAINING * burst)))
    decode = parts.total
    prefill = prefilling(replica, others, 1 + arriving)
    stalled = stall(replica, prefill, decode, arriving)
    step_time = decode + stalled

    admission = shared(everyone_else) * admission_steps(replica) * decode
    busy = arriving / (arriving + HALF_BUSY)
    admission = admission + constants.admission_stalls * prefill.step * busy
    queued = backlog * (prefill.own + (replica.steps - 1) * step_time) / (1 + others)
    in_wave: Array = 0.0
    if in_waves is not None:
        # In a wave, half of the prompts go before a request's own, and half stall it after.
        half = in_waves * everyone_else / 2 * materialize(replica.packed())
        stalled = (1 - in_waves) * stalled + half * per_step
        queued, in_wave = (1 - in_waves) * queued, half * (1 + per_step)
    # A request that has to queue anyway passes the front end and is admitted meanwhile.
    ttft = roofline(front_end_time(replica) + admission, queued) + in_wave + prefill.own
    token = parts._replace(prefill=stalled).times(1 / replica.stride.kept)
    token = token._replace(prefill=materialize(token.prefill))
    service = closed_loop(replica, materialize(ttft), token)
    if replica.traffic.burst is None:
        return service
    return service._replace(rate=service.rate / (1 + _running_down(replica, burst)))
