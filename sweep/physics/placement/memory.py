"""Bytes on the fullest chip: what a layout splits, what it copies, and what the engine keeps."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, materialize, whole_up
from sweep.physics.placement import offload, stages
from sweep.physics.placement.model_size import entries_kept
from sweep.physics.records.configuration import Configuration, Engine, Offload, Pool, Shard, Traffic
from sweep.physics.records.model import Cache, Formats, Model

GIB = 2.0**30

# From vLLM's start-up profiles on 80 GB chips. Its defaults shrink with a smaller chip.
PROFILED_MEMORY = 80e9
DRIVER_BYTES = 0.46 * GIB
RUNTIME_BYTES = 0.25 * GIB
COLLECTIVE_BYTES = 1.85 * GIB
LOGITS_BYTES_PER_WORD = 15.5e3


class Weights(NamedTuple):
    """Bytes of each part on one chip, were there only one stage."""

    attention: Array
    mlp: Array
    shared_experts: Array
    routed_experts: Array
    small: Array
    embedding: Array
    head: Array

    @property
    def dense(self) -> Array:
        return self.attention + self.mlp + self.shared_experts + self.small


class Needs(NamedTuple):
    """Bytes that one chip must hold, in the fullest stage."""

    weights: Array
    tables: Array  # the whole model's embedding and head together
    end_table: Array  # the larger of the two, which an end stage holds
    experts: Array  # of `weights`, the routed experts
    request: Array  # one request's own cache at full length
    prefix: Array  # cache that the whole batch shares


class Memory(NamedTuple):
    weights: Array
    cache: Array
    budget: Array
    max_batch: Array
    places: Array  # the same before rounding down, and at least 1
    margin: Array
    reserve: Array
    offload: Array
    on_host: Array  # bytes that `offload` moves there from this chip


def _unless_spatial(shard: Shard, usual: Array, even: Array) -> Array:
    """SRAM chips split everything evenly."""
    return usual if shard.spatial is None else xp.where(shard.spatial > 0, even, usual)


def ways(shard: Shard, most: Array) -> Array:
    """How many ways tp splits something that engines split at `most` ways, and copy beyond."""
    return _unless_spatial(shard, at_most(shard.tp, most), shard.tp)


def cache_ways(shard: Shard, cache: Cache) -> Array:
    """tp splits a cache by head, and dcp splits by token what tp would copy."""
    return ways(shard, cache.heads if shard.dcp is None else cache.heads * shard.dcp)


def attention_parameters(model: Model, shard: Shard) -> Array:
    return (
        model.attention / shard.tp
        + model.key_value / ways(shard, model.kv_heads)
        + model.attention_copied / ways(shard, 1.0)
    )


def expert_share(model: Model, shard: Shard) -> Array:
    """The share of the routed experts' weights on the fullest chip."""
    experts = xp.round(model.experts)  # A share of whole experts has no slope, but their bytes do.
    in_group = whole_up(experts / shard.ep) / experts
    return in_group * shard.ep / (shard.tp * shard.dp)


def weight_bytes(model: Model, formats: Formats, shard: Shard) -> Weights:
    routed = model.routed_experts * formats.routed_experts.bytes
    return Weights(
        attention=attention_parameters(model, shard) * formats.attention.bytes,
        mlp=model.mlp * formats.mlp.bytes / shard.tp,
        shared_experts=model.shared_experts * formats.shared_experts.bytes / shard.tp,
        routed_experts=routed * expert_share(model, shard),
        small=model.small * formats.wide_bytes / ways(shard, 1.0),
        embedding=model.embedding * formats.table_bytes / shard.tp,
        head=model.head * formats.head_bytes / shard.tp,
    )


def state_bytes(model: Model, shard: Shard) -> Array:
    """Recurrent state keeps the type that the model asks for, whatever the cache's format."""
    return model.state_bytes / shard.tp


def entry_bytes(cache: Cache, kv_bytes: Array) -> Array:
    """One entry of a cache, unsharded. A narrow record also holds scales and a 16-bit part."""
    element = xp.where(cache.always_fp8 > 0, 1.0, kv_bytes)
    extra = cache.wide_elements * (2 - element) + cache.scale_bytes
    return cache.elements * element + xp.where(element < 2, extra, 0.0)


