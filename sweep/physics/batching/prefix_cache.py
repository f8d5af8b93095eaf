"""The prefix cache: what each tier holds, what is found there, and the time to fetch it."""

from collections.abc import Callable
from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import column, row
from sweep.physics.batching.lengths import replica_under
from sweep.physics.numerics import TINY, at_least, at_most, materialize, per
from sweep.physics.placement.layout import chips
from sweep.physics.placement.memory import Memory, cache_bytes, stage_share, state_bytes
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


def _through_tiers(
    levels: list[Tier], found_within: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The tokens of a prompt that are found, and the time to fetch them.

    `found_within` gives the tokens that one cache of a given size would find.
    """
    size: Array = 0.0
    found: Array = 0.0
    fetch_time: Array = 0.0
    for level in levels:
        size = size + level.tokens
        so_far = found_within(size)
        found, fetch_time = so_far, fetch_time + (so_far - found) * level.fetch_time
    return found, fetch_time


def _own_tiers(config: Configuration, traffic: Traffic, budget: Array) -> list[Tier]:
    levels = tiers(config, config.pool, budget, traffic.input_tokens + traffic.output_tokens / 2)
    return levels[:1] if config.cache_tiers is None else levels


def with_prefix_hits(config: Configuration, budget: Array) -> Traffic:
    """The traffic, with all that the prefix cache spares it in `cached_tokens`."""
    traffic, observed = config.traffic, config.traffic.observed
    cached = traffic.cached_tokens
    if traffic.prefix_hit is not None:
        cached = at_least(cached, traffic.prefix_hit * traffic.input_tokens)
    if observed is None or observed.reuse is None:
        return traffic._replace(cached_tokens=cached)

    used, hit_rates, measured_length = observed.reuse
    # Further users, and longer prompts, push a prefix out sooner. Further replicas share them out.
    copies = 1.0 if traffic.request_rate is None else observed.copies(traffic.request_rate)
    pressure = copies / observed.replicas * at_least(traffic.input_tokens, 1.0) / measured_length

    def found_within(tokens: Array) -> Array:
        share = hit_rates.at(observed.workload, between=(tokens / pressure,))
        return used * at_most(share * traffic.input_tokens, tokens)

    found, fetch_time = _through_tiers(_own_tiers(config, traffic, budget), found_within)
    return traffic._replace(
        cached_tokens=materialize(at_least(cached, found)), fetch_time=materialize(fetch_time)
    )


class Idling(NamedTuple):
    """Conversations that leave the batch between two requests."""

    seconds: Array  # the mean pause
    running: Array  # the requests in the batch meanwhile
    lasting_tokens: Array  # of a prompt, which are cached whatever the pause


def after_idling(config: Configuration, traffic: Traffic, held: Memory, idling: Idling) -> Traffic:
    """A conversation's next request, whose `cached_tokens` last only while the cache has room.

    By Little's law, `rate × seconds` conversations are idle. With pauses of exponential length, an
    LRU cache finds the same share of them as it has room for.
    """
    context = at_least(traffic.input_tokens + traffic.output_tokens / 2, 1.0)
    at_risk = at_least(traffic.cached_tokens - idling.lasting_tokens, 0.0)
    levels = _own_tiers(config, traffic, held.budget)

    def room(tokens: Array) -> Array:
        return at_least(tokens / context - idling.running, 0.0) + TINY

    rate = traffic.request_rate
    if rate is None or traffic.always_full is not None:
        full = _full_batch_rate(
            config, traffic, held, at_risk, idling, room(sum(t.tokens for t in levels))
        )
        rate = full if rate is None else xp.where(rate > 0, rate, full)

    def found_within(tokens: Array) -> Array:
        return at_risk * room(tokens) / at_least(rate * idling.seconds, room(tokens))

    found, fetch_time = _through_tiers(levels, found_within)
    return traffic._replace(
        cached_tokens=materialize(traffic.cached_tokens - at_risk + found),
        fetch_time=materialize(fetch_time),
    )


def _full_batch_rate(
    config: Configuration,
    traffic: Traffic,
    held: Memory,
    at_risk: Array,
    idling: Idling,
    room: Array,
) -> Array:
    """Misses slow a full batch, which leaves fewer conversations idle, and so fewer misses."""
    cached = traffic.cached_tokens - column((0.0, 1.0), (config, traffic)) * at_risk
    worker = replica_under(
        config, config.pool, traffic._replace(cached_tokens=cached), held.offload
    )
    prefill = worker.packed()
    batch = at_least(traffic.batch, 1.0)
    if_hit = row(prefill, 0) + worker.steps * worker.decode(batch).total / batch
    miss = row(prefill, 1) - row(prefill, 0)
    hits = at_most(room * (if_hit + miss) / (idling.seconds + room * miss + TINY), 1.0)
    return 1 / (if_hit + (1 - hits) * miss)
