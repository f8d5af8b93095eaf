"""More load never shortens a request, and a faster chip never lengthens one."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.compute.points import read_rows, row_configuration
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import predict

DEPLOYMENTS = [
    ("Llama-3.1-8B-Instruct", "h100-sxm", "tp1"),
    ("Llama-3.1-8B-Instruct", "l40s", "tp2"),
    ("Llama-3.3-70B-Instruct", "b200", "tp2"),
    ("Llama-3.3-70B-Instruct", "h100-sxm", "tp2-pp4"),
    ("Llama-3.3-70B-Instruct", "tpu-v6e", "tp8"),
    ("Llama-3.3-70B-Instruct", "cerebras-wse3", "pp8"),
    ("Qwen3-30B-A3B", "mi300x", "tp1"),
    ("Qwen3-235B-A22B", "h200-sxm", "tp2-dp4-ep8"),
    ("Qwen3.5-27B", "h200-sxm", "tp1"),
    ("gpt-oss-120b", "b200", "tp2"),
    ("DeepSeek-R1", "b200", "dp16-ep16"),
    ("DeepSeek-V3.2", "mi355x", "tp8-pp2"),
]
CHOICES = {
    "precision": ["native", "fp8", "int4"],
    "engine": ["auto", "sglang", "ideal"],
    "engine_prefill_chunk": [512, 2048, 8192, 32768],
    "batching": ["continuous"] * 4 + ["disaggregated", "static-full", "static-timed"],
    "batching_interval": [0.05, 0.5, 5],
    "decoding": ["plain", "plain", "eagle3", "draft", "diffusion", "mtp"],
    "strategy": ["single"] * 4 + ["best-of-n", "refine", "parallel-distill-refine"],
    "offload": [0, 0, 0, 0.3],
    "burst": [0, 0, 0.3],
    "input_cv": [None, 0, 0.5, 2],
    "output_cv": [None, 0, 0.5, 2],
    "arrival_cv": [1, 1, 0, 0.5, 3],
    "prefix_hit": [0, 0, 0.5, 1],
}
LOG_RANGES = {"batch": (1, 8192), "input_tokens": (1, 30000), "output_tokens": (1, 4000)}
LOADS = np.r_[np.geomspace(1e-4, 0.3, 12), 1 - np.geomspace(0.65, 1e-4, 36)][:, None]
RATES = {
    "bandwidth": ["memory_bandwidth"],
    "links": ["link_bandwidth", "network_bandwidth", "host_bandwidth"],
    "arithmetic": ["flops_bf16", "flops_fp8", "flops_int8", "flops_fp4"],
}
ROUNDING = 1e-6
LLAMA = {"model": "Llama-3.3-70B-Instruct", "hardware": "b200", "shard": "tp2", "precision": "fp8"}


@functools.cache
def drawn(count=500):
    generator = np.random.default_rng(0)
    rows = [DEPLOYMENTS[index] for index in generator.integers(len(DEPLOYMENTS), size=count)]
    table = pd.DataFrame(rows, columns=["model", "hardware", "shard"])
    for name, values in CHOICES.items():
        table[name] = generator.choice(np.array(values, object), count)
    for name, ends in LOG_RANGES.items():
        table[name] = np.exp(generator.uniform(*np.log(ends), count)).round()
    return table


def configurations(**settings):
    return row_configuration(read_rows(drawn(), None, settings)[0])


def results(config, **traffic):
    with on_numpy():
        return predict(config._replace(traffic=config.traffic._replace(**traffic)))


@functools.cache
def open_loop():
    """The configurations, and the rate that each can just serve."""
    config = configurations(request_rate=1)
    return config, 1 / results(config)["load"]


def assert_never_falls(values, status, spared=False):
    """Along the first dimension, wherever both neighbours run."""
    runs = np.broadcast_to(status == 0, values.shape)
    compared = runs[1:] & runs[:-1] & np.logical_not(spared)
    assert compared.mean() > 0.25
    assert np.isfinite(values).all()
    fall = np.where(compared, 1 - values[1:] / values[:-1], 0).max(axis=0)
    worst = drawn().assign(fall=fall).query(f"fall > {ROUNDING}").sort_values("fall")
    assert worst.empty, f"{len(worst)} curves fall:\n{worst.tail(12).to_string()}"


@functools.cache
def rising_load():
    config, capacity = open_loop()
    return results(config, request_rate=LOADS * capacity)


@pytest.mark.parametrize("name", ["latency", "tpot", "ttft", "ttft_p95", "ttft_p99"])
def test_more_arrivals_are_never_quicker(name):
    waits_to_fill = (drawn().batching == "static-full").to_numpy()
    assert_never_falls(rising_load()[name], rising_load()["status"], spared=waits_to_fill)


def test_more_arrivals_shorten_only_the_wait_for_a_static_batch_to_fill():
    rates = np.linspace(0.2, 8, 30)
    found = sweep.run(**LLAMA, batch=64, batching="static-full", request_rate=rates)
    assert found.latency[1] < found.latency[0]
    assert (np.diff(found.latency - 63 / (2 * rates)) > -1e-4).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_speed_falls_all_the_way_to_capacity(compiled):
    rates = np.linspace(1, 60, 2000)
    if compiled:
        found = jax.jit(sweep.function(**LLAMA, batch=512))(request_rate=rates)
    else:
        found = sweep.run(**LLAMA, batch=512, request_rate=rates)
    runs = np.asarray(found["status"]) == 0
    assert runs[0] and not runs[-1]
    assert (np.diff(np.asarray(found["speed"])[runs]) < 0).all()


def test_a_larger_full_batch_is_never_quicker():
    found = results(configurations(), batch=np.geomspace(1, 2048, 45)[:, None])
    assert_never_falls(found["latency"], found["status"])


@pytest.mark.parametrize("load", [None, 0.05, 0.6, 0.95])
@pytest.mark.parametrize("kind", RATES)
def test_a_faster_chip_is_never_slower(kind, load):
    config, traffic = configurations(), {}
    if load is not None:
        config, capacity = open_loop()
        traffic = {"request_rate": load * capacity}
    factors = np.array([30, 4, 1.5, 1.1, 1.02, 1])[:, None]

    def faster(pool):
        changes = {field: getattr(pool.chip, field) * factors for field in RATES[kind]}
        return pool._replace(chip=pool.chip._replace(**changes))

    prefill = config.disaggregated._replace(pool=faster(config.disaggregated.pool))
    found = results(config._replace(pool=faster(config.pool), disaggregated=prefill), **traffic)
    assert_never_falls(found["latency"], found["status"])


def bursty_log():
    """Conversations with heavy-tailed lengths, in bursts, at a rate that drifts."""
    generator = np.random.default_rng(0)
    gaps = generator.gamma(0.2, 2.0, 2000) * (1.5 + np.sin(np.arange(2000) / 100))
    return {
        "arrival": np.cumsum(gaps),
        "session": generator.integers(150, size=2000),
        "input_tokens": generator.lognormal(7.5, 0.9, 2000).round(),
        "output_tokens": generator.lognormal(4.5, 1.0, 2000).round() + 1,
    }


@pytest.mark.parametrize(
    "axis", ["request_rate", "hardware_memory_bandwidth", "hardware_flops_bf16"]
)
def test_the_same_holds_under_a_workload(axis):
    slower = [f"{factor}x" for factor in np.geomspace(4, 0.5, 12)]
    grid = {
        "workload": [bursty_log(), "chat", "code"],
        "model": ["Llama-3.1-8B-Instruct", "Qwen3-30B-A3B"],
        "hardware": "h200-sxm",
        "batch": [2, 16, 256],
        "batching": ["continuous", "disaggregated"],
        "host_cache": [0, 1e11],
        "request_rate": [0.1, 1, 3, 10],
    }
    grid[axis] = np.geomspace(0.01, 60, 120) if axis == "request_rate" else slower
    latency = sweep.run(**grid).latency
    change = latency.diff(axis) / latency
    assert change.notnull().mean() > 0.4
    assert change.min() > -1e-5