def cache_bytes(model: Model, kv_bytes: Array, shard: Shard, tokens: Array) -> Array:
    """One sequence's cache on one chip, without its recurrent state."""
    return sum(
        entry_bytes(cache, kv_bytes) * entries_kept(cache, tokens) / cache_ways(shard, cache)
        for cache in model.caches
    )


def stage_share(model: Model, shard: Shard) -> Array:
    """The share of the layers in the fullest stage."""
    return 1.0 if shard.pipelined is None else stages.fullest_share(model, shard.pp)


def _stage_caches(model: Model, shard: Shard) -> Model:
    """The model with just the caches and the state of its fullest stage."""
    if shard.pipelined is None:
        return model
    layers, even = stages.most_layers(model, shard.pp), stage_share(model, shard)

    def cut(cache: Cache) -> Cache:
        share = _unless_spatial(shard, stages.share_of_kind(model, layers, cache.layers), even)
        sizes = ("elements", "wide_elements", "scale_bytes")
        return cache._replace(**{name: share * getattr(cache, name) for name in sizes})

    caches = tuple(map(cut, model.caches))
    return model._replace(caches=caches, state_bytes=even * model.state_bytes)


def _stage_weights(model: Model, weights: Weights, shard: Shard, draft: Array) -> Array:
    """The first stage also holds the embedding, and the last the head and any draft."""
    whole = _layers(weights) + _tables(model, weights) + draft
    if shard.pipelined is None:
        return whole
    first, middle, last = (
        stage.layers * (weights.attention + weights.small)
        + stage.mlp * weights.mlp
        + stage.experts * (weights.shared_experts + weights.routed_experts)
        for stage in stages.first_middle_last(model, shard.pp)
    )
    piped = xp.maximum(xp.maximum(first + weights.embedding, middle), last + weights.head + draft)
    even = stage_share(model, shard) * whole
    return xp.where(shard.pp > 1, _unless_spatial(shard, piped, even), whole)


def _layers(weights: Weights) -> Array:
    return weights.dense + weights.routed_experts


def _tables(model: Model, weights: Weights) -> Array:
    return weights.embedding + (1 - model.tied) * weights.head


def _sequence_needs(
    model: Model, kv_bytes: Array, shard: Shard, traffic: Traffic
) -> tuple[Array, Array, Array]:
    """The shared prefix, one request's own tokens, and one state for each of its sequences."""
    length = traffic.input_tokens + traffic.output_tokens

    def beyond(tokens: Array) -> Array:
        """What a sequence adds to a prefix of `tokens`: a window fills again with its own."""
        return cache_bytes(model, kv_bytes, shard, length - tokens)

    prefix = at_most(traffic.shared_tokens, traffic.input_tokens)
    return (
        cache_bytes(model, kv_bytes, shard, prefix),
        beyond(prefix) + (traffic.samples - 1) * beyond(traffic.input_tokens),
        traffic.samples * state_bytes(model, shard),
    )


def _with_states(config: Configuration, engine: Engine, tokens: Array, state: Array) -> Array:
    """A request's share of the cache, with the recurrent states that the engine reserves for it.

    A state cannot be wound back, so speculation keeps one for each token that it proposes.
    """
    proposed: Array = 0.0
    if config.decoding is not None:
        proposed = config.decoding.speculative * config.decoding.tokens
    if engine.state_slots is None or engine.state_share is None:
        return tokens + state * (1 + proposed)
    states = state * (engine.state_slots + proposed)
    pool_share = xp.where(engine.state_slots > 1, engine.state_share, 1.0)
    return at_least(tokens + states, states / pool_share)


