"""The model's shape as settings, against the config.json that has the same numbers."""

import json

import jax
import numpy as np
import pytest

import sweep

DENSE = {
    "model_type": "llama", "hidden_size": 4096, "num_hidden_layers": 32, "vocab_size": 128256,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128,
    "intermediate_size": 14336, "max_position_embeddings": 32768,
}  # fmt: skip
WINDOWED = DENSE | {"model_type": "gemma3_text", "sliding_window": 512, "sliding_window_pattern": 6}
ROUTED = DENSE | {
    "model_type": "glm4_moe", "moe_intermediate_size": 1024, "n_routed_experts": 64,
    "num_experts_per_tok": 6, "n_shared_experts": 2, "first_k_dense_replace": 3,
    "num_nextn_predict_layers": 1,
}  # fmt: skip
KEYS = {
    "model_layers": "num_hidden_layers",
    "model_width": "hidden_size",
    "model_kv_heads": "num_key_value_heads",
    "model_experts": "n_routed_experts",
    "model_active_experts": "num_experts_per_tok",
}
SHAPE = {"model_layers": 41, "model_width": 3072, "model_kv_heads": 4, "model_ffn_width": 1920}
EXPERTS = {"model_experts": 96, "model_active_experts": 4}
SERVED = {"hardware": "h200-sxm", "batch": 16}
REAL = {"model": "Qwen3-30B-A3B", "shard": "tp2", "output_tokens": 2000} | SERVED


def written(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("config", "shape", "decoding"),
    [(DENSE, SHAPE, "eagle3"), (WINDOWED, SHAPE, "draft"), (ROUTED, SHAPE | EXPERTS, "mtp")],
    ids=["dense", "windowed", "routed"],
)
def test_a_listed_shape_gives_what_its_config_gives(tmp_path, config, shape, decoding):
    size = "moe_intermediate_size" if config is ROUTED else "intermediate_size"
    changed = config | {KEYS.get(name, size): value for name, value in shape.items()}
    grid = SERVED | {
        "shard": ["auto", "tp2", "tp4-pp3"],
        "precision": ["bf16", "int4", "q4_k_m"],  # A row of 1,920 suits neither of the last two.
        "decoding": ["plain", decoding],
        "engine": ["vllm", "llama.cpp"],
    }
    expected = sweep.run(grid, model=written(tmp_path / "changed", changed))
    axes = {name: [value, 2 * value] for name, value in shape.items()}
    found = sweep.run(grid, model=written(tmp_path / "real", config), **axes).sel(shape)
    assert (expected.status == 0).mean() > 0.5
    for name in set(expected) - {"launchable"}:
        ours, theirs = (one[name].broadcast_like(expected.status) for one in (found, expected))
        np.testing.assert_array_equal(ours.transpose(*theirs.dims), theirs, name)


def test_a_models_own_shape_changes_nothing():
    models = REAL | {"model": ["Qwen3-32B", "gemma-3-27b-it", "gpt-oss-120b"], "precision": "fp8"}
    plain = sweep.run(models)
    own = sweep.run(models, model_layers=["1x", "2x"], model_experts="1x").sel(model_layers="1x")
    for name in plain:
        np.testing.assert_allclose(own[name], plain[name].broadcast_like(own[name]), 1e-6)
    assert not own.quality_estimated.any()


def test_a_changed_shape_is_an_estimate_and_a_what_if():
    ds = sweep.run(REAL, model_experts=[64, 128, 256], model_active_experts=[4, 8, 16])
    assert (ds.quality.diff("model_experts") > 0).all()
    assert (ds.quality.diff("model_active_experts") > 0).all()
    real = (ds.model_experts == 128) & (ds.model_active_experts == 8)
    assert (ds.quality_estimated == ~real).all()
    assert (ds.launchable == real).all()


def test_a_dense_shape_scores_as_a_scaled_model_of_its_size():
    dense = REAL | {"model": "Qwen3-32B"}
    shallow = sweep.run(dense, model_layers=24)
    scale = shallow.parameters.item() / sweep.run(dense).parameters.item()
    np.testing.assert_allclose(shallow.quality, sweep.run(dense, model_scale=scale).quality, 1e-5)


@pytest.mark.parametrize(
    "shape",
    [
        {"model_kv_heads": 3},
        {"model_experts": 4},
        {"model": "Qwen3-32B", "model_experts": 8},
        {"model": "DeepSeek-V2-Lite", "model_kv_heads": 2},
    ],
)
def test_an_impossible_shape_says_so(shape):
    with pytest.warns(sweep.SweepWarning, match="cannot have that shape"):
        assert sweep.search(REAL | shape).sizes["point"] == 0


def test_a_traced_shape_matches_the_listed_one_and_has_exact_slopes():
    shape = {name: float(value) for name, value in (SHAPE | EXPERTS).items()}
    model, listed = sweep.function(**REAL), sweep.run(REAL | shape)
    names = ("parameters", "kv_memory", "cost", "quality")
    found, slopes = jax.jvp(
        lambda given: {name: model(**given)[name] for name in names},
        (shape,),
        (dict.fromkeys(shape, 0.0) | {"model_layers": 1.0},),
    )
    for name in names:
        assert found[name] == pytest.approx(listed[name].item(), rel=1e-5)
    # Both are linear in the layers, so the slope is what one more layer adds.
    deeper = sweep.run(REAL | shape | {"model_layers": 42})
    for name in names[:2]:
        assert slopes[name] == pytest.approx((deeper[name] - listed[name]).item(), rel=1e-4)


def test_a_front_warns_of_a_shape_that_the_law_cannot_judge():
    assert sweep.search(REAL, model_layers=[32, 48], minimize="cost").model_layers.item() == 32
    with pytest.warns(sweep.SweepWarning, match="12 times Qwen3-30B-A3B's width over depth"):
        front = sweep.search(REAL, model_layers=[4, 48], minimize="cost")
    assert sweep.evaluate(front).cost.item() == front.cost.item()


def test_the_terminal_marks_the_estimate_and_export_warns(cli):
    ran = cli(
        "run model=Qwen3-8B hardware=h100-sxm output_tokens=2000 model_layers=0.5x,1x -o r.nc"
    )
    assert "~ is an estimate" in ran.out
    ran = cli("export model=Qwen3-8B hardware=h100-sxm model_layers=18")
    assert "no checkpoint matches" in ran.out + ran.err
