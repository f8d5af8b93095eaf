"""Hit rates against a direct LRU cache, and what hits and sharing do to times and memory."""

from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest

from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog
from sweep.catalog.workloads.sources import find_workload
from sweep.replay.prefixes import prefixes_of
from sweep.replay.simulation import Fleet, simulate
from tests.replay.linear_worker import linear_worker, plain_requests

BLOCK = 16


def direct_lru(prompts, capacity):
    """The leading blocks of each prompt that a cache of `capacity` blocks holds."""
    cache, hits = OrderedDict(), []
    for prompt in prompts:
        hits.append(
            next((at for at, block in enumerate(prompt) if block not in cache), len(prompt))
        )
        for block in reversed(prompt):
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) > capacity:
            cache.popitem(last=False)
    return np.array(hits)


def branching_prompts(count, seed=0):
    """Each extends a part of an earlier one, so that the prefixes form a tree."""
    random, prompts, made = np.random.default_rng(seed), [[0]], 1
    for _ in range(count - 1):
        parent = prompts[-min(random.geometric(0.03), len(prompts))]
        kept = parent[
            : random.choice([1, len(parent), len(parent), random.integers(len(parent)) + 1])
        ]
        new = random.integers(1, 6)
        prompts.append(kept[:35] + list(range(made, made + new)))
        made += new
    return prompts


def hashed_requests(prompts, gap=100.0, outputs=1):
    offsets = np.cumsum([0, *map(len, prompts)])
    plain = plain_requests(gap * np.arange(len(prompts)), np.diff(offsets) * BLOCK, outputs)
    blocks = PromptBlocks(np.concatenate(prompts).astype(np.int32), offsets, BLOCK)
    log = RequestLog(plain.arrival, plain.input_tokens, plain.output_tokens, blocks=blocks)
    return replace(plain, prefixes=prefixes_of(log))


@pytest.mark.parametrize("capacity", [50, 200, 1000, 10**6])
def test_each_hit_equals_a_direct_lru(capacity):
    prompts = branching_prompts(1500)
    # One byte more, for the token of output.
    worker = linear_worker(room=capacity * BLOCK + 1.5)
    found = simulate(Fleet(worker), hashed_requests(prompts))
    expected = direct_lru(prompts, capacity)
    assert expected.sum() > 1500
    np.testing.assert_array_equal(found.cached_tokens // BLOCK, expected)


def test_hits_on_the_mooncake_log_equal_a_direct_lru(shared):
    log = find_workload(shared / "traces/mooncake_conversation.jsonl", shared).log
    prompts = [one.tolist() for one in np.split(log.blocks.ids, log.blocks.offsets[1:-1])]
    alone = plain_requests(
        1e3 * np.arange(len(log)), log.input_tokens, 1, prefixes=prefixes_of(log)
    )
    for capacity in (2000, 20_000):
        found = simulate(Fleet(linear_worker(room=capacity * 512)), alone)
        expected = np.minimum(direct_lru(prompts, capacity) * 512, log.input_tokens - 1)
        assert found.cached_tokens.sum() == pytest.approx(expected.sum(), rel=1e-3)


def test_blocks_that_are_hashed_without_their_prefix_give_no_false_hit():
    prompts = [[1, 2], [1, 3], [4, 2], [5, 3], [6, 7], [6, 7]]
    found = simulate(Fleet(linear_worker()), hashed_requests(prompts))
    assert found.cached_tokens.tolist() == [0, BLOCK, 0, 0, 0, 2 * BLOCK - 1]


def test_tiers_hit_as_one_cache_of_their_joint_size_and_charge_for_each_fetch():
    prompts = branching_prompts(1500, seed=1)
    sizes, room = np.array([60, 300, 900]), 60 * BLOCK + 1.5

    def served(fetch_time):
        worker = linear_worker(room=room, tier_tokens=sizes[1:] * BLOCK, fetch_time=fetch_time)
        return simulate(Fleet(worker), hashed_requests(prompts))

    free, charged = served((0, 0)), served((1e-4, 1e-3))
    chips, host, disk = (direct_lru(prompts, size) * BLOCK for size in sizes)
    np.testing.assert_array_equal(charged.cached_tokens // BLOCK * BLOCK, disk)
    fetching = 1e-4 * (host - chips) + 1e-3 * (disk - host)
    np.testing.assert_allclose(charged.ttft - free.ttft, fetching, atol=1.1e-3)
    assert fetching.max() > 0.1


def conversations(count, turns):
    """Turn after turn of each in a random order, each 200 tokens longer than the last."""
    random = np.random.default_rng(0)
    session = np.concatenate([random.permutation(count) for _ in range(turns)]).astype(np.int32)
    inputs = 200 * (1 + np.arange(len(session)) // count)
    plain = plain_requests(0.05 * np.arange(len(session)), inputs, 50)
    log = RequestLog(plain.arrival, plain.input_tokens, plain.output_tokens, session=session)
    return replace(plain, prefixes=prefixes_of(log))


def test_prefix_routing_finds_every_earlier_turn_and_round_robin_does_not():
    requests = conversations(count=200, turns=5)
    reusable = 200 * sum(200 * turn + 50 for turn in range(1, 5))

    def hits(routing):
        return simulate(Fleet(linear_worker(), 8, routing), requests).cached_tokens.sum()

    assert hits("prefix") == reusable
    assert hits("round-robin") < 0.5 * reusable


def test_a_common_preamble_does_not_send_every_request_to_one_replica():
    requests = hashed_requests([[0, 1, own] for own in range(2, 402)], gap=0.0)
    spread, one = (simulate(Fleet(linear_worker(cap=1), n, "prefix"), requests) for n in (4, 1))
    assert spread.ttft.max() == pytest.approx(one.ttft.max() / 4, rel=0.02)


def test_running_requests_store_a_common_prefix_once():
    prompts = [[*range(100), 100 + own] for own in range(20)]
    room = (100 + 20) * BLOCK + 20 * 30 + 0.5
    requests = hashed_requests(prompts, gap=0.0, outputs=30)
    found = simulate(Fleet(linear_worker(room=room)), requests)
    assert found.preemptions == 0
    assert np.ptp(found.latency) == 0  # all twenty ran side by side
    assert simulate(Fleet(linear_worker(room=room - 100)), requests).preemptions > 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_request_ends_when_caches_and_preemption_meet(ranks):
    requests = hashed_requests(branching_prompts(3000, seed=2), gap=0.02, outputs=150)
    worker = linear_worker(ranks, chunk=64, room=2500, tier_tokens=(9000, 0), lineup_ranks=ranks)
    found = simulate(Fleet(worker, 2, "prefix"), requests)
    assert found.preemptions > 100
    assert (found.ttft > 0).all()
    assert (found.latency - found.ttft > 149 * 0.01).all()
    assert (found.cached_tokens < requests.input_tokens).all()
