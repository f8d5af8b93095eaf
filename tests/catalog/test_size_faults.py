"""Sizes that public bug reports showed tools to get wrong, and other inputs of each kind."""

import json
import shutil
from pathlib import Path

import pytest

import sweep
from sweep.catalog.configs.reader import read_config
from sweep.catalog.models import find_model
from sweep.catalog.published import published_checkpoints
from sweep.catalog.storage import quantized_parts, weight_formats
from sweep.errors import SweepWarning

QWEN3_8B = {
    "model_type": "qwen3",
    "hidden_size": 4096,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 12288,
    "vocab_size": 151936,
}
MIXTURE = QWEN3_8B | {"model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2}


def run(model, **settings):
    usual = {"hardware": "b200", "engine": "ideal", "shard": "tp1", "hardware_memory": "4 TB"}
    return sweep.run(model=model, **usual | settings)


def gigabytes(model, **settings):
    return float(run(model, **settings).weight_memory) / 1e9


def bytes_a_token(model, **settings):
    cache = run(model, input_tokens=[1024, 2048], **settings).kv_memory
    return float(cache[1] - cache[0]) / 1024


def targeting(target, bits=8, group=None):
    weights = {"num_bits": bits, "type": "float", "group_size": group}
    return {"targets": [target], "weights": weights, "input_activations": weights}


def read(config):
    return read_config(config, id="mine", label="mine")


def formats(config, **quantization):
    return weight_formats(read(config | {"quantization_config": quantization}), "native")


@pytest.mark.parametrize("in_config", [True, False])
@pytest.mark.parametrize(
    ("name", "shard", "expected"),
    [
        ("Gemma-4-26B-A4B-NVFP4", "tp1", 17.6),  # Model-Optimizer#1219
        ("DeepSeek-V4-Flash-NVFP4", "dp8-ep8", 27.9),  # aiconfigurator#1513
        ("Qwen3.6-27B-NVFP4", "tp1", 20.12),  # sglang#27906
    ],
)
def test_modelopt_checkpoints(shared, tmp_path, name, shard, expected, in_config):
    stem = shared / "models" / "newer_configs" / f"nvidia--{name}"
    config = json.loads(Path(f"{stem}.json").read_text())
    if not in_config:
        shutil.copy(f"{stem}.hf_quant_config.json", tmp_path / "hf_quant_config.json")
        source_format = {"quant_method": "fp8", "weight_block_size": [128, 128]}
        config["quantization_config"] = source_format if "DeepSeek" in name else None
    (tmp_path / "config.json").write_text(json.dumps(config))
    for model in (str(tmp_path), name):
        assert gigabytes(model, shard=shard) == pytest.approx(expected, rel=0.003)


def test_a_later_tool_overrides_the_original_format_of_the_experts():
    groups = {"a": targeting("re:.*attn.*_proj$"), "b": targeting("re:.*experts.*", 4, 16)}
    stored = formats(MIXTURE | {"expert_dtype": "fp4"}, config_groups=groups)
    assert (stored.attention.bytes, stored.routed_experts.bytes) == (1, 9 / 16)


def test_mixed_precision_is_the_sum_of_its_modules():
    modules = {"model.layers.0.self_attn.q_proj": {"quant_algo": "FP8"}}
    modules |= {"lm_head": {"quant_algo": "W4A16_NVFP4"}}
    modules |= {f"model.layers.{i}.mlp.down_proj": {"quant_algo": "NVFP4"} for i in range(36)}
    stored = formats(QWEN3_8B, quant_algo="MIXED_PRECISION", quantized_layers=modules)
    assert stored.attention.fp8 == pytest.approx(0.4 / 36, abs=1e-4)
    assert stored.mlp.bytes == pytest.approx((2 + 2 + 9 / 16) / 3, abs=1e-4)
    assert (stored.table_bytes, stored.head_bytes) == (2, 9 / 16)


EIGHT_BITS = {"all": targeting("Linear")}


@pytest.mark.parametrize(
    ("quantization", "head"),
    [
        ({"quant_method": "gptq", "bits": 8, "lm_head": True}, 1),
        ({"quant_method": "gptq", "bits": 8, "lm_head": False}, 2),
        ({"quant_method": "compressed-tensors", "config_groups": EIGHT_BITS, "ignore": []}, 1),
        ({"quant_algo": "FP8", "exclude_modules": ["model.layers.0*"]}, 1),
        ({"quant_algo": "FP8", "exclude_modules": ["lm_head"]}, 2),
        ({"quant_method": "fp8"}, 2),
    ],
)
def test_an_output_head_is_narrow_where_the_tool_made_it_so(quantization, head):
    assert formats(QWEN3_8B, **quantization).head_bytes == head


@pytest.mark.parametrize(
    "override",
    [
        {"dynamic": {r"+:.*\.down_proj": {"bits": 8}}},
        {"extra_config": {f"model.layers.{i}.mlp.down_proj": {"bits": 8} for i in range(36)}},
    ],
)
def test_modules_with_bits_of_their_own(override):
    stored = formats(QWEN3_8B, quant_method="gptq", bits=4, group_size=-1, **override)
    assert stored.mlp.bytes == pytest.approx((0.5 + 0.5 + 1) / 3, abs=1e-3)


def test_an_ignore_pattern_reaches_only_what_it_names():
    one_expert = [f"model.layers.{i}.mlp.experts.0" for i in range(36)]
    assert formats(MIXTURE, quant_method="fp8", ignore=one_expert).routed_experts.fp8 == 7 / 8
    dense_only = [r"re:.*mlp\.(gate|up|down)_proj", "*conv*", "*mlp.gate"]
    assert formats(MIXTURE, quant_method="fp8", ignore=dense_only).routed_experts.fp8 == 1
    # Kimi calls its recurrent layers self_attn too.
    assert weight_formats(find_model("Kimi-K3", Path()), "native").attention.narrow == 0


def test_mlx_keeps_32_bits_more_for_each_group_tables_included(tmp_path):
    table = {"group_size": 64, "bits": 4}
    config = QWEN3_8B | {"quantization": table, "quantization_config": table}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert gigabytes(str(tmp_path)) == pytest.approx(4.61, rel=0.002)  # inference-atlas#70
    assert gigabytes("Qwen3-8B", precision="MLX-4bit") == gigabytes(str(tmp_path))
    wider = {f"model.layers.{i}.mlp.switch_mlp.down_proj": {"bits": 6} for i in range(36)}
    stored = weight_formats(read(MIXTURE | {"quantization": table | wider}), "native")
    assert stored.routed_experts.bytes == pytest.approx((4.5 + 4.5 + 6.5) / 24, abs=1e-4)


@pytest.mark.parametrize("precision", ["int8", "Q8_0", "native"])
def test_a_gguf_keeps_mxfp4_experts(precision):
    found = gigabytes("gpt-oss-120b", engine="llama.cpp", precision=precision)
    assert found == pytest.approx(63.4, rel=0.005)  # llmfit#1059


def test_the_tower_is_sized():
    # syv-ai/qwen38-27b-rtx3090#23: 54.71 GB loaded, where the text model is 53.79.
    model = find_model("Qwen3.5-27B", Path())
    assert 2 * (model.parameters + model.tower_parameters) == pytest.approx(54.71e9, rel=5e-4)
    assert gigabytes("Qwen3.5-27B", engine="sglang") == pytest.approx(54.71, rel=5e-4)


def test_recurrent_state_has_the_configs_type():
    cache = run("Qwen3.5-27B", input_tokens=1023, output_tokens=1).kv_memory
    assert float(cache) - 1024 * 65536 == pytest.approx(154e6, rel=0.002)  # sglang#40706


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("DeepSeek-V3.2", {"kv_precision": "fp8"}, 48_072),  # sglang#11309
        ("DeepSeek-V4-Flash", {"kv_precision": "fp8"}, 3_850.25),  # sglang#38646
        ("DeepSeek-V3.2", {}, 61 * (1152 + 132)),
        ("DeepSeek-V3", {"kv_precision": "fp8"}, 61 * 576),
        ("MiniMax-M3", {"kv_precision": "fp8"}, 60 * 1024 + 57 * 256),
        ("LongCat-Flash-Chat", {}, 64_512),  # aiconfigurator#1447
        # llama.cpp#21551: 1,040 MiB at 16 bits becomes 552.5.
        ("Qwen3-8B", {"kv_precision": "int8", "engine": "llama.cpp"}, 147_456 * 552.5 / 1040),
        ("Qwen3-8B", {"kv_precision": "Q4_0", "engine": "llama.cpp"}, 147_456 * 18 / 64),
        ("Qwen3-8B", {"kv_precision": "nvfp4"}, 147_456 * 9 / 32),
    ],
)
def test_cache_records(model, settings, expected):
    assert bytes_a_token(model, **settings) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "total", "tolerance"),
    [("Kimi-K3", 2.78e12, 0.001), ("MiniMax-M3", 428e9, 0.005), ("Step-3.7-Flash", 196.9e9, 0.001)],
)
def test_families_that_were_misread_or_refused(name, total, tolerance):
    assert find_model(name, Path()).parameters == pytest.approx(total, rel=tolerance)


