"""The queueing formulas at their extremes, on step times that are simple and quick to compile."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sweep.physics.arrays import on_numpy
from sweep.physics.batching.batch_table import batches_up_to
from sweep.physics.batching.open_continuous import (
    decode_only,
    most_running,
    open_continuous,
    with_prompts,
)
from sweep.physics.batching.open_static import open_static
from sweep.physics.batching.queueing_laws import arrivals, wait_for_place
from sweep.physics.batching.service import Tails
from sweep.physics.numerics import at_least
from sweep.physics.records.configuration import Engine, Pool, Shard, Static, Traffic
from sweep.physics.records.constants import Constants
from sweep.physics.step.decoding import Stride
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

AXES = {
    "batch": [0.5, 1, 2, 64, 1e4],
    "input_tokens": [0.0, 1000, 20000],
    "output_tokens": [0.0, 1, 256],
    "rate": np.geomspace(1e-9, 1e6, 301),
}
SHAPE = [len(values) for values in AXES.values()]
KINDS = ["continuous", "disaggregated", "static-full", "static-timed"]


class Linear(Replica):
    """A step takes 10 ms, and 0.1 ms more for each decoding request or prompt token."""

    def decode(self, requests):
        return TimeBreakdown(weights=0.01, compute=1e-4 * requests)

    def mixed(self, requests, prompts, on_rank):
        return self.decode(requests + prompts * self.prompt_tokens).total

    def prefill(self, prompts, on_rank):
        return self.mixed(0.0, prompts, on_rank)


def linear(point):
    traffic = Traffic(point["batch"], point["input_tokens"], point["output_tokens"], 0.0, 0.0)
    if "cv" in point:
        traffic = traffic._replace(input_cv=point["cv"], output_cv=point["cv"])
    pool = Pool(None, Shard(1.0, 1.0, 1.0, 1.0), Engine(0.9, 8192.0, 0.0, 1.0), Constants())
    known = {"pool": pool, "traffic": traffic, "stride": Stride(), "slowest_stage": 1.0}
    known |= {"prompt_tokens": traffic.input_tokens, "intricate_layers": 0.0}
    return Linear(**dict.fromkeys(Replica._fields) | known)


def results(kind, point):
    worker = linear(point)
    cap = most_running(worker) if kind == "continuous" else at_least(point["batch"], 1.0)
    batches = batches_up_to(cap, worker)
    shared, decode = (worker, point["rate"], batches), worker.decode(batches.counts)
    if kind == "continuous":
        service = open_continuous(*shared, with_prompts(worker, batches, decode), 0.0, Tails())
    elif kind == "disaggregated":
        service = open_continuous(*shared, decode_only(worker, decode), 0.11, Tails())
    else:
        service = open_static(*shared, decode, Static(0.0, float(kind == "static-timed"), 0.5))
    found = service._asdict() | {"token": service.token.total}
    tails = found.pop("ttft_tails")
    del found["short_answers"]  # only a log has any
    return found | {"ttft_p95": tails.p95, "ttft_p99": tails.p99}


def at_extremes(function):
    columns = (column.ravel() for column in np.meshgrid(*AXES.values(), indexing="ij"))
    found = jax.jit(function)(dict(zip(AXES, columns, strict=True)))
    return {name: np.reshape(np.asarray(values), SHAPE) for name, values in found.items()}


@functools.cache
def over_extremes(kind):
    return at_extremes(functools.partial(results, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_finite(kind):
    found = over_extremes(kind)
    assert [name for name, values in found.items() if not np.isfinite(values).all()] == []
    assert ((found["busy"] >= 0) & (found["busy"] <= 1.001)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_finite(kind):
    def total(point):
        return sum(jnp.log(value + 1e-6).sum() for value in results(kind, point).values())

    slopes = at_extremes(jax.grad(total))
    assert [name for name, values in slopes.items() if not np.isfinite(values).all()] == []


@pytest.mark.parametrize("kind", ["continuous", "disaggregated", "static-timed"])
@pytest.mark.parametrize("name", ["ttft", "ttft_p95", "ttft_p99", "token", "busy"])
def test_more_traffic_is_never_quicker(kind, name):
    values = over_extremes(kind)[name]
    share = values / (np.maximum.accumulate(values, axis=-1) + 1e-30)
    worst = np.unravel_index(np.argmin(np.where(values > 1e-6, share, 1)), SHAPE)
    assert share[worst] > 0.9999, worst  # float32's rounding


@pytest.mark.parametrize(
    ("kind", "ttft"), [("continuous", 0.11), ("disaggregated", 0.11), ("static-timed", 0.36)]
)
def test_rare_requests_are_served_alone(kind, ttft):
    found = over_extremes(kind)
    np.testing.assert_allclose(found["ttft"][:, 1, 2, 0], ttft, rtol=1e-3)
    np.testing.assert_allclose(found["token"][:, 1, 2, 0], 0.0101, rtol=1e-3)


@pytest.mark.parametrize(("cap", "rate"), [(1, 0.5), (2, 1.5), (10, 8.0), (200, 185.0)])
def test_a_constant_service_time_gives_erlangs_chance_of_waiting(cap, rate):
    blocked = 1.0
    for places in range(1, cap + 1):
        blocked = rate * blocked / (places + rate * blocked)
    with on_numpy():
        batches = batches_up_to(float(cap), ())
        times = np.ones_like(batches.counts)
        chance = wait_for_place(batches, times, arrivals(rate, cap), 1.0, 0.0).chance
    assert chance == pytest.approx(blocked / (1 - rate / cap * (1 - blocked)), rel=0.03)


@pytest.mark.parametrize("load", [0.2, 0.7, 0.95])
def test_one_place_and_equal_requests_give_the_wait_of_m_d_1(load):
    service_time = 0.11 + 99 * 0.0101
    point = {"batch": 1.0, "input_tokens": 1000.0, "output_tokens": 100.0, "cv": 0.0}
    with on_numpy():
        found = results("continuous", point | {"rate": load / service_time})
    assert found["ttft"] - 0.11 == pytest.approx(service_time * load / (2 * (1 - load)), rel=1e-3)


@pytest.mark.parametrize("share", [0.1, 0.9, 0.99])
def test_without_a_cap_a_shared_server_gives_the_time_of_processor_sharing(share):
    """With a service time of a + b n, the mean is (a + b) / (1 - rate b), whatever the lengths."""
    point = {"batch": 1e7, "input_tokens": 0.0, "output_tokens": 101.0, "rate": share / 0.01}
    with on_numpy():
        found = results("disaggregated", point)
    assert 100 * found["token"] == pytest.approx(1.01 / (1 - share), rel=1e-3)


def test_the_balance_is_the_root_and_has_its_gradient():
    def others(level):
        batches = batches_up_to(100.0, ())
        return batches.balance(level - 3 * batches.others)

    assert jax.value_and_grad(others)(60.0) == pytest.approx((20, 1 / 3))
    assert (others(-1.0), others(1e4)) == (0, 99)