def needs(config: Configuration, pool: Pool, traffic: Traffic) -> Needs:
    model, shard = config.model, pool.shard
    weights = weight_bytes(model, config.formats, shard)
    weights = weights._replace(embedding=weights.embedding + pool.limits.tower_bytes / shard.tp)
    own = _sequence_needs(_stage_caches(model, shard), config.kv_bytes, shard, traffic)
    prefix, tokens, state = own
    draft_weights: Array = 0.0
    if config.decoding is not None:
        draft, used = config.decoding.draft, config.decoding.speculative
        small = weight_bytes(draft.model, draft.formats, shard)
        draft_weights = used * (_layers(small) + draft.own_tables * _tables(draft.model, small))
        extra = _sequence_needs(draft.model, config.kv_bytes, shard, traffic)
        used = used * _unless_spatial(shard, 1.0, stage_share(model, shard))
        prefix, tokens, state = (mine + used * its for mine, its in zip(own, extra, strict=True))
    return Needs(
        weights=_stage_weights(model, weights, shard, draft_weights),
        tables=_tables(model, weights),
        end_table=xp.maximum(weights.embedding, weights.head),
        experts=weights.routed_experts * stage_share(model, shard),
        request=_with_states(config, pool.engine, tokens, state),
        prefix=prefix,
    )


def reserve(model: Model, pool: Pool, shard: Shard) -> Array:
    """Memory that the engine takes out of its share: the driver, activations and collectives."""
    group = shard.tp * shard.dp
    working = LOGITS_BYTES_PER_WORD * model.vocabulary + COLLECTIVE_BYTES * (group > 1)
    size = at_most(pool.chip.memory / PROFILED_MEMORY, 1.0)
    fixed = DRIVER_BYTES * pool.engine.memory_utilization + RUNTIME_BYTES
    return pool.engine.reserve * (fixed + working * size * size)


def allowance(pool: Pool) -> Array:
    return pool.chip.memory * pool.engine.memory_utilization


def rank_requests(traffic: Traffic, shard: Shard) -> Array:
    return at_least(traffic.batch / shard.dp, 1.0)


def movable(given: Offload, need: Needs, shard: Shard) -> offload.Movable:
    tables = xp.where(shard.pp > 1, need.end_table, need.tables)
    return offload.movable(given, need.weights, tables, at_most(need.experts, need.weights))


def memory(config: Configuration, pool: Pool, traffic: Traffic) -> Memory:
    shard = pool.shard
    need = needs(config, pool, traffic)
    reserved = reserve(config.model, pool, shard)
    room = allowance(pool) - reserved
    weights, room, request, prefix = materialize(
        (need.weights, room, at_least(need.request, 1.0), need.prefix)
    )
    cache = prefix + request * rank_requests(traffic, shard)

    share: Array = 0.0
    on_host: Array = 0.0
    if config.offload is not None:
        can_move = movable(config.offload, need, shard)
        most = can_move.weights + can_move.cache * cache
        # A sliver more than the least, so that rounding cannot leave the cache short.
        excess = weights + cache - room * (1 - 1e-4)
        if config.offload.host is not None:
            # A Mac or a CPU has no host apart from itself, so what is too large does not fit.
            no_host = config.offload.host.computes * (pool.chip.host_bandwidth == 0)
            excess = xp.where(no_host > 0, 0.0, excess)
        share = offload.share(config.offload, config.model, excess, most)
        weights, on_host, kept = (
            weights - share * can_move.weights,
            share * most,
            1 - share * can_move.cache,
        )
        cache, prefix, request = cache * kept, prefix * kept, at_least(request * kept, 1.0)

    budget = room - weights
    on_rank = (budget - prefix) / request
    if traffic.request_rate is not None:
        # With arrivals, `batch` is only a cap: the engine admits what fits, and one request must.
        admitted = at_most(cache, at_least(budget, prefix + request))
        cache = xp.where(traffic.request_rate > 0, admitted, cache)
    return Memory(
        weights=weights,
        cache=cache,
        budget=budget,
        max_batch=xp.where(on_rank >= 1, xp.floor(on_rank * shard.dp), 0.0),
        places=at_least(on_rank * shard.dp, 1.0),
        margin=(budget - cache) * (1 / allowance(pool)),
        reserve=reserved,
        offload=share,
        on_host=on_host,
    )
