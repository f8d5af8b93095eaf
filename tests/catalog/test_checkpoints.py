"""Safetensors checkpoints, written here as headers alone, against the sum of their tensors."""

import json
import math
import struct

import huggingface_hub
import pytest
from huggingface_hub import errors

import sweep
from sweep.catalog.checkpoints import hub
from sweep.catalog.models import find_model
from sweep.catalog.storage import weight_formats
from sweep.errors import SweepWarning

WIDTH, FFN, EXPERT, EXPERTS, WORDS = 1024, 2048, 512, 8, 4096
CONFIG = {
    "model_type": "deepseek",
    "hidden_size": WIDTH,
    "num_hidden_layers": 3,
    "num_attention_heads": 8,
    "intermediate_size": FFN,
    "moe_intermediate_size": EXPERT,
    "n_routed_experts": EXPERTS,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "first_k_dense_replace": 1,
    "vocab_size": WORDS,
}
ITEM_BYTES = {"BF16": 2, "F16": 2, "F32": 4, "F8_E4M3": 1, "U8": 1, "I32": 4, "U32": 4}


def bf16(rows, columns):
    return {"weight": ("BF16", rows, columns)}


def fp8(rows, columns):
    scales = ("F32", rows // 128, columns // 128)
    return {"weight": ("F8_E4M3", rows, columns), "weight_scale_inv": scales}


def nvfp4(rows, columns):
    return {
        "weight": ("U8", rows, columns // 2),
        "weight_scale": ("F8_E4M3", rows, columns // 16),
        "weight_scale_2": ("F32",),
    }


def awq(rows, columns):
    return {
        "qweight": ("I32", columns, rows // 8),
        "qzeros": ("I32", columns // 32, rows // 8),
        "scales": ("F16", columns // 32, rows),
    }


def mlx(rows, columns):
    scales = ("BF16", rows, columns // 64)
    return {"weight": ("U32", rows, columns // 8), "scales": scales, "biases": scales}


def tensors_of(dense=bf16, experts=bf16, head=bf16, table=bf16, ffn=FFN):
    def mlp(prefix, size, store):
        shapes = {"gate_proj": (size, WIDTH), "up_proj": (size, WIDTH), "down_proj": (WIDTH, size)}
        return {f"{prefix}.{name}": store(*shape) for name, shape in shapes.items()}

    vector = {"weight": ("BF16", WIDTH)}
    modules = {"model.embed_tokens": table(WORDS, WIDTH), "lm_head": head(WORDS, WIDTH)}
    modules |= {"model.norm": vector} | mlp("model.layers.0.mlp", ffn, dense)
    for layer in (f"model.layers.{i}" for i in range(3)):
        modules |= {f"{layer}.self_attn.{x}_proj": dense(WIDTH, WIDTH) for x in "qkvo"}
        modules |= {f"{layer}.{x}_layernorm": vector for x in ("input", "post_attention")}
    for layer in ("model.layers.1.mlp", "model.layers.2.mlp"):
        modules |= {f"{layer}.gate": bf16(EXPERTS, WIDTH)}
        modules |= mlp(f"{layer}.shared_experts", EXPERT, dense)
        for expert in range(EXPERTS):
            modules |= mlp(f"{layer}.experts.{expert}", EXPERT, experts)
    return {f"{name}.{role}": each for name, own in modules.items() for role, each in own.items()}


def size_of(tensors):
    return sum(ITEM_BYTES[dtype] * math.prod(shape) for dtype, *shape in tensors.values())


def write_header(path, tensors):
    header, start = {}, 0
    for name, (dtype, *shape) in tensors.items():
        end = start + size_of({name: (dtype, *shape)})
        header[name], start = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}, end
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)


def save(folder, tensors, **config):
    """A checkpoint in two shards."""
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    shards = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for shard in set(shards.values()):
        write_header(folder / shard, {k: v for k, v in tensors.items() if shards[k] == shard})
    return str(folder)


def weights(model):
    return float(sweep.run(model=model, hardware="b200", engine="ideal", shard="tp1").weight_memory)


MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


@pytest.mark.parametrize(
    ("stores", "config", "precision"),
    [
        ({}, {}, "bf16"),
        # Each config is silent or wrong about some of what the tensors show.
        ({"experts": nvfp4}, {"quantization_config": MODELOPT}, "nvfp4"),
        (
            {"dense": fp8, "experts": nvfp4, "head": nvfp4},
            {"quantization_config": MODELOPT},
            "nvfp4",
        ),
        ({"dense": fp8, "experts": fp8}, {}, "fp8"),
        (
            {"dense": awq, "experts": awq},
            {"quantization_config": {"quant_method": "awq", "bits": 4}},
            "int4",
        ),
        (
            dict.fromkeys(["dense", "experts", "head", "table"], mlx),
            {"quantization": {"bits": 4}},
            "mlx-4bit",
        ),
        ({"experts": nvfp4}, {"quantization_config": {"quant_method": "novel"}}, "nvfp4"),
    ],
)
def test_a_folder_weighs_what_its_tensors_do(tmp_path, stores, config, precision):
    tensors = tensors_of(**stores)
    folder = save(tmp_path, tensors, **config)
    assert find_model(folder, tmp_path).precision == precision
    assert weights(folder) == pytest.approx(size_of(tensors), rel=1e-5)


def test_each_part_gets_the_arithmetic_of_its_tensors(tmp_path):
    folder = save(tmp_path, tensors_of(fp8, nvfp4), quantization_config=MODELOPT)
    formats = weight_formats(find_model(folder, tmp_path), "native")
    assert (formats.attention.fp8, formats.attention.fp4) == (1, 0)
    assert (formats.routed_experts.fp8, formats.routed_experts.fp4) == (0, 1)


def test_towers_drafts_and_a_second_copy_of_the_head_are_not_the_text_model(tmp_path):
    text = tensors_of()
    others = {
        "visual.blocks.7.mlp.fc1.weight": ("BF16", 1000, 3000),
        "model.layers.3.self_attn.q_proj.weight": ("BF16", WIDTH, WIDTH),
    }
    folder = save(tmp_path, text | others, tie_word_embeddings=True, num_nextn_predict_layers=1)
    model = find_model(folder, tmp_path)
    assert (model.tower_parameters, model.mtp_layers, model.head_saved_twice) == (3e6, 1, True)
    assert weights(folder) == pytest.approx(size_of(text) - 2 * WORDS * WIDTH, rel=1e-5)
    assert find_model(save(tmp_path, text, num_nextn_predict_layers=1), tmp_path).mtp_layers == 0


def test_float32_is_loaded_in_sixteen_bits(tmp_path):
    tensors = {name: ("F32", *shape) for name, (_, *shape) in tensors_of().items()}
    assert weights(save(tmp_path, tensors)) == pytest.approx(size_of(tensors) / 2, rel=1e-5)


def test_tensors_that_the_config_does_not_explain_are_counted_and_named(tmp_path):
    tensors = tensors_of(ffn=2 * FFN)
    with pytest.warns(SweepWarning, match="tensors hold 0.06.*shapes that sweep read give 0.055"):
        assert weights(save(tmp_path, tensors)) == pytest.approx(size_of(tensors), rel=1e-5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard: shard.unlink(), "is missing"),
        (lambda shard: shard.write_text("version https://git-lfs.github.com"), "no safetensors"),
        (lambda shard: write_header(shard, {"a": ("BF16", 1)}), "tensors are missing"),
        (
            lambda shard: [path.unlink() for path in (shard, *shard.parent.glob("*index*"))],
            "missing",
        ),
    ],
)
def test_a_partial_download_falls_back_on_the_config_and_says_so(tmp_path, damage, message):
    folder = save(tmp_path, tensors_of())
    damage(tmp_path / "model-00002-of-00002.safetensors")
    with pytest.warns(SweepWarning, match=f"{message}.*from its config instead"):
        assert weights(folder) == pytest.approx(size_of(tensors_of()), rel=1e-5)


@pytest.mark.parametrize("reachable", [True, False])
def test_the_hub_is_asked_for_its_list_of_tensors(tmp_path, monkeypatch, reachable):
    tensors = tensors_of(experts=nvfp4)
    save(tmp_path, tensors, quantization_config=MODELOPT)

    def metadata(repository, revision):
        if not reachable:
            raise errors.OfflineModeIsEnabled
        return huggingface_hub.get_local_safetensors_metadata(tmp_path)

    hub.list_tensors.cache_clear()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: tmp_path / name)
    monkeypatch.setattr(huggingface_hub, "get_safetensors_metadata", metadata)
    expected = tensors if reachable else tensors_of(nvfp4, nvfp4)
    assert weights("someone/tiny") == pytest.approx(size_of(expected), rel=1e-4)
