"""The scheduler against a simple one and against arithmetic, on step times that are linear."""

import numpy as np
import pytest

from sweep.replay.simulation import Fleet, Tolerance, simulate
from tests.replay import simple_simulator as simple
from tests.replay.linear_worker import linear_worker, plain_requests


def bursty(count, rate, seed):
    random = np.random.default_rng(seed)
    arrival = np.round(np.cumsum(random.gamma(0.4, 1 / (0.4 * rate), count)), 2) * np.pi / 3
    inputs = np.clip(random.lognormal(6, 1, count), 1, 4000)
    return plain_requests(arrival, inputs, np.clip(random.lognormal(3.5, 1.2, count), 1, 600))


def alone(prompt):
    return simple.BASE + simple.PER_PROMPT_TOKEN * prompt + simple.PER_PAIR * prompt**2 / 2


@pytest.mark.parametrize(
    ("fleet", "worker"),
    [
        ({}, {}),
        ({}, {"chunk": 256}),
        ({}, {"cap": 3}),
        ({}, {"room": 5000.5, "chunk": 512}),
        ({}, {"room": 6000.5, "prefills_first": True}),
        ({"replicas": 3}, {"room": 4700.5, "cap": 8}),
        ({"replicas": 5, "routing": "round-robin"}, {"chunk": 300}),
        ({"replicas": 2}, {"ranks": 3, "cap": 1, "chunk": 700}),
    ],
    ids=str,
)
def test_every_request_takes_what_a_simple_simulator_says(fleet, worker):
    worker = {"cap": 256, "chunk": 8192, "room": 1e9} | worker
    requests = bursty(500, 9 * fleet.get("replicas", 1), seed=len(str(worker)))
    rows = zip(
        requests.arrival, requests.input_tokens.tolist(), requests.output_tokens, strict=True
    )
    ttft, latency, preemptions = simple.serve(rows, **fleet, **worker)

    found = simulate(Fleet(linear_worker(**worker), **fleet), requests)

    np.testing.assert_allclose(found.ttft, ttft, rtol=1e-6)
    np.testing.assert_allclose(found.latency, latency, rtol=1e-6)
    assert found.preemptions == preemptions
    assert (preemptions > 0) == (worker["room"] < 1e9)


@pytest.mark.parametrize("load", [0.3, 0.6, 0.8])
def test_one_place_and_equal_requests_make_an_m_d_1_queue(load):
    service = alone(1000)
    gaps = np.random.default_rng(0).exponential(service / load, 400_000)
    found = simulate(Fleet(linear_worker(cap=1)), plain_requests(np.cumsum(gaps), 1000, 1))
    wait = found.ttft - service
    assert wait.mean() == pytest.approx(load * service / (2 * (1 - load)), rel=0.03)
    assert np.mean(wait < 1e-9) == pytest.approx(1 - load, abs=0.005)


def test_speculation_divides_the_steps_by_the_tokens_kept():
    requests = plain_requests([0.0], 100, 301)
    plain, fast = (simulate(Fleet(linear_worker(kept=k)), requests) for k in (1, 2.5))
    streaming = [(one.latency - one.ttft)[0] for one in (plain, fast)]
    assert streaming[1] == pytest.approx(streaming[0] / 2.5, rel=1e-4)


def test_the_chunks_of_a_long_prompt_overlap_in_a_pipeline():
    worker = linear_worker(chunk=1000, stages=4, stage_share=0.25)
    worker.by_tokens["prompt_attention"] = 0
    found = simulate(Fleet(worker), plain_requests([0.0], 10_000, 1))
    one_pass = simple.BASE + simple.PER_PROMPT_TOKEN * 1000
    assert found.ttft[0] == pytest.approx(one_pass * (1 + 9 / 4))


def test_a_prompt_waits_for_those_of_other_ranks_but_not_for_ever():
    def ttft(arrivals):
        worker = linear_worker(ranks=4, lineup_ranks=2, lineup_steps=10)
        return simulate(Fleet(worker), plain_requests(arrivals, 8, 1000)).ttft

    step = simple.BASE + simple.PER_REQUEST
    assert ttft([0.0, 1.0])[0] == pytest.approx(alone(8))
    assert 11 * step < ttft([0.0, 1.0])[1] < 12.2 * step
    assert ttft([0.0, 1.0, 1.0])[1] < 2.2 * step


def test_a_prefill_pool_has_a_queue_of_its_own_and_spares_the_decoding():
    prefiller = linear_worker(cap=1)
    prefiller.by_tokens["delay"] = 0.5
    requests = plain_requests([0.0, 0.0, 0.0], 2000, [1, 1, 101])

    def served(workers):
        pools = {"prefill_worker": prefiller, "prefill_replicas": workers}
        return simulate(Fleet(linear_worker(), **pools), requests)

    np.testing.assert_allclose(served(1).ttft, 0.5 + alone(2000) * np.array([1, 2, 3]))
    np.testing.assert_allclose(served(3).ttft, 0.5 + alone(2000))
    step = simple.BASE + simple.PER_REQUEST + simple.PER_CONTEXT_TOKEN * 2050.5
    assert (served(1).latency - served(1).ttft)[2] == pytest.approx(100 * step)


def test_a_run_is_given_up_only_once_it_is_sure_to_miss():
    requests, worker = bursty(5000, 9, seed=1), linear_worker()
    p90 = np.percentile(simulate(Fleet(worker), requests).ttft, 90)

    def finishes(seconds):
        tolerances = {"ttft": Tolerance(seconds, 0.1)}
        return simulate(Fleet(worker, tolerances=tolerances), requests) is not None

    assert finishes(p90)
    assert not finishes(0.95 * p90)
