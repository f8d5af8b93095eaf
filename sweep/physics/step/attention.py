"""The time that one sequence, or one prompt, spends on attention."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, per, roofline
from sweep.physics.placement.memory import cache_ways, entry_bytes, state_bytes, ways
from sweep.physics.records.configuration import Pool
from sweep.physics.records.model import Cache, Model

STATE_FLOPS = 6.0
"""For each element of recurrent state and each token: decay, update and read out."""


class AttentionTime(NamedTuple):
    """Seconds for one sequence in one step, by what they are spent on."""

    cache: Array
    compute: Array
    spared: Array  # of `cache`, when another sequence of the step has just read the same prefix


def split_roofline(reading: Array, computing: Array) -> tuple[Array, Array]:
    """`reading ⊕ computing`, as the part that each of the two accounts for."""
    scale = 1 / roofline(reading, computing)
    return reading * reading * scale, computing * computing * scale


def _ranks(model: Model, cache: Cache, pool: Pool) -> Array:
    """The ways that attention's arithmetic is split.

    Every rank scores all of an indexer's keys. Sparse kernels pad a rank's heads to a whole tile,
    so splitting the heads more finely than that gains nothing.
    """
    tiles = at_least(model.heads / at_least(pool.constants.padded_heads, 1e-3), 1.0)
    attending = xp.where(model.indexer_layers > 0, ways(pool.shard, tiles), pool.shard.tp)
    return xp.where(cache.indexer > 0, ways(pool.shard, 1.0), attending)


def _peak(cache: Cache, pool: Pool) -> Array:
    """Indexers score in FP8 where the chip has it; attention proper runs at 16 bits."""
    chip = pool.chip
    scoring = xp.where(chip.flops_fp8 > 0, chip.flops_fp8, chip.flops_bf16)
    scoring = scoring / (1 + pool.constants.indexer_slowdown)
    return xp.where(cache.indexer > 0, scoring, chip.flops_bf16)


def decode_attention(
    model: Model, kv_bytes: Array, pool: Pool, context: Array, queries: Array, shared: Array
) -> AttentionTime:
    """A sequence's cache is read once, however many of its tokens the step holds.

    `shared` is the share of the context that the whole batch has in common.
    """
    chip, constants = pool.chip, pool.constants
    read = 2 * state_bytes(model, pool.shard)
    computing: Array = 0.0
    for cache in model.caches:
        entries = at_most(context / cache.stride, cache.reads)
        size = entry_bytes(cache, kv_bytes)
        # Widening a narrow entry costs part of what its size saves. An indexer multiplies in FP8.
        saved = at_least(2 * cache.elements - size, 0.0) * (cache.indexer == 0)
        size = size + constants.cache_unpacking * saved
        read = read + entries * size / cache_ways(pool.shard, cache)
        ranks = _ranks(model, cache, pool)
        if pool.shard.dcp is not None:
            # Each chip takes its whole group's heads, but only its own share of the entries.
            ranks = ways(pool.shard, ranks * pool.shard.dcp)
        computing = computing + per(entries * cache.decode_flops / ranks, _peak(cache, pool))
    reading = per(read, chip.memory_bandwidth * constants.cache_bandwidth)
    cache_time, compute = split_roofline(reading, queries * computing / constants.attention_compute)
    return AttentionTime(cache_time, compute, spared=cache_time * shared * constants.shared_saving)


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
        pair_time = per(cache.prefill_flops / _ranks(model, cache, pool), _peak(cache, pool))
        seconds = seconds + pairs * pair_time
    return seconds / pool.constants.prompt_attention_compute
