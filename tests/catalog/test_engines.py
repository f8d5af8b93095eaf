"""The table of engines, against what their source and their bug trackers say."""

import pandas as pd
import pytest

import sweep
from sweep.catalog.chips import catalog_chips, find_chip, in_catalog
from sweep.catalog.engines import ENGINES, chip_names, engine_on
from sweep.catalog.mechanisms import DECODINGS
from sweep.catalog.models import in_catalog as is_model
from sweep.catalog.precisions import CACHE_PRECISIONS, PRECISIONS
from sweep.physics.placement.limits import FEATURES
from sweep.physics.records.flags import STATUSES

ROOMY = {"hardware": "b300", "hardware_memory": "20x", "shard": "tp8"}
DRAFTED = {"model": "Qwen2.5-72B", "decoding": "draft", "decoding_draft": "Qwen2.5-7B-Instruct"}
NEXT = {"model": "Qwen3-Next-80B-A3B-Instruct", "precision": "fp8"}
R1 = {"model": "DeepSeek-R1"}
SMALL = {"model": "Qwen3-8B"}

# A configuration that is refused, words of the reason, and the least change that is accepted.
REFUSED = [
    (NEXT | {"engine": "sglang"}, "block or group", {"shard": "tp4"}),  # 512 / 8 of a 128 block
    (NEXT | {"engine": "sglang", "shard": "dp8"}, "block or group", {"shard": "dp8-ep8"}),
    ({"model": "MiniMax-M2.5", "engine": "sglang"}, "block or group", {"engine": "vllm"}),
    ({"model": "Qwen2.5-72B", "precision": "int4", "shard": "tp2"}, "group", {"shard": "pp2"}),
    (DRAFTED, "draft's heads", {"shard": "tp4"}),  # 28 heads
    (
        {"model": "Qwen2.5-32B", "decoding": "draft", "decoding_draft": "Qwen3-0.6B"},
        "vocabulary",  # 152,064 against 151,936
        {"model": "Qwen3-32B"},
    ),
    ({"model": "DeepSeek-V4-Flash", "hardware": "a100-sxm-80gb"}, "sparse", {"hardware": "h20"}),
    ({"model": "DeepSeek-V3.2", "hardware": "l40s"}, "sparse attention", R1),
    (
        R1 | {"engine": "sglang", "decoding": "mtp", "shard": "tp8-pp2"},
        "speculate in a pipeline",
        {"engine": "vllm"},
    ),
    (DRAFTED | {"engine": "sglang", "shard": "dp2"}, "data-parallel", {"shard": "tp2"}),
    (R1 | {"kv_precision": "int8"}, "integer cache", SMALL),
    (R1 | {"kv_precision": "int4"}, "integer cache", {"kv_precision": "fp8"}),
    (SMALL | {"engine": "sglang", "kv_precision": "int8"}, "no int8 cache", {"engine": "vllm"}),
    ({"model": "gemma-3-27b-it", "precision": "fp16"}, "fp16", {"precision": "bf16"}),
    (SMALL | {"hardware": "tpu-v7", "precision": "nvfp4"}, "nvfp4 kernel", {"precision": "fp8"}),
    (
        SMALL | {"hardware": "h200-sxm", "precision": "nvfp4", "engine": "trtllm"},
        "nvfp4 kernel",
        {"hardware": "b200"},
    ),
    (R1 | {"shard": "tp8-ep4"}, "ep must be 1 or", {"engine": "sglang"}),
    (R1 | {"shard": "tp2-dp4", "engine": "trtllm"}, "both exceed 1", {"shard": "dp8"}),
    ({"model": "gpt-oss-120b", "shard": "tp16-dcp2"}, "windowed", {"shard": "tp16"}),
    (SMALL | {"engine": "trtllm", "offload": 0.5}, "offload", {"engine": "vllm"}),
    (
        R1 | {"batching": "disaggregated", "prefill_shard": "tp8-ep2"},
        "in the prefill pool, vLLM",
        {"prefill_shard": "tp8-ep8"},
    ),
]


@pytest.mark.parametrize(("settings", "reason", "mend"), REFUSED)
def test_a_refusal_has_its_status_and_its_reason(settings, reason, mend):
    found = sweep.explain(**ROOMY | settings)
    assert (found.status, found.results["launchable"]) == ("not_supported", 0)
    assert reason in " ".join(found.reasons)
    assert reason in " ".join(str(found).split())
    assert found.remedies
    assert sweep.run(**ROOMY | settings | mend).status == 0


