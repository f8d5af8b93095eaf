"""Laws that hold for every configuration."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sweep
from sweep.compute import job

MODELS = ["Llama-3.1-8B", "Qwen3-30B-A3B", "DeepSeek-V3.2", "gpt-oss-120b", "Qwen3.5-27B"]
CHIPS = ["h100-sxm", "b200", "mi355x", "l40s", "tpu-v6e", "a100-sxm-80gb"]

configurations = st.lists(
    st.fixed_dictionaries(
        {
            "model": st.sampled_from(MODELS),
            "hardware": st.sampled_from(CHIPS),
            "precision": st.sampled_from(["native", "bf16", "fp8", "int4", "nvfp4"]),
            "kv_precision": st.sampled_from(["bf16", "fp8"]),
            "shard": st.sampled_from(["tp1", "tp4", "tp8-pp2", "dp8-ep8", "tp2-dp2", "pp4"]),
            "batch": st.floats(0.5, 512),
            "input_tokens": st.floats(0, 16384),
            "output_tokens": st.floats(1, 4096),
        }
    ),
    min_size=30,
    max_size=30,
)


def evaluated(rows, **changes):
    """With room for everything, and with one model that keeps the kernel the same every time."""
    table = pd.DataFrame([*rows, rows[0] | {"model": "DeepSeek-V3.2", "shard": "tp8"}])
    result = sweep.evaluate(table, hardware_memory="100x", **changes)
    return result.isel(point=result.status.values == 0)


@settings(max_examples=15)
@given(configurations, st.sampled_from(["memory", "link", "network"]), st.floats(1, 10))
def test_more_bandwidth_is_never_slower(rows, kind, factor):
    usual = evaluated(rows)
    faster = evaluated(rows, **{f"hardware_{kind}_bandwidth": f"{factor}x"})
    assert (faster.tpot <= usual.tpot * 1.0001).all()
    assert (faster.latency <= usual.latency * 1.0001).all()


@settings(max_examples=15)
@given(configurations)
def test_nothing_beats_the_ideal_engine(rows):
    real = evaluated(rows)
    ideal = sweep.evaluate(real, engine="ideal")  # it also runs what real engines refuse
    for name in ("tpot", "ttft", "latency", "cost"):
        assert (ideal[name] <= real[name]).all(), name


@settings(max_examples=15)
@given(configurations)
def test_littles_law_and_the_price_of_a_token(rows):
    result = evaluated(rows, hardware_price=2.0, utilization=0.5)
    in_flight = result.throughput / result.output_tokens * result.latency
    np.testing.assert_allclose(in_flight, result.batch, rtol=1e-4)
    whole = result.ttft + (result.output_tokens - 1) * result.tpot
    np.testing.assert_allclose(result.latency, whole, rtol=1e-4)
    dollars_a_second = result.tp * result.pp * result.dp * 2.0 / 3600 / 0.5
    np.testing.assert_allclose(result.cost, 1e6 * dollars_a_second / result.throughput, rtol=1e-4)
    np.testing.assert_allclose(result.energy * result.throughput, result.power, rtol=1e-4)


def test_ideal_decoding_reads_each_weight_once():
    row = {"model": ["Llama-3.1-8B"], "hardware": "h100-sxm", "shard": "tp1", "engine": "ideal"}
    result = sweep.evaluate(row, input_tokens=1000, output_tokens=0)
    read = 2 * (8_030_261_248 - 525_336_576) + 1000 * 131_072
    assert result.tpot.item() == pytest.approx(read / 3.35e12, rel=1e-3)


def test_ideal_prefill_is_bound_by_arithmetic():
    row = {"model": ["Llama-3.1-8B"], "hardware": "h100-pcie", "shard": "tp1", "engine": "ideal"}
    result = sweep.evaluate(row, input_tokens=8000)
    matrices = 2 * (8_030_261_248 - 2 * 525_336_576) * 8000
    attention = 32 * 4 * 4096 * 8000**2 / 2
    assert result.ttft.item() == pytest.approx((matrices + attention) / 756.5e12, rel=0.01)


@pytest.mark.parametrize(("batch", "touched"), [(1, 2), (3, 4.625), (32, 7.999)])
def test_a_step_reads_only_the_experts_that_its_tokens_pick(batch, touched):
    row = {"model": ["Mixtral-8x7B-v0.1"], "hardware": "h200-sxm", "shard": "tp1", "batch": batch}
    result = sweep.evaluate(row, engine="ideal", input_tokens=0, output_tokens=2)
    expert = 32 * 3 * 4096 * 14336
    read = 2 * (46_702_792_704 - 131_072_000 - (8 - touched) * expert)
    assert result.tpot.item() == pytest.approx(read / 4.8e12, rel=0.005)


def test_a_format_that_the_chip_lacks_is_weight_only():
    table = {"precision": ["bf16", "fp8", "int8"], "hardware": "a100-sxm-80gb", "shard": "tp1"}
    wide, lacking, native = sweep.evaluate(
        table, model="Llama-3.1-8B", input_tokens=8000
    ).ttft.values
    assert native < wide <= lacking


GRID = {
    "model": ["Qwen3-32B", "DeepSeek-R1", "gpt-oss-20b"],
    "hardware": ["h100-sxm", "b200"],
    "hardware_price": ["0.5x", "1x"],
    "shard": ["tp2", "tp8", "dp8-ep8"],
    "batch": [1, 7, 50, 400, 2000],
    "input_tokens": [100, 9000],
}


@pytest.fixture(scope="module")
def whole():
    return sweep.run(GRID)


@settings(max_examples=3)
@given(points=st.integers(3, 300))
def test_blocks_of_any_size_equal_one_block(whole, points):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "BLOCK_POINTS", points)
        xr.testing.assert_allclose(sweep.run(GRID), whole, rtol=2e-5, atol=1e-6)


def test_the_compiled_kernel_equals_numpy(whole, monkeypatch):
    monkeypatch.setattr(job, "NUMPY_POINTS", 0)
    monkeypatch.setattr(job, "BLOCK_POINTS", 200)
    xr.testing.assert_allclose(sweep.run(GRID), whole, rtol=2e-5, atol=1e-6)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32 - 1))
def test_evaluate_equals_run(whole, seed):
    rng = np.random.default_rng(seed)
    table = {name: rng.choice(np.array(values, object), 60) for name, values in GRID.items()}
    picked = whole.sel(
        {name: xr.DataArray(list(cells), dims="point") for name, cells in table.items()}
    )
    points = sweep.evaluate(table)
    for name in whole.data_vars:
        expected = picked[name].broadcast_like(picked.cost)
        np.testing.assert_allclose(points[name], expected, rtol=2e-5, atol=1e-6, err_msg=name)


def test_a_variable_has_only_the_dimensions_that_it_depends_on(whole):
    assert whole.parameters.dims == ("model",)
    assert whole.chips.dims == ("shard",)
    assert whole.weight_memory.dims == ("model", "shard")
    assert whole.speed.dims == ("model", "hardware", "shard", "batch", "input_tokens")
    assert whole.cost.dims == tuple(GRID)


def test_a_list_of_one_keeps_its_dimension():
    result = sweep.run(model=["Qwen3-8B"], hardware="b200", shard="tp1", decoding=["plain"])
    assert result.speed.dims == ("model", "decoding")
    assert result.hardware.dims == ()
