"""Each example's answer, against a sweep or the conditions for an optimum."""

import runpy
from pathlib import Path

import pytest

import sweep

EXAMPLES = Path(__file__).parents[1] / "examples"
FIXED = {"model": "Qwen3-32B", "hardware": "h100-sxm"}


def run(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_the_optax_loop_finds_the_bottom_of_a_fine_grid():
    found = run("optax_loop.py")
    grid = sweep.run(
        **FIXED,
        shard="tp2",
        batch=32,
        hardware_price="estimated",
        hardware_memory_bandwidth={"min": 1e11, "max": 1e14, "count": 200, "log": True},
        hardware_flops_bf16={"min": 1e13, "max": 1e17, "count": 200, "log": True},
        variables="cost",
    )
    cost = grid.cost.interp(found["best"])
    assert float(cost) == pytest.approx(float(grid.cost.min()), rel=2e-3)


def test_slsqp_comes_back_to_the_memory_limit():
    found = run("scipy_slsqp.py")
    assert found["solution"].success
    # Throughput grows with the batch and the bandwidth, so both limits bind at the optimum.
    results = found["model"](batch=found["batch"], hardware_memory_bandwidth=found["bandwidth"])
    assert results["throughput"] == pytest.approx(3000, rel=1e-3)
    assert results["memory_margin"] == pytest.approx(0, abs=1e-3)


def test_optuna_nears_the_best_of_a_sweep():
    pytest.importorskip("optuna", minversion="5")
    found = run("optuna_study.py")["study"].best_value
    grid = sweep.run(**FIXED, shard=["tp2", "tp4"], batch=range(1, 1025), variables="speed,cost")
    best = float(grid.cost.where(grid.speed >= 50).min())
    assert best * 0.9999 <= found <= best * 1.1


def test_pymoo_traces_the_front_of_a_fine_grid():
    pytest.importorskip("pymoo")
    found = run("pymoo_population.py")
    grid = sweep.run(
        **FIXED,
        shard="tp2",
        hardware_price="estimated",
        batch=range(1, 257),
        hardware_memory_bandwidth={"min": 1e12, "max": 3e13, "count": 200, "log": True},
        variables="speed,cost",
    )
    for least_speed in (30, 60, 120):
        best = float(grid.cost.where(grid.speed >= least_speed).min())
        assert best * 0.99 <= found["cost"][found["speed"] >= least_speed].min() <= best * 1.1
