"""Gradient search, against exhaustive grids and arithmetic. Most tests share one kernel."""

from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import sweep
from benchmarks.gradient_problems import FAMILIES, problem

GRIDS = Path(__file__).parents[2] / "grids"
FIXED = {"model": "Qwen3-32B", "hardware": "h100-sxm", "shard": "tp2"}
BATCH = {"min": 1, "max": 1024}


def search(**arguments):
    return sweep.search(method="gradient", **FIXED | arguments)


@pytest.mark.parametrize("front", [False, True], ids=["optimum", "front"])
@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=() if f == "serving" else pytest.mark.slow) for f in FAMILIES]
)
def test_it_matches_a_fine_grid(family, front):
    for seed in range(1 if front else 3):
        assert problem(family, seed, front=front, points=200_000).score() >= 0.99


def test_the_largest_batch_is_the_one_that_fits():
    best = search(batch=BATCH, maximize="batch")
    assert best.batch.dtype == np.int64
    assert best.batch.values.tolist() == best.max_batch.values.tolist()


def test_the_longest_prompt_fills_the_context():
    model = {"model": "Llama-3.3-70B-Instruct", "shard": "tp8", "output_tokens": 1072}
    best = search(**model, input_tokens={"min": 0, "max": 1e6}, maximize="input_tokens")
    assert 0.995 * 130_000 <= best.input_tokens.item() <= 130_000


def test_a_context_that_is_filled_exactly_is_no_obstacle():
    full = {"model": "Llama-3.3-70B-Instruct", "shard": "tp8", "input_tokens": 131_072 - 256}
    goals = {"minimize": "hardware_memory", "subject_to": "max_batch >= 3"}
    least = search(**full, batch=3, hardware_memory={"min": 1e9, "max": 1e12}, **goals)
    assert 0 <= least.memory_margin.item() < 1e-3


def test_an_answer_repeats_and_reproduces_through_evaluate(tmp_path):
    asked = {
        "batch": BATCH,
        "hardware": ["h100-sxm", "b200"],
        "hardware_memory_bandwidth": {"min": "0.2x", "max": "4x"},
        "minimize": "hardware_memory_bandwidth",
        "subject_to": ["speed >= 60", "throughput >= 1500"],
        "per": "hardware",
    }
    best = search(**asked, out=tmp_path / "best.nc")
    xr.testing.assert_equal(best, search(**asked))
    assert sorted(best.hardware.values) == ["b200", "h100-sxm"]
    again = sweep.evaluate(tmp_path / "best.nc")
    for name in best.data_vars:
        np.testing.assert_allclose(again[name], best[name], rtol=1e-5)
    assert (again.speed >= 60).all()
    assert (again.speed < 60.6).all()
    assert (again.throughput >= 1500).all()


def test_limits_on_settings_hold_exactly():
    best = search(
        batch=BATCH,
        shard=["tp2", "tp4"],
        hardware_price={"min": 1, "max": 9},
        minimize="cost",
        subject_to=["batch < 20", "hardware_price >= 2.5", "shard != tp2"],
    )
    assert [best[n].item() for n in ("batch", "hardware_price", "shard")] == [19, 2.5, "tp4"]


def test_combinations_tie_but_a_setting_without_effect_does_not():
    best = search(
        batch=BATCH,
        utilization={"min": 0.1, "max": 1},
        reasoning=["on", "off"],
        maximize="speed",
    )
    assert sorted(best.reasoning.values) == ["off", "on"]
    assert best.batch.values.tolist() == [1, 1]


def test_a_multiple_is_cut_off_at_the_range_of_its_field():
    share = {"min": "0.1x", "max": "5x"}
    goals = {"minimize": "engine_memory_utilization", "subject_to": "max_batch >= 200"}
    best = search(engine_memory_utilization=share, **goals)
    assert best.max_batch.item() == 200


def test_an_interval_may_have_no_width():
    assert search(batch={"min": 8, "max": 8}, minimize="cost").batch.item() == 8


def test_another_model_and_chip_reuse_the_compiled_step(caplog):
    search(batch=BATCH, minimize="cost")
    with jax.log_compiles():
        other = {"model": "Llama-3.3-70B-Instruct", "hardware": "h200-sxm", "precision": "fp8"}
        best = search(**other, batch=BATCH, maximize="speed", subject_to="cost <= 2")
    assert "Compiling" not in caplog.text
    assert (
        best.batch
        == sweep.search(
            FIXED | other, batch=range(1, 1025), maximize="speed", subject_to="cost <= 2"
        ).batch
    )


