"""The prefix cache: how many tokens each tier holds, and the time to fetch from it."""

from typing import NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.numerics import at_least, at_most, per
from sweep.physics.placement.layout import chips
from sweep.physics.placement.memory import cache_bytes, stage_share, state_bytes
from sweep.physics.records.configuration import CacheTiers, Configuration, Pool, Shard, Traffic

DISK_BANDWIDTH = 6e9
"""Bytes a second for each chip. An assumption: one PCIe 4 NVMe drive beside each."""


class Tier(NamedTuple):
    """One level of a replica's prefix cache. What a level evicts moves down to the next."""

    tokens: Array
    fetch_time: Array  # seconds for each token brought to the chips


def _token_bytes(config: Configuration, shard: Shard, length: Array) -> Array:
    """The mean over a conversation of `length`, since windows and recurrent state do not grow."""
    length = at_least(length, 1.0)
    whole = cache_bytes(config.model, config.kv_bytes, shard, length)
    return at_least((whole + state_bytes(config.model, shard)) / length, 1e-3)


def tiers(config: Configuration, pool: Pool, budget: Array, length: Array) -> list[Tier]:
    """The chips, the host and the disk, for conversations of `length` tokens.

    `budget` is one chip's room for cache. The host and the disk store each entry once, and every
    chip fetches its own part over its own link.
    """
    shard, sizes = pool.shard, config.cache_tiers or CacheTiers(0.0, 0.0)
    on_chip = _token_bytes(config, shard, length) * stage_share(config.model, shard)
    stored = _token_bytes(config, Shard(1.0, 1.0, 1.0, 1.0), length)
    link = at_least(pool.chip.host_bandwidth, 1.0) * pool.constants.network_efficiency
    from_host = per(on_chip, link)
    from_disk = at_least(per(stored, DISK_BANDWIDTH * chips(shard)), from_host)
    # A chip without a host link has no use for the further tiers.
    linked = at_most(pool.chip.host_bandwidth, 1.0)
    return [
        Tier(at_least(budget, 0.0) * shard.dp / on_chip, 0.0),
        Tier(linked * sizes.host / stored, linked * from_host),
        Tier(linked * sizes.disk / stored, linked * from_disk),
    ]


def cached_share(traffic: Traffic) -> Array:
    cached = at_least(traffic.cached_tokens, traffic.shared_tokens)
    return at_most(cached / at_least(traffic.input_tokens, 1e-9), 1.0)


def with_prefix_hits(config: Configuration, budget: Array) -> Traffic:
    """The traffic, with all that the prefix cache spares it in `cached_tokens`."""
    traffic = config.traffic
    if traffic.prefix_hit is None:
        return traffic
    found = traffic.prefix_hit * traffic.input_tokens
    return traffic._replace(cached_tokens=at_least(traffic.cached_tokens, found))
