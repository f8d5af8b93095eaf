"""Each way of making inference faster, against arithmetic, papers and published speeds."""

import numpy as np
import pytest

import sweep
from sweep.physics.records.flags import BOTTLENECKS, STATUSES
from sweep.physics.step.decoding import accepted_length

LLAMA = {"model": "Llama-3.1-8B-Instruct", "hardware": "h100-sxm", "shard": "tp1"}


def results(table, **settings):
    return sweep.evaluate(table, **settings).to_dataframe()


def test_a_wafer_holds_20b_parameters_at_16_bits_and_40b_at_8():
    billions = np.array([19, 22, 37, 44])
    table = {"precision": ["bf16", "bf16", "fp8", "fp8"], "model_scale": billions / 70.55}
    found = results(table, model="Llama-3.1-70B", hardware="cerebras-wse3", shard="auto")
    assert list(found.chips) == [1, 2, 1, 2]
    assert (found.uncertainty > 0.5).all()


def test_a_layer_too_large_for_one_chip_is_spread_over_several():
    found = results({"model": ["Kimi-K2-Instruct"]}, hardware="groq-lpu").iloc[0]
    assert found.status == 0
    assert found.tp * 230e6 > 1026e9 / 61


@pytest.fixture(scope="module")
def sram_speeds(shared):
    from tools.sram_speeds import compare

    return compare(shared / "hardware" / "sram_speeds.csv")


def test_sram_speeds_without_speculation_are_within_a_quarter(sram_speeds):
    rows = sram_speeds[(sram_speeds.speculation == "no") & (sram_speeds.model != "Llama-2-7b-hf")]
    assert len(rows) == 6
    np.testing.assert_allclose(rows.predicted, rows.published, rtol=0.25)


def test_the_other_sram_speeds_are_within_a_factor_of_two(sram_speeds):
    rows = sram_speeds[sram_speeds.speculation != "no"]
    assert len(rows) == 30
    assert (rows.predicted / rows.published).between(0.5, 2).all(), rows


def test_for_one_user_a_stage_adds_only_its_hop():
    four_lanes = {"hardware": "rtx-4090", "hardware_link_bandwidth": "8 GB/s"}
    one, two = results({"shard": ["pp1", "pp2"]}, model=LLAMA["model"], **four_lanes).tpot
    assert 0 < two - one < 30e-6


def test_stages_add_throughput_only_once_the_batch_fills_them():
    table = {"shard": ["pp1", "pp4", "pp1", "pp4"], "batch": [1, 1, 64, 256]}
    alone, piped, full, filled = results(
        table, model=LLAMA["model"], hardware="h100-sxm"
    ).throughput
    assert piped == pytest.approx(alone, rel=0.02)
    assert 2.5 < filled / full <= 4


def test_the_slowest_stage_sets_the_pace():
    # 32 layers in 16 to 31 stages always leave a stage of two.
    table = {"shard": ["pp16", "pp31"], "batch": [16, 31]}
    even, uneven = results(
        table, model=LLAMA["model"], hardware="h100-sxm", input_tokens=0
    ).throughput
    assert uneven == pytest.approx(even, rel=0.05)


def test_offload_runs_a_model_that_is_too_large():
    table = {"offload": [0, "auto", 1]}
    found = results(table, model="Llama-3.1-70B", hardware="h100-sxm", shard="tp1", engine="ideal")
    assert list(found.status) == [STATUSES.index("weights_do_not_fit"), 0, 0]
    assert set(found.bottleneck[1:]) == {BOTTLENECKS.index("host_link")}
    assert 0 <= found.memory_margin[1] < 0.001
    streamed = 2 * (70_553_706_496 - 1_050_673_152)
    assert found.tpot[2] == pytest.approx(streamed / 64e9 + streamed / 3.35e12, rel=0.01)


def test_a_static_batch_is_prefilled_together_and_never_stalls():
    table = {"batching": ["continuous", "static-full", "static-timed"]}
    found = results(table, **LLAMA, batch=32, input_tokens=2048, batching_interval=0.2)
    assert found.tpot[1] < found.tpot[0]
    assert found.ttft[1] > 32 * 2048 * 2 * 7e9 / 989e12
    assert found.ttft[2] - found.ttft[1] == pytest.approx(0.1, rel=1e-3)


def test_disaggregation_counts_both_pools():
    table = {"prefill_hardware": ["h100-sxm", "b200"]}
    found = results(table, **LLAMA, batch=64, batching="disaggregated", engine="ideal")
    prompt_seconds = 1024 * (2 * 6.98e9 + 32 * 4 * 4096 * 512) / np.array([989e12, 2250e12])
    prefill_chips = found.throughput / 256 * prompt_seconds
    np.testing.assert_allclose(found.chips, 1 + prefill_chips, rtol=0.01)
    dollars_an_hour = 3.95 + prefill_chips * [3.95, 6.97]
    np.testing.assert_allclose(found.cost, dollars_an_hour / found.throughput / 36e-4, rtol=0.01)


