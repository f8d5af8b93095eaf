from collections import OrderedDict

import numpy as np
import pytest

from sweep.catalog.workloads.reading import read_log
from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog
from sweep.catalog.workloads.reuse import hit_rates, reusable_tokens


def direct_lru(log, tokens):
    """One cache of whole blocks, simulated request by request."""
    blocks, cache, hits = log.blocks, OrderedDict(), 0
    for request, length in enumerate(log.input_tokens.tolist()):
        prompt = blocks.ids[blocks.offsets[request] : blocks.offsets[request + 1]].tolist()
        found = next((at for at, block in enumerate(prompt) if block not in cache), len(prompt))
        hits += min(found * blocks.size, length)
        for block in reversed(prompt):
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) * blocks.size > tokens:
            cache.popitem(last=False)
    return hits / log.input_tokens.sum()


def conversations(seed, requests=300):
    """Sessions whose prompts grow by whole blocks of 16, with answers left out of the history."""
    random, lengths = np.random.default_rng(seed), {}
    session = random.integers(0, 25, requests).astype(np.int32)
    counts = [
        lengths.setdefault(one, []).append(random.integers(1, 5)) or sum(lengths[one])
        for one in session
    ]
    ids = np.concatenate(
        [one * 1000 + np.arange(n) for one, n in zip(session, counts, strict=True)]
    )
    blocks = PromptBlocks(ids.astype(np.int32), np.cumsum([0, *counts]), 16)
    inputs = 16 * np.array(counts, np.int32)
    return RequestLog(np.arange(float(requests)), inputs, 0 * inputs, None, session, blocks)


SIZES = np.array([16.0, 160, 1600, 4800, 8000, 1e6])


@pytest.mark.parametrize("seed", range(3))
def test_one_pass_equals_a_direct_lru_with_hashes_and_with_sessions_alone(seed):
    log = conversations(seed)
    expected = [direct_lru(log, size) for size in SIZES]
    assert len(set(expected)) == len(SIZES)
    np.testing.assert_allclose(hit_rates(log, SIZES), expected, rtol=1e-12)
    sessions_only = RequestLog(log.arrival, log.input_tokens, log.output_tokens, None, log.session)
    np.testing.assert_allclose(hit_rates(sessions_only, SIZES), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["mooncake_conversation.jsonl", "weka"])
def test_one_pass_equals_a_direct_lru_on_the_public_logs(shared, name):
    log, sizes = read_log(shared / "traces" / name), 2.0 ** np.array([14, 16, 22, 26])
    expected = [direct_lru(log, size) for size in sizes]
    np.testing.assert_allclose(hit_rates(log, sizes), expected, rtol=1e-12)


def test_a_session_reuses_its_last_prompt_and_answer_unless_it_was_cut():
    columns = {"arrival": range(5), "session": [*"abaaa"], "output_tokens": 10}
    log = read_log(columns | {"input_tokens": [100, 500, 150, 155, 60]})
    assert reusable_tokens(log).tolist() == [0, 0, 110, 155, 0]


def test_cached_tokens_alone_hit_at_every_size():
    columns = {"arrival": [0, 1], "input_tokens": 100, "output_tokens": 1}
    log = read_log(columns | {"cached_tokens": [None, 50]})
    assert hit_rates(log, SIZES).tolist() == [0.25] * len(SIZES)
