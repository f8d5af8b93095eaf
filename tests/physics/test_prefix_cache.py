"""What the cache holds: running requests, a log's prefixes, and an agent's idle conversations."""

from collections import OrderedDict

import jax
import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.compute import job
from sweep.physics.records.flags import STATUSES

LLAMA = {
    "model": "Llama-3.1-8B-Instruct",
    "hardware": "h100-sxm",
    "shard": "tp1",
    "engine": "ideal",
}
TOKEN_BYTES = 131_072
WEIGHT_BYTES = 2 * 8_030_261_248


def holding(tokens):
    """Settings that leave the chip a cache of so many tokens."""
    return LLAMA | {
        "hardware_memory": WEIGHT_BYTES + np.array(tokens) * TOKEN_BYTES,
        "engine_memory_utilization": 1,
    }


def conversations(count=64, turns=20):
    """They take turns, with prompts of 4,000 tokens, so 64 of them need a cache of 2^18."""
    requests = np.arange(count * turns)
    return {
        "arrival": requests * 2.0,
        "session": requests % count,
        "input_tokens": np.full(len(requests), 4000),
        "output_tokens": np.full(len(requests), 96),
    }


def test_a_prefix_hit_is_that_share_of_the_input_cached():
    share = sweep.run(**LLAMA, batch=8, input_tokens=4000, prefix_hit=0.75)
    tokens = sweep.run(**LLAMA, batch=8, input_tokens=4000, cached_tokens=3000)
    assert share.cache_hit == tokens.cache_hit == 0.75
    assert share.ttft == tokens.ttft < sweep.run(**LLAMA, batch=8, input_tokens=4000).ttft / 3


def test_with_arrivals_memory_limits_the_batch():
    """A running request holds its prompt and half of its answer, so 30,000 tokens are 20 places."""
    traffic = holding(30_000) | {"input_tokens": 1000, "output_tokens": 1000}
    found = sweep.run(**traffic, batch=[19, 20, 4096], request_rate=3)
    assert (found.status == 0).all()
    assert found.ttft[0] > found.ttft[1] == pytest.approx(found.ttft[2].item(), rel=1e-4)
    assert STATUSES[sweep.run(**traffic, batch=20).status.item()] == "cache_does_not_fit"


def test_with_arrivals_one_request_must_still_fit():
    found = sweep.run(**holding([1200, 1300]), batch=64, request_rate=0.1)
    assert [STATUSES[code] for code in found.status.values] == ["cache_does_not_fit", "ok"]


def test_the_hit_rate_follows_from_the_size_of_the_cache():
    found = sweep.run(**holding([2**16, 2**19]), workload=conversations())
    np.testing.assert_allclose(found.cache_hit, [0, 19 / 20], atol=1e-4)
    given = sweep.run(**holding([2**16, 2**19]), workload=conversations(), prefix_hit=0.5)
    assert (given.cache_hit == 0.5).all()


def test_more_users_than_the_logs_need_a_larger_cache():
    found = sweep.run(**holding(2**19), workload=conversations(), batch=64, workload_scale=[1, 8])
    np.testing.assert_allclose(found.cache_hit, [19 / 20, 0], atol=1e-4)
    np.testing.assert_allclose(found.throughput, [96 / 2, 8 * 96 / 2], rtol=1e-5)


@pytest.mark.parametrize(("tier", "bandwidth"), [("host_cache", 50e9), ("disk_cache", 6e9)])
def test_a_further_tier_finds_the_prefix_and_takes_time_to_send_it(tier, bandwidth):
    link = {"workload": conversations(), "hardware_host_bandwidth": 50e9}
    near = sweep.run(**holding(2**20), **link)
    far = sweep.run(**holding(2**16), **link, **{tier: 2**20 * TOKEN_BYTES})
    assert far.cache_hit == near.cache_hit
    sent = 19 / 20 * 4000 * TOKEN_BYTES
    assert far.ttft - near.ttft == pytest.approx(sent / bandwidth, rel=1e-3)


def lru_hit_rate(idle, room, returns=20_000):
    """So many conversations, each as likely as any other to return next."""
    cache, hits = OrderedDict(), 0
    for conversation in np.random.default_rng(0).integers(idle, size=returns):
        hits += cache.pop(conversation, False)
        cache[conversation] = True
        if len(cache) > room:
            cache.popitem(last=False)
    return hits / returns


@pytest.mark.parametrize("tool_time", [100, 800, 3200])
def test_an_idle_conversation_keeps_its_cache_as_often_as_an_lru_would(tool_time):
    """The second of two steps has a prompt of 4,010 tokens, all of them seen before."""
    agent = holding(40 * 4015) | {"input_tokens": 4000, "output_tokens": 10, "batch": 8}
    agent |= {"request_rate": 0.1, "lengths": "fixed"}
    task = sweep.run(**agent, task_steps=2, task_tool_time=tool_time)
    hit = lru_hit_rate(idle=round(0.1 * tool_time), room=40)
    assert task.cache_hit.item() == pytest.approx(hit * 4010 / 8010, abs=0.005)
    second = sweep.run(**agent | {"input_tokens": 4010}, prefix_hit=hit)
    working = task.task_time.astype(float) - 2 * tool_time
    assert working == pytest.approx((task.latency + second.latency).item(), rel=0.02)


def test_tool_time_costs_a_full_batch_its_hits_until_the_host_holds_them():
    agent = LLAMA | {"batch": 16, "input_tokens": 16000, "output_tokens": 100}
    cost = sweep.run(**agent, task_tool_time=[0, 0.1, 10, 1000], host_cache=[0, 1e15]).task_cost
    without, with_host = cost.transpose("host_cache", ...).values
    assert without[0] == pytest.approx(without[1], rel=1e-5)
    assert 1.5 * without[1] < without[2] < without[3]
    assert with_host[3] < without[3] / 2


@pytest.mark.slow
def test_a_workload_gives_the_same_results_compiled_and_in_blocks(monkeypatch):
    grid = holding(2**17) | {"workload": ["chat", conversations(), "none"], "batch": 32}
    grid |= {"request_rate": [0.2, 0.7, 2.0, 6.0], "host_cache": 1e10}
    whole = sweep.run(**grid)
    monkeypatch.setattr(job, "NUMPY_POINTS", 0)
    monkeypatch.setattr(job, "BLOCK_POINTS", 4)
    xr.testing.assert_allclose(sweep.run(**grid), whole, rtol=1e-3, atol=1e-6)


@pytest.mark.slow
def test_the_tails_under_a_log_have_the_gradient_of_their_differences():
    function = sweep.function(**LLAMA, workload=conversations(), batch=32)

    @jax.jit
    def tail(rate):
        return function(request_rate=rate)["ttft_p99"]

    difference = float(tail(9.05) - tail(8.95)) / 0.1
    assert float(jax.jit(jax.grad(tail))(9.0)) == pytest.approx(difference, rel=0.05)
