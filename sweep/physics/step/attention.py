"""The time that one sequence, or one prompt, spends on attention."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_most, per, roofline
from sweep.physics.placement.memory import state_bytes, ways
from sweep.physics.records.configuration import Pool
from sweep.physics.records.model import Cache, Model

STATE_FLOPS = 6.0
"""For each element of recurrent state and each token: decay, update and read out."""


class AttentionTime(NamedTuple):
    """Seconds for one sequence in one step, by what they are spent on."""

    cache: Array
    compute: Array


def split_roofline(reading: Array, computing: Array) -> tuple[Array, Array]:
    """`reading ⊕ computing`, as the part that each of the two accounts for."""
    scale = 1 / roofline(reading, computing)
    return reading * reading * scale, computing * computing * scale


def _ranks(cache: Cache, pool: Pool) -> Array:
    return xp.where(cache.indexer > 0, ways(pool.shard, 1.0), pool.shard.tp)


def _peak(cache: Cache, pool: Pool) -> Array:
    """Indexers score in FP8 where the chip has it; attention proper runs at 16 bits."""
    chip = pool.chip
    return xp.where((cache.indexer > 0) & (chip.flops_fp8 > 0), chip.flops_fp8, chip.flops_bf16)


def decode_attention(
    model: Model, kv_bytes: Array, pool: Pool, context: Array, queries: Array
) -> AttentionTime:
    """A sequence's cache is read once, however many of its tokens the step holds."""
    chip, constants = pool.chip, pool.constants
    element_bytes = kv_bytes + constants.cache_unpacking * (2 - at_most(kv_bytes, 2.0))
    read = 2 * state_bytes(model, pool.shard)
    computing: Array = 0.0
    for cache in model.caches:
        entries = at_most(context / cache.stride, cache.reads)
        # Engines keep an indexer's keys in FP8, whatever the format of the cache.
        size = xp.where(cache.indexer > 0, 1.0, element_bytes)
        read = read + entries * cache.elements * size / ways(pool.shard, cache.heads)
        flops = entries * cache.decode_flops / _ranks(cache, pool)
        computing = computing + per(flops, _peak(cache, pool))
    reading = per(read, chip.memory_bandwidth * constants.cache_bandwidth)
    return AttentionTime(
        *split_roofline(reading, queries * computing / constants.attention_compute)
    )


def _pairs(cache: Cache, tokens: Array) -> Array:
    """Pairs of a token and an entry that it attends to, in the first `tokens` of a prompt."""
    growing = at_most(tokens, cache.reads * cache.stride)
    return (tokens - growing / 2) * growing / cache.stride


def prompt_attention(model: Model, pool: Pool, length: Array, cached: Array) -> Array:
    """Seconds of attention for the part of one prompt that is not cached."""
    recurrent = STATE_FLOPS * model.state * (length - cached) / pool.shard.tp
    seconds = per(recurrent, pool.chip.flops_bf16)
    for cache in model.caches:
        pairs = _pairs(cache, length) - _pairs(cache, cached)
        pair_time = per(cache.prefill_flops / _ranks(cache, pool), _peak(cache, pool))
        seconds = seconds + pairs * pair_time
    return seconds / pool.constants.prompt_attention_compute
