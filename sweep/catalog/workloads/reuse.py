"""The hit rate of an LRU prefix cache at every size, in one pass over a log.

An entry's depth is the tokens of the other entries touched since it last was. It is still in
a cache that holds more than that (Mattson et al., 1970). A Fenwick tree over the touches,
which counts each entry at its latest one, gives each depth in logarithmic time.
"""

import numba
import numpy as np

from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog


def hit_rates(log: RequestLog, sizes: np.ndarray) -> np.ndarray:
    """The share of all input tokens found in a cache of each of `sizes` tokens, which ascend."""
    if log.blocks is not None:
        hits = _block_hits(log.blocks, log.input_tokens, sizes)
    elif log.session is not None:
        hits = _session_hits(log, log.session, sizes)
    else:
        # Without sessions or hashes nothing says how long ago a prefix was seen.
        hits = np.full(len(sizes), reusable_tokens(log).sum(dtype=float))
    return hits / max(log.input_tokens.sum(dtype=float), 1.0)


def reusable_tokens(log: RequestLog) -> np.ndarray:
    """Each request's input tokens that a cache without limit would hold, in a log without hashes.

    They are the log's `cached_tokens` if it has them. Otherwise a prompt is taken to begin with
    its session's previous prompt and answer, unless it is shorter than that prompt: then the
    history was cut or rewritten, and nothing is reused.
    """
    if log.cached_tokens is not None:
        return log.cached_tokens
    reusable = np.zeros(len(log), np.int32)
    if log.session is not None:
        order = np.argsort(log.session, kind="stable")
        before, after = order[:-1], order[1:]
        prompt, previous = log.input_tokens[after], log.input_tokens[before]
        continues = (log.session[before] == log.session[after]) & (prompt >= previous)
        reusable[after] = continues * np.minimum(prompt, previous + log.output_tokens[before])
    return reusable


def _block_hits(blocks: PromptBlocks, input_tokens: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    first_hits = _tokens_by_least_size(
        blocks.ids, blocks.offsets, blocks.size, blocks.distinct, input_tokens, sizes
    )
    return np.cumsum(first_hits)[:-1]


def _session_hits(log: RequestLog, session: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A session is one entry as long as its context, and is evicted from the end."""
    depths = _session_depths(session, log.input_tokens + log.output_tokens)
    # A request's hits grow with the size, from its depth up to its depth plus what it can reuse.
    return _excess(sizes, depths) - _excess(sizes, depths + reusable_tokens(log))


def _excess(sizes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each size, the sum of what it has over each level that it reaches."""
    first = np.searchsorted(sizes, levels)
    counts, sums = (np.bincount(first, weights, len(sizes) + 1) for weights in (None, levels))
    return sizes * np.cumsum(counts)[:-1] - np.cumsum(sums)[:-1]


@numba.njit(cache=True)
def _add(tree: np.ndarray, touch: int, amount: int) -> None:
    while touch < len(tree):
        tree[touch] += amount
        touch += touch & -touch


@numba.njit(cache=True)
def _sum_up_to(tree: np.ndarray, touch: int) -> int:
    total = 0
    while touch > 0:
        total += tree[touch]
        touch -= touch & -touch
    return total


@numba.njit(cache=True)
def _tokens_by_least_size(
    ids: np.ndarray,
    offsets: np.ndarray,
    block_size: int,
    distinct: int,
    input_tokens: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """The tokens that each size is the first to hit, and last those that none does."""
    tree, last_touch = np.zeros(len(ids) + 1, np.int32), np.zeros(distinct, np.int64)
    tokens = np.zeros(len(sizes) + 1)
    touch = held = 0
    for request in range(len(input_tokens)):
        prompt = ids[offsets[request] : offsets[request + 1]]
        needed = 0  # a block is of use only with all those before it
        for position, block in enumerate(prompt):
            if not last_touch[block]:
                break
            needed = max(needed, held - _sum_up_to(tree, last_touch[block]) + 1)
            filled = min(block_size, max(input_tokens[request] - position * block_size, 0))
            tokens[np.searchsorted(sizes, needed * block_size)] += filled
        # Last to first, so that a prompt's end is evicted before its start.
        for block in prompt[::-1]:
            if last_touch[block]:
                _add(tree, last_touch[block], -1)
            else:
                held += 1
            touch += 1
            last_touch[block] = touch
            _add(tree, touch, 1)
    return tokens


@numba.njit(cache=True)
def _session_depths(session: np.ndarray, context: np.ndarray) -> np.ndarray:
    """The tokens of the other sessions touched since each request's own; 0 for its first."""
    tree, last_touch = np.zeros(len(session) + 1, np.int64), np.zeros(session.max() + 1, np.int64)
    depths = np.zeros(len(session))
    held = 0
    for request in range(len(session)):
        own = session[request]
        previous = last_touch[own]
        if previous:
            depths[request] = held - _sum_up_to(tree, previous)
            held -= context[previous - 1]
            _add(tree, previous, -context[previous - 1])
        last_touch[own] = request + 1
        held += context[request]
        _add(tree, request + 1, context[request])
    return depths