def test_a_formula_is_followed_to_the_optimum_that_calculus_gives():
    # With p dollars a chip-hour, 2p + 18/p is least at p = 3, and p² ≥ 16 moves that to 4.
    asked = {"hardware_price": {"min": 0.5, "max": 20}, "derived": {"square": "hardware_price**2"}}
    bill = "chips * hardware_price + 18 / hardware_price"
    assert search(**asked, minimize=bill).hardware_price.item() == pytest.approx(3, rel=5e-3)
    limited = search(**asked, minimize=bill, subject_to="square >= 16")
    assert 4 <= limited.hardware_price.item() < 4.004


@pytest.mark.slow
def test_under_auto_the_fastest_batch_is_the_first_that_forces_a_wider_layout():
    asked = {"shard": "auto", "input_tokens": 30_000, "maximize": "speed"}
    expected = sweep.search(FIXED, batch=range(1, 1025), **asked)
    assert expected.batch.item() > 1
    assert search(batch=BATCH, **asked).batch.item() == expected.batch.item()


@pytest.mark.slow
def test_a_searched_shape_is_one_that_can_be_built_and_served():
    shape = {name: {"min": "0.5x", "max": "2x"} for name in ("model_ffn_width", "model_kv_heads")}
    served = {"precision": "int4", "shard": "tp4", "batch": 32, "output_tokens": 2000}
    goals = {"minimize": lambda r: r["cost"], "subject_to": "quality >= 0.67"}
    best = search(**shape, **served, **goals)
    # Four chips each need whole groups of 128 weights, and the KV heads must divide 64.
    listed = {"model_ffn_width": range(12800, 51201, 512), "model_kv_heads": [4, 8, 16]}
    expected = sweep.search(FIXED | listed | served, **goals)
    assert [best[name].item() for name in shape] == [expected[name].item() for name in shape]


@pytest.mark.slow
def test_the_shipped_joint_design_sits_on_its_limits():
    design = sweep.search(GRIDS / "model-and-chip.toml", method="gradient").isel(point=0)
    assert design.speed >= 1000
    assert 0.78 <= design.quality < 0.781
    assert design.quality_estimated
    assert 0 <= design.memory_margin < 0.01


def test_a_model_without_a_score_is_left_out_and_named():
    asked = {"batch": BATCH, "benchmark": "aime-2024", "maximize": "quality", "minimize": "cost"}
    with pytest.warns(sweep.SweepWarning, match="leaves out Llama-3.1-8B"):
        front = search(**asked, model=["Qwen3-32B", "Llama-3.1-8B"], output_tokens=2000)
    assert set(front.model.values) == {"Qwen3-32B"}


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"subject_to": "speed >= 5000"}, r"speed >= 5000\. Nearest miss: .*batch=1\b"),
        ({"hardware": "l4"}, "the weights do not fit"),
        ({"shard": "tp3"}, "cannot be split"),
    ],
)
def test_no_answer_says_why(asked, why):
    with pytest.warns(sweep.SweepWarning, match=why):
        front = search(batch=BATCH, minimize="cost", **asked)
    assert front.sizes["point"] == 0
    assert "no_answer" in front.attrs


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"batch": [1, 2]}, "needs an interval"),
        ({"batch": {"min": 1.2, "max": 1.8}}, "batch: no whole number"),
        ({"batch": BATCH, "per": "batch"}, "per: batch is an interval"),
        ({"batch": BATCH, "input_tokens": range(2001)}, "2,001 combinations, over .* 2,000"),
        ({"batch": BATCH, "maximize": "sped"}, "Did you mean 'speed'"),
    ],
)
def test_bad_searches_are_refused(asked, message):
    with pytest.raises(sweep.SweepError, match=message):
        search(**asked)


@pytest.mark.slow
def test_a_search_keeps_within_the_prefill_pools_memory():
    pools = {"batching": "disaggregated", "shard": "tp8", "prefill_shard": "tp1"}
    least = search(**pools, hardware_memory={"min": 1e9, "max": 1e12}, minimize="hardware_memory")
    assert least.status.item() == 0
    smaller = sweep.run(**FIXED | pools, hardware_memory=least.hardware_memory.item() * 0.995)
    assert smaller.status.item() != 0


@pytest.mark.slow
def test_the_shipped_chip_is_fast_enough_and_has_no_memory_to_spare():
    chip = sweep.search(GRIDS / "chip-design.toml", method="gradient").isel(point=0)
    assert chip.speed >= 1000
    assert 0 <= chip.memory_margin < 0.01