def test_deepseek_in_production():
    """14.8k tokens/s a node at 20-22 a user, on 18 nodes, at a mean context of 4,989 tokens."""
    found = results(
        {"batch": np.arange(1, 61) * 300},
        model="DeepSeek-R1",
        hardware="h800",
        shard="dp144-ep144",
        prefill_shard="dp32-ep32",
        batching="disaggregated",
        engine="sglang",
        input_tokens=4400,
        output_tokens=1178,
    )
    a_node = found.throughput[found.speed >= 20].max() / 18
    print(f"{a_node:,.0f} tokens/s a node")
    assert a_node == pytest.approx(14_800, rel=0.35)


@pytest.mark.parametrize(
    ("acceptance", "proposed", "speedup"),
    [(0.6, 2, 1.96), (0.7, 3, 2.53), (0.8, 2, 2.44), (0.8, 5, 3.69), (0.9, 2, 2.71),
     (0.9, 10, 6.86), (1.0, 4, 5.0), (0.0, 4, 1.0)],
)  # fmt: skip
def test_table_1_of_leviathan_and_its_limits(acceptance, proposed, speedup):
    assert accepted_length(acceptance, proposed) == pytest.approx(speedup, abs=0.005)


def gain(decoding, batches, **settings):
    table = {"decoding": np.repeat(["plain", decoding], len(batches)), "batch": batches * 2}
    plain, faster = results(table, **settings).speed.to_numpy().reshape(2, -1)
    return faster / plain


def test_eagle3_fades_with_batch_as_its_paper_measured():
    """arXiv 2503.01840, on one H100 under SGLang."""
    measured = {2: 1.81, 4: 1.82, 8: 1.62, 16: 1.48, 32: 1.32, 64: 1.38}
    found = gain("eagle3", list(measured), **LLAMA, engine="sglang", input_tokens=256)
    print(found)
    np.testing.assert_allclose(found, list(measured.values()), rtol=0.25)
    assert found[-1] < 0.9 * found[0]


def test_a_draft_takes_its_own_memory_and_time():
    table = {"decoding": ["plain", "draft", "mtp"], "decoding_draft": "Llama-3.2-1B-Instruct"}
    found = results(table, **LLAMA, decoding_acceptance=0, decoding_tokens=4, engine="ideal")
    draft_bytes = 2 * 1_235_814_400
    assert found.weight_memory[1] - found.weight_memory[0] == pytest.approx(draft_bytes, rel=1e-4)
    assert found.tpot[1] - found.tpot[0] == pytest.approx(4 * draft_bytes / 3.35e12, rel=0.03)
    assert STATUSES[found.status[2]] == "not_supported"  # Llama has no MTP layer


def test_verification_touches_more_experts():
    wasted = {"decoding_acceptance": 0, "engine": "ideal", "hardware": "b200", "shard": "tp1"}
    dense, sparse = (
        gain("eagle3", [1], model=m, **wasted)[0] for m in ("Qwen3-32B", "Qwen3-30B-A3B")
    )
    assert sparse < 0.5 < 0.9 < dense


def test_diffusion_gains_as_fast_dllm_v2_does():
    """Up to 2.5 times at batch 1, and about 1.8 times at a large batch on an H100."""
    found = gain("diffusion", [1, 64], **LLAMA | {"model": "Qwen2.5-7B-Instruct"}, input_tokens=256)
    np.testing.assert_allclose(found, [2.5, 1.8], rtol=0.3)
    assert found[1] < found[0]


def test_caching_shortens_prefill_and_sharing_also_frees_memory():
    table = {"cached_tokens": [0, 7000, 0], "shared_tokens": [0, 0, 7000]}
    alone = results(table, **LLAMA, input_tokens=8000)
    assert alone.ttft[1] == alone.ttft[2] < alone.ttft[0] / 3
    assert alone.tpot[1] == alone.tpot[0]
    found = results(table, **LLAMA, input_tokens=8000, batch=10)
    tokens = [10 * 8256, 10 * 8256, 7000 + 10 * 1256]
    np.testing.assert_allclose(found.kv_memory, np.multiply(tokens, 131_072), rtol=1e-6)


def test_the_cache_overtakes_the_weights():
    # 15 GB of weights are read a step, and 131 kB for each token of context.
    found = results({"input_tokens": [100_000, 125_000]}, **LLAMA, engine="ideal")
    assert [BOTTLENECKS[code] for code in found.bottleneck] == ["weights", "cache"]


def test_sparse_attention_pays_only_at_long_context():
    """DeepSeek's own curves: about 8.5 times cheaper at 128K, and no cheaper on short prompts."""
    result = sweep.run("grids/long-context.toml", variables="cost")
    cheapest = result.cost.min(["shard", "batch"])
    ratio = cheapest.sel(model="DeepSeek-V3.1") / cheapest.sel(model="DeepSeek-V3.2")
    print(ratio.to_pandas())
    assert (ratio.sel(input_tokens=1024) <= 1).all()
    assert 6 <= ratio.sel(input_tokens=131072).max() <= 11
