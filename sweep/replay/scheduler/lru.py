"""Prefix caches that evict what was used longest ago, each prompt from its end to its start.

A running request pins its entries. The others are idle, and form a ring in order of use.
"""

import numpy as np

from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.state import ENTRY, NONE, PrefixCaches, Record


def empty_caches(count: int, offsets: np.ndarray, spans: np.ndarray, copies: int) -> PrefixCaches:
    """`count` caches, of which a request uses at most `copies`."""
    segments = int(spans["segment"].max(initial=-1)) + 1
    entries = np.zeros(count + min(len(spans) * copies, segments * count), ENTRY)
    entries["older"][:count] = entries["newer"][:count] = np.arange(count)
    first_copy = np.full(segments, NONE, np.int32)
    return PrefixCaches(offsets, spans, entries, np.array([count]), first_copy, np.zeros(count))


@compiled
def _entry_of(caches: PrefixCaches, cache: int, segment: int) -> int:
    """An empty entry is made on first use."""
    found = caches.first_copy[segment]
    while found != NONE and caches.entries[found].cache != cache:
        found = caches.entries[found].copy
    if found == NONE:
        found = caches.entries_used[0]
        caches.entries_used[0] += 1
        caches.entries[found].cache, caches.entries[found].copy = cache, caches.first_copy[segment]
        caches.first_copy[segment] = found
    return found


@compiled
def _unlink(caches: PrefixCaches, entry: Record) -> None:
    caches.entries[entry.older].newer = entry.newer
    caches.entries[entry.newer].older = entry.older
    caches.idle_tokens[entry.cache] -= entry.tokens


@compiled
def _link_as_newest(caches: PrefixCaches, index: int) -> None:
    entry = caches.entries[index]
    anchor = caches.entries[entry.cache]
    entry.older, entry.newer = anchor.older, entry.cache
    caches.entries[anchor.older].newer = index
    anchor.older = index
    caches.idle_tokens[entry.cache] += entry.tokens


@compiled
def evict(caches: PrefixCaches, cache: int, most_tokens: float) -> None:
    """Evict until no more than `most_tokens` are idle."""
    excess = caches.idle_tokens[cache] - np.floor(max(most_tokens, 0.0))
    while excess > 0:
        oldest = caches.entries[caches.entries[cache].newer]
        lost = min(oldest.tokens, int(excess))
        oldest.tokens -= lost
        caches.idle_tokens[cache] -= lost
        excess -= lost
        if oldest.tokens == 0:
            _unlink(caches, oldest)


@compiled
def find(caches: PrefixCaches, cache: int, request: int) -> tuple[int, int]:
    """The leading tokens of a prompt that are held, and its tokens that running requests pin."""
    held = pinned = 0
    for place in range(caches.offsets[request], caches.offsets[request + 1]):
        span = caches.spans[place]
        entry = caches.entries[_entry_of(caches, cache, span.segment)]
        usable = min(entry.tokens, span.reusable)
        held += usable if held == span.start else 0
        pinned += usable if entry.users else 0
    return held, pinned


@compiled
def pin(caches: PrefixCaches, cache: int, request: int) -> None:
    for place in range(caches.offsets[request], caches.offsets[request + 1]):
        span = caches.spans[place]
        entry = caches.entries[_entry_of(caches, cache, span.segment)]
        if entry.users:
            entry.shared += min(entry.tokens, span.reusable)
        elif entry.tokens:
            _unlink(caches, entry)
        entry.users += 1
        entry.tokens = span.stored


@compiled
def release(caches: PrefixCaches, cache: int, request: int, computed: int) -> float:
    """Unpin a request's entries, keeping its first `computed` tokens. Returns what was shared."""
    unshared = 0.0
    for place in range(caches.offsets[request + 1] - 1, caches.offsets[request] - 1, -1):
        span = caches.spans[place]
        index = _entry_of(caches, cache, span.segment)
        entry = caches.entries[index]
        entry.users -= 1
        if entry.users:
            own = entry.shared / entry.users
            entry.shared -= own
            unshared += own
            continue
        entry.tokens = min(entry.tokens, max(computed - span.start, 0))
        if entry.tokens:
            _link_as_newest(caches, index)
    return unshared
