"""Which layouts an engine can run, and the one that `auto` stands for."""

from typing import NamedTuple

from sweep.physics.arrays import Array, Mask, xp
from sweep.physics.numerics import divides, repeat, stop_gradient, whole_up
from sweep.physics.placement import memory
from sweep.physics.records.configuration import Configuration, Pool, Shard, Traffic
from sweep.physics.records.model import Model

DOUBLINGS = 12
MOST_TP = 2.0**DOUBLINGS


def _heads_allow(model: Model, shard: Shard) -> Mask:
    kv_heads_allow = divides(shard.tp, model.kv_heads) | divides(model.kv_heads, shard.tp)
    allowed = divides(shard.tp, model.heads) & kv_heads_allow
    return allowed if shard.spatial is None else allowed | (shard.spatial > 0)


def possible(model: Model, shard: Shard) -> Mask:
    experts_allow = divides(shard.ep, shard.tp * shard.dp) & (shard.ep <= model.experts)
    return _heads_allow(model, shard) & experts_allow & (shard.pp <= model.layers)


def chips(shard: Shard) -> Array:
    return shard.tp * shard.pp * shard.dp


class Holding(NamedTuple):
    """Bytes on one chip."""

    room: Array
    whole: Array  # in a single stage
    fixed: Array  # in an end stage, however few its layers
    layer: Array  # for each layer, with its cache


def _holding(config: Configuration, pool: Pool, shard: Shard, traffic: Traffic) -> Holding:
    model, need = config.model, memory.needs(config, shard, traffic)
    cache = need.prefix + need.request * memory.rank_requests(traffic, shard)
    room = memory.allowance(pool) - memory.reserve(model, pool, shard)
    kept: Array = 1.0
    if config.offload is not None:
        kept = 1 - config.offload.share
        if config.offload.auto is not None:
            kept = kept * (1 - config.offload.auto)

    piped = shard._replace(pp=2.0)
    fixed = kept * memory.stage_weights(need, piped, 0.0)
    divisible = kept * memory.stage_weights(need, piped, 1.0) - fixed + cache
    whole = kept * (need.layers + need.tables) + cache
    return Holding(room, whole, fixed, layer=xp.maximum(divisible, 1.0) / model.layers)


def _stages_needed(model: Model, held: Holding) -> Array:
    """The fewest stages that hold the weights and the cache; infinite if one layer is too much."""
    layers_a_stage = xp.floor((held.room - held.fixed) / held.layer)
    stages = xp.maximum(whole_up(model.layers / xp.maximum(layers_a_stage, 1.0)), 2.0)
    return xp.where(held.whole <= held.room, 1.0, xp.where(layers_a_stage >= 1, stages, xp.inf))


def resolve(config: Configuration, pool: Pool, traffic: Traffic) -> Pool:
    """The pool with numbers in place of `auto`."""
    if pool.shard.auto_pp is None:
        return pool
    # A layout is whole numbers, and has no gradient.
    frozen_config, frozen, traffic = stop_gradient((config, pool, traffic))
    shard = frozen.shard

    def holding(tp: Array) -> Holding:
        return _holding(frozen_config, frozen, shard._replace(tp=tp), traffic)

    def stages_at(tp: Array) -> Array:
        return _stages_needed(frozen_config.model, holding(tp))

    def widen(doubling: Array, tp_and_stages: tuple[Array, Array]) -> tuple[Array, Array]:
        tp, stages = tp_and_stages
        wider = xp.round(2 ** (doubling + 1))
        wanted = xp.where(wider <= frozen.chip.domain_chips, stages > 1, xp.isinf(stages))
        allowed = _heads_allow(frozen_config.model, shard._replace(tp=wider))
        step = wanted & allowed & (shard.auto_tp > 0)  # type: ignore[operator]
        return xp.where(step, wider, tp), xp.where(step, stages_at(wider), stages)

    given = holding(shard.tp)
    tp, stages = shard.tp, _stages_needed(frozen_config.model, given)
    if shard.auto_tp is not None:
        start = xp.broadcast_arrays(tp, stages, frozen.chip.domain_chips, shard.auto_tp)
        first: tuple[Array, Array] = start[0], start[1]
        tp, stages = repeat(DOUBLINGS, widen, first)
        if shard.spatial is not None:
            # SRAM chips split a layer any number of ways, so it takes no more than it must.
            fewest = xp.minimum(xp.ceil(1.0001 * given.layer / given.room), MOST_TP)
            spread = (shard.spatial * shard.auto_tp > 0) & (tp > frozen.chip.domain_chips)
            tp, stages = xp.where(spread, fewest, tp), xp.where(spread, stages_at(fewest), stages)
    # Where nothing fits, one layer to a stage is the nearest miss, and `status` says so.
    stages = xp.minimum(stages, frozen_config.model.layers)
    pp = xp.where(pool.shard.auto_pp > 0, stages, shard.pp)
    return pool._replace(shard=shard._replace(tp=tp, pp=pp))
