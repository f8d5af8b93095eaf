import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.physics.records.flags import STATUSES

GIB = 2**30


def one(**settings):
    """One configuration's results as plain numbers."""
    settings = {"hardware": "h100-sxm", "shard": "tp1"} | settings
    result = sweep.evaluate({name: [value] for name, value in settings.items()})
    return pd.Series({name: result[name].item() for name in result.data_vars})


@pytest.fixture(scope="module")
def start_ups(shared):
    table = pd.read_csv(shared / "models" / "kv_capacity.csv")
    table = table[table.vllm_version.map(lambda text: int(text.split(".")[1])) >= 17]
    result = sweep.evaluate(
        {
            "model": table.model,
            "hardware": table.hardware,
            "precision": table.weights,
            "kv_precision": table.kv,
            "shard": "tp" + table.tp.astype(str) + "-pp" + table.pp.astype(str),
            "engine_memory_utilization": table.gpu_memory_utilization,
        }
    )
    return table.assign(weights=result.weight_memory.values, budget=result.kv_budget.values)


def test_weights_match_vllm_start_ups(start_ups):
    text_only = ~start_ups.notes.fillna("").str.contains("vision")
    rows = start_ups[text_only & ~start_ups.model.str.contains("gpt-oss")]
    assert len(rows) > 20
    np.testing.assert_allclose(rows.weights / GIB, rows.weights_gib_per_chip, rtol=0.02)


def test_cache_budget_matches_vllm_start_ups(start_ups):
    gaps = (start_ups.budget / GIB - start_ups.kv_gib_per_chip).abs()
    print(f"kv_budget is off by {gaps.median():.2f} GiB in the median")
    assert gaps.median() < 0.75


@pytest.mark.parametrize(
    ("model", "shard", "tokens", "expected"),
    [
        ("Llama-3.1-8B", "tp1", 1, 131_072),
        ("Llama-3.1-8B", "tp8", 1, 131_072 / 8),
        ("Llama-3.1-8B", "tp16", 1, 131_072 / 8),  # eight KV heads are copied beyond tp8
        ("Llama-3.1-8B", "pp3", 1, 131_072 * 11 / 32),  # the fullest of 11, 11 and 10 layers
        ("Qwen3-0.6B", "tp1", 1, 114_688),
        ("Qwen3-1.7B", "tp1", 1024, 112 * 2**20),
        ("DeepSeek-V3", "tp1", 1, 70_272),
        ("DeepSeek-V3", "tp8", 1, 70_272),  # every rank holds the whole latent
        ("gpt-oss-20b", "tp1", 131_072, 3_224_371_200),
    ],
)
def test_cache_of_one_sequence(model, shard, tokens, expected):
    result = one(model=model, shard=shard, input_tokens=tokens, output_tokens=0)
    assert result.kv_memory == pytest.approx(expected, rel=1e-5)


def test_dp_ranks_share_the_batch_and_split_only_the_experts():
    result = one(model="Mixtral-8x7B-v0.1", shard="dp4-ep4", batch=8, input_tokens=768)
    experts = 32 * 8 * 3 * 4096 * 14336
    assert result.weight_memory == pytest.approx(2 * (46_702_792_704 - 0.75 * experts), rel=1e-5)
    assert result.kv_memory == 2 * 1024 * 131_072


def test_uneven_expert_groups_charge_the_fullest_chip():
    three, four = (one(model="Mixtral-8x7B-v0.1", shard=f"dp{n}-ep{n}") for n in (3, 4))
    one_expert = 2 * 32 * 3 * 4096 * 14336
    assert three.weight_memory - four.weight_memory == pytest.approx(one_expert, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"model": "Llama-3.1-8B"}, "ok"),
        ({"model": "Llama-3.1-70B"}, "weights_do_not_fit"),
        ({"model": "Llama-3.1-8B", "batch": 1000}, "cache_does_not_fit"),
        ({"model": "phi-4", "shard": "tp4"}, "shard_not_possible"),  # 10 KV heads
        ({"model": "Llama-3.1-8B", "shard": "tp3"}, "shard_not_possible"),
        ({"model": "Llama-3.1-8B", "shard": "pp33"}, "shard_not_possible"),
        ({"model": "Llama-3.1-8B", "shard": "tp2-ep2"}, "shard_not_possible"),
        ({"model": "Qwen3-30B-A3B", "shard": "tp2-ep4"}, "shard_not_possible"),
        ({"model": "Llama-2-7b-hf", "input_tokens": 4000}, "context_too_long"),
        ({"model": "Llama-3.1-8B", "hardware": "mi300x", "engine": "trtllm"}, "not_supported"),
    ],
)
def test_status_says_why_and_memory_figures_stay(settings, status):
    result = one(**settings)
    assert STATUSES[int(result.status)] == status
    assert result[["speed", "cost", "ttft", "power"]].isna().all() == (status != "ok")
    assert (result.bottleneck == 0) == (status != "ok")
    assert np.isfinite(result[["weight_memory", "kv_budget", "memory_margin"]]).all()


def test_max_batch_is_the_last_that_fits():
    most = one(model="Llama-3.1-8B").max_batch
    fits, spills = (one(model="Llama-3.1-8B", batch=batch) for batch in (most, most + 1))
    assert (fits.status, spills.status) == (0, STATUSES.index("cache_does_not_fit"))
    assert fits.memory_margin >= 0 > spills.memory_margin


@pytest.mark.parametrize(
    ("model", "hardware", "batch", "layout"),
    [
        ("Llama-3.1-8B", "h100-sxm", 1, (1, 1)),
        ("Llama-3.1-8B", "h100-sxm", 600, (2, 1)),  # 16 GB of weights and 100 GB of cache
        ("Llama-3.1-70B", "h200-sxm", 1, (2, 1)),
        ("Llama-3.1-405B", "h100-sxm", 1, (8, 2)),  # 812 GB, and eight chips to a domain
        ("Llama-3.1-405B", "gb200", 1, (8, 1)),
        ("falcon-7b", "tpu-v5e", 256, (1, 2)),  # 71 heads rule out every tp
        ("Llama-3.1-70B", "cerebras-wse3", 1, (1, 4)),
        ("Kimi-K2-Instruct", "groq-lpu", 1, (82, 61)),  # 16.9 GB a layer, and 208 MB a chip
    ],
)
def test_auto_takes_tp_first_and_then_stages(model, hardware, batch, layout):
    result = one(model=model, hardware=hardware, batch=batch, shard="auto")
    assert (result.status, result.tp, result.pp) == (0, *layout)