def test_longcat_has_two_attentions_a_layer_and_experts_that_do_nothing():
    latent = {"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128}
    routing = {"n_routed_experts": 512, "zero_expert_num": 256, "moe_topk": 12}
    sizes = {"hidden_size": 6144, "ffn_hidden_size": 12288, "expert_ffn_hidden_size": 2048}
    config = {"architectures": ["LongcatFlashForCausalLM"], "vocab_size": 131072, "num_layers": 28}
    config |= {"num_attention_heads": 64, "qk_rope_head_dim": 64, "v_head_dim": 128}
    model = read(config | latent | routing | sizes)
    assert model.parameters == pytest.approx(560e9, rel=0.002)  # as Meituan gives them
    assert model.active_parameters - 131072 * 6144 == pytest.approx(27e9, rel=0.01)


def test_mistrals_own_config(tmp_path):
    latent = {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128}
    latent |= {"qk_rope_head_dim": 64, "v_head_dim": 128}
    moe = {"num_experts": 128, "num_experts_per_tok": 4, "expert_hidden_dim": 4096}
    moe |= {"num_shared_experts": 1, "first_k_dense_replace": 3, "route_every_n": 1}
    tower = {"hidden_size": 1664, "intermediate_size": 8192, "num_hidden_layers": 48}
    params = {"dim": 7168, "n_layers": 61, "n_heads": 128, "hidden_dim": 16384, "moe": moe}
    params |= {"vocab_size": 131072, "vision_encoder": tower, "tied_embeddings": False}
    params |= {"quantization": {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"}}
    params |= {
        "yarn": {"factor": 36},
        "llama_4_scaling": {"original_max_position_embeddings": 8192},
    }
    (tmp_path / "params.json").write_text(json.dumps(params | latent))
    model = find_model(".", tmp_path)
    assert model.precision == "fp8"
    assert model.parameters + model.tower_parameters == pytest.approx(675e9, rel=0.002)


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"depth_repeats": 3}, "depth_repeats"),
        ({"expert_scale_dim": 64}, "expert_scale_dim"),
        ({"memory": {"slots": 4096}}, "memory"),
        ({"quantization_config": {"quant_method": "fp8", "wide_layers": [0]}}, "wide_layers"),
        ({"quantization_config": {"config_groups": {"a": targeting("NovelMLP")}}}, "NovelMLP"),
    ],
)
def test_a_key_that_may_change_the_size_never_passes_in_silence(change, key):
    with pytest.warns(SweepWarning, match=f"passed over '{key}'"):
        read(QWEN3_8B | change)


def test_every_published_checkpoint_is_found(shared):
    for line in (shared / "models" / "checkpoints.csv").read_text().splitlines()[1:]:
        name, precision, repository, _ = line.split(",")
        assert repository in published_checkpoints(find_model(name, shared), precision)
    assert not published_checkpoints(find_model("gpt-oss-120b", shared), "int4")


def test_a_precision_has_the_layout_of_its_published_checkpoint():
    assert gigabytes("gemma-4-26B-A4B-it", precision="nvfp4") == pytest.approx(17.6, rel=0.003)
    (blocks,) = quantized_parts(find_model("Qwen3-Next-80B-A3B-Instruct", Path()), "fp8")
    assert (blocks.group_size, blocks.square_blocks) == (128, True)
