"""What `offload` moves to the host, and the least share that makes room."""

import math
from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, whole_up
from sweep.physics.placement.stages import MOST_LEADING_DENSE
from sweep.physics.records.configuration import Configuration, Offload, Pool
from sweep.physics.records.model import Model


class Movable(NamedTuple):
    """What leaves one chip at `offload = 1`."""

    weights: Array  # bytes
    cache: Array  # a share: a layer that the host computes takes its cache along


def movable(offload: Offload, weights: Array, tables: Array, experts: Array) -> Movable:
    """`tables` and `experts` are the embedding and head, and the routed experts, of `weights`."""
    if offload.host is None:
        return Movable(weights, 0.0)
    layers = xp.where(offload.host.layers > 0, at_least(weights - tables, 0.0), weights)
    return Movable(xp.where(offload.host.experts > 0, experts, layers), offload.host.layers)


def share(offload: Offload, model: Model, excess: Array, most: Array) -> Array:
    """`offload` as a number. `auto` must move `excess` bytes, of the `most` that can move."""
    found = offload.share
    if offload.auto is not None:
        least = xp.clip(excess / at_least(most, 1.0), 0, 1)
        if offload.host is not None:
            # The host computes whole layers, or all the experts of a layer.
            count: Array = xp.where(offload.host.experts > 0, model.expert_layers, model.layers)
            count = at_least(xp.round(count), 1.0)
            least = xp.where(offload.host.computes > 0, whole_up(least * count) / count, least)
        found = xp.where(offload.auto > 0, least, found)
    return found if offload.host is None else xp.where(most > 0, found, 0.0)


class HostLoad(NamedTuple):
    """Bytes in one host's memory."""

    held: Array
    limited: Array  # the part that must fit `hardware_host_memory`


def host_load(config: Configuration, pool: Pool, from_each_chip: Array) -> HostLoad:
    """Whoever names a `host_cache` says that the host has it, so no assumed size refuses that."""
    if config.offload is None and config.cache_tiers is None:
        return HostLoad(0.0, 0.0)
    chips = pool.shard.tp * pool.shard.pp * pool.shard.dp
    on_a_host = at_most(chips, pool.chip.host_chips)
    offloaded = from_each_chip * on_a_host
    cache: Array = 0.0
    if config.cache_tiers is not None:
        cache = config.cache_tiers.host * on_a_host / chips * (pool.chip.host_bandwidth > 0)
    return HostLoad(offloaded + cache, offloaded + cache * (1 - pool.chip.host_assumed))


def _leading_dense(model: Model) -> float:
    leads = model.dense_layers <= MOST_LEADING_DENSE * model.layers
    return float(model.dense_layers) if leads else 0.0


def first_layers(model: Model, kind: str, share: float) -> int:
    """How many layers, from the first, hold that share of the layers or of the experts."""
    skipped = _leading_dense(model) if kind == "experts" and share else 0.0
    return math.ceil(skipped + share * (float(model.layers) - skipped) - 1e-3)


def share_of_first(model: Model, kind: str, count: float) -> float:
    """The inverse of `first_layers`."""
    skipped = _leading_dense(model) if kind == "experts" else 0.0
    return min(max((count - skipped) / (float(model.layers) - skipped), 0.0), 1.0)
