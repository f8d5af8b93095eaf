"""The queueing formulas at their extremes, on step times that are simple and quick to compile."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sweep.physics.batching import queueing
from sweep.physics.batching.queueing_laws import queue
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
KINDS = {
    "continuous": queueing.open_continuous,
    "disaggregated": lambda worker, rate: queueing.open_disaggregated(worker, rate, 0.11),
    "static-full": lambda worker, rate: queueing.open_static(worker, rate, Static(1.0, 0.0, 0.5)),
    "static-timed": lambda worker, rate: queueing.open_static(worker, rate, Static(0.0, 1.0, 0.5)),
}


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
    pool = Pool(None, Shard(1.0, 1.0, 1.0, 1.0), Engine(0.9, 8192.0, 0.0, 1.0), Constants())
    known = {"pool": pool, "traffic": traffic, "stride": Stride(), "slowest_stage": 1.0}
    known |= {"prompt_tokens": traffic.input_tokens, "intricate_layers": 0.0}
    return Linear(**dict.fromkeys(Replica._fields) | known)


def results(kind, point):
    service = KINDS[kind](linear(point), point["rate"])
    return service._asdict() | {"token": service.token.total}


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
@pytest.mark.parametrize("name", ["ttft", "ttft_p95", "token", "busy"])
def test_more_traffic_is_never_quicker(kind, name):
    values = over_extremes(kind)[name]
    share = values / (np.maximum.accumulate(values, axis=-1) + 1e-30)
    worst = np.unravel_index(np.argmin(np.where(values > 1e-6, share, 1)), SHAPE)
    # A timed batch's size is a difference of two approximations, and may dip a little.
    assert share[worst] > (0.998 if (kind, name) == ("static-timed", "token") else 0.999), worst


@pytest.mark.parametrize(
    ("kind", "ttft"), [("continuous", 0.11), ("disaggregated", 0.11), ("static-timed", 0.36)]
)
def test_rare_requests_are_served_alone(kind, ttft):
    found = over_extremes(kind)
    np.testing.assert_allclose(found["ttft"][:, 1, 2, 0], ttft, rtol=1e-3)
    np.testing.assert_allclose(found["token"][:, 1, 2, 0], 0.0101, rtol=1e-3)


@pytest.mark.parametrize(("cap", "rate"), [(1, 0.5), (2, 1.5), (10, 8.0), (200, 185.0)])
def test_a_constant_stay_gives_erlangs_chance_of_waiting(cap, rate):
    blocked = 1.0
    for places in range(1, cap + 1):
        blocked = rate * blocked / (places + rate * blocked)
    chance = queue(jnp.float32(rate), float(cap), [1.0] * 3, 0.0).wait.chance
    assert chance == pytest.approx(blocked / (1 - rate / cap * (1 - blocked)), rel=0.03)
