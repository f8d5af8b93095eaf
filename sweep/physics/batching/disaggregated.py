"""Disaggregation: a decode worker that never prefills, fed by its share of a prefill pool."""

from sweep.physics.arrays import Array
from sweep.physics.batching.service import Service, closed_loop, front_end_time
from sweep.physics.numerics import at_least, at_most, per
from sweep.physics.placement.memory import cache_bytes, state_bytes
from sweep.physics.records.configuration import Configuration
from sweep.physics.step.replica import Replica


def _transfer(config: Configuration, sender: Replica, receiver: Replica) -> Array:
    """Each decode chip takes in its own part of the prompt's cache, over the slower network."""
    shard, length = receiver.pool.shard, receiver.traffic.input_tokens
    size = cache_bytes(config.model, config.kv_bytes, shard, length)
    size = (size + state_bytes(config.model, shard)) * receiver.slowest_stage
    chip = receiver.pool.chip
    rate = at_most(sender.pool.chip.network_bandwidth, chip.network_bandwidth)
    return chip.network_latency + per(size, rate * receiver.pool.constants.network_efficiency)


def handover(config: Configuration, prefiller: Replica, decoder: Replica) -> Array:
    """From a request's arrival until the decode worker holds its cache."""
    return (
        front_end_time(decoder)
        + prefiller.prefill_alone(1.0)
        + _transfer(config, prefiller, decoder)
    )


def disaggregated(decoder: Replica, handed_over: Array) -> Service:
    batch = at_least(decoder.traffic.batch, 1.0)
    # Requests that are still being prefilled or sent take no part in a step.
    admission_steps = decoder.pool.constants.admission_steps
    decoding = (decoder.steps + admission_steps) * decoder.decode(batch).total
    step = decoder.decode(1 + (batch - 1) * decoding / (decoding + handed_over))
    admission = admission_steps * step.total
    return closed_loop(decoder, handed_over + admission, step.times(1 / decoder.stride.kept))


def prefill_workers(prefiller: Replica, rate: Array) -> Array:
    """Rate matching: the workers, a fraction of one included, that `rate` prompts keep full."""
    return rate * prefiller.packed()
