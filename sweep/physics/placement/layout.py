"""Which layouts suit a model, and the one that `auto` stands for."""

import operator
from functools import reduce
from typing import Any, NamedTuple

from sweep.physics.arrays import Array, Mask, xp
from sweep.physics.numerics import at_least, divides, for_each, materialize, stop_gradient, whole_up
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
    """Bytes on one chip, whatever the batch."""

    room: Array
    base: Array  # the weights and any shared prefix, in a single stage
    request: Array  # each request's cache, in a single stage
    tables: Array  # the part of `base` that stages cannot share out
    fixed: Array  # in an end stage, however few its layers

    def layer(self, model: Model, requests: Array) -> Array:
        """The mean layer, with its cache."""
        return xp.maximum(self.base + self.request * requests - self.tables, 1.0) / model.layers

    def most_requests(self, model: Model) -> tuple[Array, Array]:
        """In a single stage; and with any number of stages, down to one layer each."""
        in_one = (self.room - self.base) / self.request
        spread = (self.room - self.fixed) * model.layers + self.tables
        return in_one, xp.maximum(in_one, (spread - self.base) / self.request)

    def stages(self, model: Model, requests: Array) -> Array:
        """The fewest that would hold equal layers. Where none would, one layer to a stage."""
        layers_a_stage = xp.floor((self.room - self.fixed) / self.layer(model, requests))
        stages = xp.maximum(whole_up(model.layers / xp.maximum(layers_a_stage, 1.0)), 2.0)
        stages = xp.where(self.base + self.request * requests <= self.room, 1.0, stages)
        return xp.minimum(stages, model.layers)


def _holding(config: Configuration, pool: Pool, tp: Array, traffic: Traffic) -> Holding:
    shard = pool.shard._replace(tp=tp, pp=1.0, pipelined=None)
    need = memory.needs(config, pool._replace(shard=shard), traffic)
    kept: Array = 1.0  # of the tables
    if config.offload is not None:
        share = config.offload.share
        if config.offload.auto is not None:
            share = share + config.offload.auto
        can_move = memory.movable(config.offload, need, shard)
        kept, cache = 1 - share * (can_move.weights >= need.weights), 1 - share * can_move.cache
        need = need._replace(
            weights=need.weights - share * can_move.weights,
            request=need.request * cache,
            prefix=need.prefix * cache,
        )
    ends = kept if shard.spatial is None else kept * (1 - shard.spatial)
    return Holding(
        room=memory.allowance(pool) - memory.reserve(config.model, pool, shard),
        base=need.weights + need.prefix,
        request=at_least(need.request, 1.0),
        tables=ends * need.tables,
        fixed=ends * need.end_table,
    )


def _thresholds(config: Configuration, pool: Pool, traffic: Traffic) -> list[Array]:
    """For tp = 2, 4, 8 and so on: the requests on a rank beyond which `auto` goes that wide.

    It widens within the chips' fast domain until one stage is enough, and beyond the domain only
    if not even one layer fits. None of this depends on the batch, so a sweep does it seldom.
    """

    def at_width(doublings: Array) -> tuple[Mask, Array, Array]:
        tp = xp.round(2**doublings)
        widened = pool._replace(shard=pool.shard._replace(tp=tp))
        refused = limits.refused(config, widened, limits.TP_FEATURES)
        allowed = limits.heads_allow(config.model, widened.shard) & xp.logical_not(refused)
        return allowed, *_holding(config, pool, tp, traffic).most_requests(config.model)

    widths: Any = materialize(for_each(DOUBLINGS + 1, at_width))
    allowed, in_one, in_any = widths
    no_pipeline = pool.limits.refused.get("pp", 0.0) > 0
    widest = pool.chip.domain_chips
    if pool.engine.one_stage_busy is not None:
        # Such an engine splits by layers unless it is told otherwise.
        widest = xp.where(pool.engine.one_stage_busy > 0, 1.0, widest)
    thresholds: list[Array] = []
    narrower = in_one[0], in_any[0]
    for doublings in range(1, DOUBLINGS + 1):
        before_stages = (2**doublings <= widest) | no_pipeline
        usable = allowed[doublings]
        thresholds.append(xp.where(usable, xp.where(before_stages, *narrower), xp.inf))
        narrower = (
            xp.where(usable, xp.maximum(narrower[0], in_one[doublings]), narrower[0]),
            xp.where(usable, xp.maximum(narrower[1], in_any[doublings]), narrower[1]),
        )
    return materialize(thresholds)


def _wide_enough(config: Configuration, pool: Pool, traffic: Traffic) -> Array:
    requests = memory.rank_requests(traffic, pool.shard)
    tp: Array = 1.0
    for doublings, threshold in enumerate(_thresholds(config, pool, traffic), 1):
        tp = xp.where(requests > threshold, 2.0**doublings, tp)
    if pool.shard.spatial is not None:
        # SRAM chips split a layer any number of ways, so it takes no more than it must.
        alone = _holding(config, pool, 1.0, traffic)
        fewest = xp.ceil(1.0001 * alone.layer(config.model, requests) / alone.room)
        spread = (pool.shard.spatial > 0) & (tp > pool.chip.domain_chips)
        tp = xp.where(spread, xp.clip(fewest, 1.0, MOST_TP), tp)
    return tp


def _enough_stages(config: Configuration, pool: Pool, traffic: Traffic) -> Array:
    """The pool's pp, raised where its fullest stage holds heavier layers than the mean."""
    layers, traffic = config.model.layers, traffic._replace(request_rate=None)

    pp = pool.shard.pp
    for _ in range(CORRECTIONS):
        held = memory.memory(config, pool._replace(shard=pool.shard._replace(pp=pp)), traffic)
        more = whole_up(layers / xp.maximum(whole_up(layers / pp) - 1, 1.0))
        pp = materialize(xp.where((held.cache > held.budget) & (pp > 1), more, pp))
    return pp


def resolve(config: Configuration, pool: Pool, traffic: Traffic) -> Pool:
    """The pool with numbers in place of `auto`."""
    if pool.shard.auto_pp is None:
        return pool
    # A layout is whole numbers, and has no gradient.
    frozen_config, frozen, traffic = stop_gradient((config, pool, traffic))
    shard = frozen.shard
    tp = shard.tp
    if shard.auto_tp is not None:
        tp = materialize(
            xp.where(shard.auto_tp > 0, _wide_enough(frozen_config, frozen, traffic), tp)
        )
    requests = memory.rank_requests(traffic, shard)
    held = _holding(frozen_config, frozen, tp, traffic)
    stages = materialize(held.stages(frozen_config.model, requests))
    estimated = frozen._replace(shard=shard._replace(tp=tp, pp=stages))
    stages = _enough_stages(frozen_config, estimated, traffic)
    pp = xp.where(pool.shard.auto_pp > 0, stages, shard.pp)
    return pool._replace(shard=shard._replace(tp=tp, pp=pp))
