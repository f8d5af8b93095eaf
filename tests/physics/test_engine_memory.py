"""Memory as each engine lays it out, and decode context parallelism."""

import numpy as np
import pytest

import sweep
from sweep.physics.placement.stages import layers_by_stage

HYBRID = {"model": "Qwen3.5-27B", "hardware": "h100-sxm", "shard": "tp1"}
STATE = 48 * (48 * 128 * 128 * 4 + 3 * 10240 * 2)  # float32 matrices, and 16-bit convolutions
R1 = {"model": "DeepSeek-R1", "hardware": "b200"}


def bytes_a_token(**settings):
    memory = sweep.run(**settings, input_tokens=[1000, 11000]).kv_memory.values.astype(float)
    return (memory[1] - memory[0]) / 10000


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model": "Qwen3-Next-80B-A3B-Instruct", "shard": "pp8"}, 4096),  # two of 12 layers
        ({"model": "Qwen3-Next-80B-A3B-Instruct", "shard": "pp4"}, 3 * 2048),
        ({"model": "DeepSeek-R1", "shard": "tp8-dcp8"}, 8784),
        ({"model": "DeepSeek-R1", "shard": "tp8-dcp2"}, 70272 / 2),
        ({"model": "Qwen3-235B-A22B", "shard": "tp8-dcp2"}, 94 * 2 * 128 * 2 / 2),  # half a head
    ],
)
def test_cache_on_the_fullest_chip(settings, expected):
    assert bytes_a_token(hardware="b200", **settings) == pytest.approx(expected, rel=1e-4)


def test_the_fullest_stage_may_hold_no_table_and_no_dense_layer():
    assert layers_by_stage(61, 4) == [15, 15, 16, 15]
    found = sweep.run(model="DeepSeek-V3.1", hardware="b200", shard="pp4")
    assert found.weight_memory == pytest.approx(184.1e9, rel=1e-3)


def test_stages_of_a_dense_model_match_a_count_of_their_layers():
    layer, table = 2 * 218_112_000, 2 * 128_256 * 4096
    found = sweep.run(model="Llama-3.1-8B", hardware="b200", shard={"pp": list(range(2, 33))})
    for pp, weights in zip(found.pp.values.tolist(), found.weight_memory.values, strict=True):
        first, *middle, last = (count * layer for count in layers_by_stage(32, pp))
        assert weights == pytest.approx(max(first + table, *middle, last + table), rel=1e-4)


def test_speculation_keeps_a_state_for_each_proposed_token():
    empty = {"input_tokens": 0, "output_tokens": 0}
    found = sweep.run(**HYBRID, **empty, decoding="mtp", decoding_tokens=[0, 1, 3])
    np.testing.assert_allclose(found.kv_memory / STATE, [1, 2, 4], rtol=1e-4)


def test_sglang_reserves_five_states_within_a_pool_of_their_own():
    found = sweep.run(**HYBRID, engine=["vllm", "sglang"], engine_memory_utilization=0.9)
    assert found.max_batch.values.tolist() == pytest.approx([78, 11], abs=1)
    alone = sweep.run(**HYBRID, engine="sglang", engine_state_slots=1)
    assert alone.kv_memory == pytest.approx(STATE + 1280 * 65536, rel=1e-4)


def test_a_tower_takes_memory_where_no_flag_leaves_it_out():
    found = sweep.run(**HYBRID, engine=["vllm", "sglang"])
    np.testing.assert_allclose(found.weight_memory, [53.79e9, 54.71e9], rtol=1e-3)


def test_sglang_keeps_whole_windows_of_gemma_3_on_hopper():
    gemma, layer = {"model": "gemma-3-27b-it", "shard": "tp1"}, 16 * 128 * 2 * 2
    assert bytes_a_token(**gemma, hardware="h200-sxm", engine="sglang") == pytest.approx(62 * layer)
    assert bytes_a_token(**gemma, hardware="b200", engine="sglang") == pytest.approx(10 * layer)
    assert bytes_a_token(**gemma, hardware="h200-sxm", engine="vllm") == pytest.approx(10 * layer)


@pytest.mark.parametrize(
    ("settings", "layout"),
    [
        # 80 GB of weights need five L4s, and tp8 would split the experts' blocks.
        ({"model": "Qwen3-Next-80B-A3B-Instruct", "precision": "fp8", "hardware": "l4"}, (4, 2)),
        ({"model": "DeepSeek-R1", "hardware": "h100-sxm"}, (8, 2)),
        ({"model": "DeepSeek-R1", "hardware": "h100-sxm", "decoding": "mtp"}, (16, 1)),
    ],
)
def test_auto_takes_a_layout_that_the_engine_accepts(settings, layout):
    found = sweep.run(**settings, engine="sglang", batch=8)
    assert (found.status, found.tp, found.pp) == (0, *layout)


def test_auto_takes_enough_stages_for_the_heaviest():
    sizes = np.linspace(40e9, 400e9, 200).tolist()
    models = ["DeepSeek-V3.1", "Qwen3-Next-80B-A3B-Instruct", "Llama-4-Maverick-17B-128E-Instruct"]
    found = sweep.run(model=models, hardware="b200", hardware_memory=sizes, shard="ppauto", batch=8)
    assert (found.status == 0).all()


@pytest.mark.parametrize(
    ("model", "shard"),
    [("DeepSeek-R1", "tp8-dcp16"), ("Llama-3.1-70B", "tp8-dcp2"), ("Qwen3-235B-A22B", "tp8-dcp4")],
)
def test_dcp_splits_only_what_tp_would_copy(model, shard):
    found = sweep.explain(model=model, hardware="b200", shard=shard)
    assert found.status == "shard_not_possible"
    assert "dcp times its key-value heads" in found.reasons[0]


def test_dcp_reads_less_and_talks_more():
    ideal = R1 | {
        "engine": "ideal",
        "lengths": "fixed",
        "input_tokens": 100_000,
        "cached_tokens": 100_000,
    }
    whole, split = (sweep.explain(**ideal, shard=shard).time for shard in ("tp8", "tp8-dcp8"))
    reading = 100_128 * 70_272 / 7.7e12
    assert whole["cache"] == pytest.approx(reading, rel=0.03)
    assert split["cache"] + split["compute"] < (whole["cache"] + whole["compute"]) / 4
    # In 61 layers: three passes of three hops, and 7/8 of 128 heads' queries and outputs.
    exchange = 61 * (9 * 0.6e-6 + 7 / 8 * 128 * (576 + 512) * 2 / 900e9)
    assert split["network"] - whole["network"] == pytest.approx(exchange, rel=0.02)


def test_dcp_pays_only_at_long_context():
    found = sweep.run(**R1, shard=["tp8", "tp8-dcp8"], batch=8, input_tokens=[1000, 100_000])
    assert found.dcp.values.tolist() == [1, 8]
    short, long = (found.tpot[1] / found.tpot[0]).values
    assert short > 1 > long
    assert found.tpot[0, 0] == sweep.run(**R1, shard="tp8", batch=8, input_tokens=1000).tpot
