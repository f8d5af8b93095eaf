"""Which layouts suit a model, and the one that `auto` stands for."""

import operator
from functools import reduce
from typing import NamedTuple

import jax

from sweep.physics.arrays import Array, Mask, xp
from sweep.physics.numerics import divides, repeat, stop_gradient, whole_up
from sweep.physics.placement import limits, memory
from sweep.physics.records.configuration import Configuration, Pool, Shard, Traffic
from sweep.physics.records.model import Model

DOUBLINGS = 12
MOST_TP = 2.0**DOUBLINGS
CORRECTIONS = 2


def rules(model: Model, shard: Shard) -> dict[str, Mask]:
    """What any engine needs of a layout, and whether each holds. `limits` has one engine's own."""
    found = {
        "tp must divide its heads, and divide or be a multiple of its key-value heads": (
            limits.heads_allow(model, shard)
        ),
        "pp cannot exceed its layers": shard.pp <= model.layers,
        "ep cannot exceed its experts": shard.ep <= model.experts,
        "ep must divide tp × dp": divides(shard.ep, shard.tp * shard.dp),
    }
    if shard.dcp is not None:
        # The chips of a dcp group are ones that would else hold copies of the same heads.
        copies = (shard.dcp == 1) | divides(shard.dcp * model.kv_heads, shard.tp)
        found["dcp times its key-value heads must divide tp"] = copies
    return found


def possible(model: Model, shard: Shard) -> Mask:
    return reduce(operator.and_, rules(model, shard).values())


def chips(shard: Shard) -> Array:
    return shard.tp * shard.pp * shard.dp


class Holding(NamedTuple):
    """Bytes on one chip."""

    room: Array
    whole: Array  # in a single stage
    fixed: Array  # in an end stage, however few its layers
    layer: Array  # for the mean layer, with its cache


def _holding(config: Configuration, pool: Pool, shard: Shard, traffic: Traffic) -> Holding:
    model, one_stage = config.model, shard._replace(pp=1.0, pipelined=None)
    need = memory.needs(config, pool._replace(shard=one_stage), traffic)
    cache = need.prefix + need.request * memory.rank_requests(traffic, shard)
    room = memory.allowance(pool) - memory.reserve(model, pool, shard)
    kept: Array = 1.0
    if config.offload is not None:
        kept = 1 - config.offload.share
        if config.offload.auto is not None:
            kept = kept * (1 - config.offload.auto)

    whole = kept * need.weights + cache
    ends = kept if shard.spatial is None else kept * (1 - shard.spatial)
    divisible = xp.maximum(whole - ends * need.tables, 1.0)
    return Holding(room, whole, fixed=ends * need.end_table, layer=divisible / model.layers)


def _stages_needed(model: Model, held: Holding) -> Array:
    """The fewest stages that hold the weights and the cache; infinite if one layer is too much."""
    layers_a_stage = xp.floor((held.room - held.fixed) / held.layer)
    stages = xp.maximum(whole_up(model.layers / xp.maximum(layers_a_stage, 1.0)), 2.0)
    return xp.where(held.whole <= held.room, 1.0, xp.where(layers_a_stage >= 1, stages, xp.inf))


def _enough_stages(config: Configuration, pool: Pool, traffic: Traffic) -> Array:
    """The pool's pp, raised where its fullest stage holds heavier layers than the mean."""
    layers, traffic = config.model.layers, traffic._replace(request_rate=None)

    def shorten(_: Array, pp: Array) -> Array:
        held = memory.memory(config, pool._replace(shard=pool.shard._replace(pp=pp)), traffic)
        more = whole_up(layers / xp.maximum(whole_up(layers / pp) - 1, 1.0))
        return xp.where((held.cache > held.budget) & (pp > 1), more, pp)

    return repeat(CORRECTIONS, shorten, pool.shard.pp)


def resolve(config: Configuration, pool: Pool, traffic: Traffic) -> Pool:
    """The pool with numbers in place of `auto`."""
    if pool.shard.auto_pp is None:
        return pool
    # A layout is whole numbers, and has no gradient.
    frozen_config, frozen, traffic = stop_gradient((config, pool, traffic))
    shard = frozen.shard
    no_pipeline = frozen.limits.refused.get("pp", 0.0) > 0

    def holding(tp: Array) -> Holding:
        return _holding(frozen_config, frozen, shard._replace(tp=tp), traffic)

    def stages_at(tp: Array) -> Array:
        return _stages_needed(frozen_config.model, holding(tp))

    def widen(doubling: Array, tp_and_stages: tuple[Array, Array]) -> tuple[Array, Array]:
        tp, stages = tp_and_stages
        wider = xp.round(2 ** (doubling + 1))
        before_stages = (wider <= frozen.chip.domain_chips) | no_pipeline
        wanted = xp.where(before_stages, stages > 1, xp.isinf(stages))
        widened = frozen._replace(shard=shard._replace(tp=wider))
        refused = limits.refused(frozen_config, widened, limits.TP_FEATURES)
        allowed = limits.heads_allow(frozen_config.model, widened.shard) & xp.logical_not(refused)
        step = wanted & allowed & (shard.auto_tp > 0)  # type: ignore[operator]
        return xp.where(step, wider, tp), xp.where(step, stages_at(wider), stages)

    given = holding(shard.tp)
    tp, stages = shard.tp, _stages_needed(frozen_config.model, given)
    if shard.auto_tp is not None:
        # The loop's state keeps its shape, so it starts with that of all that it will depend on.
        limiting = jax.tree.leaves(frozen.limits._replace(obtainable=0.0))
        start = xp.broadcast_arrays(tp, stages, frozen.chip.domain_chips, shard.auto_tp, *limiting)
        first: tuple[Array, Array] = start[0], start[1]
        tp, stages = repeat(DOUBLINGS, widen, first)
        if shard.spatial is not None:
            # SRAM chips split a layer any number of ways, so it takes no more than it must.
            fewest = xp.minimum(xp.ceil(1.0001 * given.layer / given.room), MOST_TP)
            spread = (shard.spatial * shard.auto_tp > 0) & (tp > frozen.chip.domain_chips)
            tp, stages = xp.where(spread, fewest, tp), xp.where(spread, stages_at(fewest), stages)
    # Where nothing fits, one layer to a stage is the nearest miss, and `status` says so.
    stages = xp.minimum(stages, frozen_config.model.layers)
    estimated = frozen._replace(shard=shard._replace(tp=tp, pp=stages))
    stages = _enough_stages(frozen_config, estimated, traffic)
    pp = xp.where(pool.shard.auto_pp > 0, stages, shard.pp)
    return pool._replace(shard=shard._replace(tp=tp, pp=pp))