def test_a_grid_and_a_table_refuse_the_same_points():
    grid = sweep.run(
        model=["DeepSeek-V3.2", "gemma-3-27b-it", "Qwen3-Next-80B-A3B-Instruct"],
        hardware=["b200", "a100-sxm-80gb", "tpu-v7", "m3-ultra"],
        engine=["auto", "sglang", "trtllm"],
        precision=["native", "fp8", "fp16", "nvfp4"],
        shard=["tp8", "tp8-ep2", "auto"],
        variables=["status", "launchable"],
    )
    points = grid.to_dataframe().reset_index()
    table = sweep.evaluate(points[list(grid.dims)])
    assert (table.status.values == points.status).all()
    assert (table.launchable.values == points.launchable).all()
    assert 0 < points.launchable.sum() < (points.status == 0).sum()


def test_nothing_that_was_measured_is_refused(shared):
    files = ["measured/serving.csv", "independent/closed_loop.csv", "independent/open_loop.csv"]
    names = ["model", "hardware", "engine", "precision", "kv_precision", "shard", "decoding"]
    rows = pd.concat(pd.read_csv(shared / file)[names] for file in files).drop_duplicates()
    rows = rows[rows.model.map(is_model) & rows.hardware.map(in_catalog)]
    rows = rows[rows.engine.isin(list(ENGINES))]
    status = sweep.evaluate(rows.reset_index(drop=True)).status.values
    assert len(rows) > 300
    assert rows[status == STATUSES.index("not_supported")].to_dict("records") == []


@pytest.mark.parametrize(
    ("settings", "launchable"),
    [
        ({"model": "gpt-oss-120b"}, 1),
        ({"model": "gpt-oss-120b", "precision": "int4"}, 0),
        ({"model": "gpt-oss-120b", "precision": "bf16"}, 0),
        ({"model": "Qwen3-32B", "precision": "int4"}, 1),  # published
        ({"model": "Qwen3-14B", "precision": "int4"}, 0),
        ({"model": "phi-4", "precision": "fp8", "shard": "tp1"}, 1),  # made as it loads
        ({"model": "phi-4", "precision": "fp8", "shard": "tp1", "engine": "trtllm"}, 0),
        ({"model": "Kimi-K2.5", "precision": "mxfp4", "hardware": "mi355x"}, 1),
        ({"model": "Kimi-K2.5", "precision": "mxfp4"}, 0),  # AMD's own checkpoint
        (R1 | {"decoding": "mtp"}, 1),
        (SMALL | {"decoding": "draft"}, 0),
        (SMALL | {"decoding": "draft", "decoding_draft": "Qwen3-0.6B"}, 1),
        (SMALL | {"decoding": "diffusion"}, 0),
        (SMALL | {"model_scale": 2}, 0),
        (SMALL | {"batching": "static-full"}, 0),
        (SMALL | {"engine": "ideal"}, 0),
    ],
)
def test_a_what_if_keeps_its_numbers_and_says_what_it_lacks(settings, launchable):
    found = sweep.explain(**ROOMY | settings)
    assert found.results["speed"] > 0
    assert found.results["launchable"] == launchable
    assert ("not launchable" in str(found)) == bool(found.reasons) == (not launchable)


@pytest.mark.parametrize(
    ("engine", "chip", "chunk"),
    [
        ("vllm", "l40s", 2048),
        ("vllm", "a100-sxm-80gb", 2048),
        ("vllm", "h200-sxm", 8192),
        ("vllm", "b200", 16384),
        ("vllm", "tpu-v6e", 1024),
        ("ideal", "l40s", 2048),
        ("sglang", "l40s", 4096),
        ("sglang", "a100-sxm-80gb", 8192),
        ("sglang", "mi300x", 16384),
    ],
)
def test_defaults_vary_by_chip(engine, chip, chunk):
    assert engine_on(engine, find_chip(chip)).default("prefill_chunk", find_chip(chip)) == chunk


@pytest.mark.parametrize("engine", ENGINES.values(), ids=list(ENGINES))
def test_an_entry_names_only_things_that_exist(engine):
    chips = set().union(*map(chip_names, catalog_chips().values()))
    assert {*engine.loads, *engine.converts, *engine.whole_groups} <= {*PRECISIONS, "gguf", "mlx"}
    assert engine.caches.keys() <= CACHE_PRECISIONS.keys()
    assert engine.decodings.keys() <= DECODINGS.keys()
    assert {name for entry in engine.on_chips for name in entry.names} <= chips
    assert engine.version or not engine.commands
    for refusal in engine.refuses:
        assert refusal.layout in FEATURES
        assert set(refusal.chip) <= chips
        assert set(refusal.weights) <= {*PRECISIONS, "gguf", "mlx"}
        assert set(refusal.cache) <= CACHE_PRECISIONS.keys()
        assert set(refusal.decoding) <= {*DECODINGS, "other-vocabulary"}
