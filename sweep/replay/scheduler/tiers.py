"""A rank's prefix cache, with its replica's host and disk behind it.

A tier takes what the one before it evicts. So the tiers up to any one of them hold what a single
cache of their joint size would, and each is kept as such a cache.
"""

from sweep.replay.scheduler import lru
from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.state import FleetState, PrefixCaches, Record

FURTHER_TIERS = 2
EVERYTHING = 2**31 - 1


@compiled
def _tier_cache(fleet: FleetState, rank: int, tier: int) -> int:
    return len(fleet.ranks) + fleet.ranks[rank].replica * FURTHER_TIERS + tier


@compiled
def _yield_to_running(fleet: FleetState, rules: Record, caches: PrefixCaches, rank: int) -> None:
    lru.evict(caches, rank, (rules.room - fleet.ranks[rank].memory) / rules.idle_bytes)


@compiled
def on_chips(
    fleet: FleetState, rules: Record, caches: PrefixCaches, number: int
) -> tuple[int, float]:
    """The tokens of a prompt that its rank holds, and the bytes that it would share there."""
    if len(caches.offsets) == 0:
        return 0, 0.0
    rank = fleet.requests[number].rank
    _yield_to_running(fleet, rules, caches, rank)
    held, pinned = lru.find(caches, rank, number)
    return held, pinned * rules.shared_bytes


@compiled
def fetch(
    fleet: FleetState, rules: Record, caches: PrefixCaches, number: int, held: int, now: float
) -> int:
    """Pin a prompt, and add what further tiers have to the `held` tokens, which it returns.

    A fetch delays only its own request, and those that queue for the same link.
    """
    if len(caches.offsets) == 0:
        return held
    request = fleet.requests[number]
    rank = fleet.ranks[request.rank]
    lru.pin(caches, request.rank, number)
    seconds = 0.0
    for tier in range(FURTHER_TIERS):
        if rules.tier_tokens[tier] > 0:
            found, _ = lru.find(caches, _tier_cache(fleet, request.rank, tier), number)
            seconds += max(found - held, 0) * rules.fetch_time[tier]
            held = max(held, found)
    if seconds > 0:
        rank.link_free = max(rank.link_free, now) + seconds
        if request.generated == 0:
            request.delay += rank.link_free - now
    return held


@compiled
def store(
    fleet: FleetState, rules: Record, caches: PrefixCaches, number: int, computed: int
) -> None:
    """Leave a request's first `computed` tokens in every tier, as it stops running."""
    if len(caches.offsets) == 0:
        return
    rank = fleet.requests[number].rank
    _yield_to_running(fleet, rules, caches, rank)
    fleet.ranks[rank].memory += lru.release(caches, rank, number, computed) * rules.shared_bytes
    for tier in range(FURTHER_TIERS):
        if rules.tier_tokens[tier] > 0:
            cache = _tier_cache(fleet, rank, tier)
            lru.pin(caches, cache, number)
            lru.release(caches, cache, number, computed)
            lru.evict(caches, cache, rules.tier_tokens[tier])
