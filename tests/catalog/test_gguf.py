"""GGUF files, written here with holes for weights, against the catalogue and their own sizes."""

import math
import os
import struct

import gguf
import numpy as np
import pytest

import sweep
from sweep.catalog.models import find_model
from sweep.catalog.precisions import GGML_BITS
from sweep.errors import SweepError, SweepWarning

TYPES = gguf.GGMLQuantizationType


def write(path, family, metadata, tensors, file_type=None):
    """Write `tensors`, each a type and a shape, and return their bytes."""
    writer, total = gguf.GGUFWriter(path, family), 0
    for key, value in metadata.items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{family}.{key}", value)
    if file_type:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{file_type}"])
    writer.add_token_list([f"word{i}" for i in range(5000)])
    writer.add_token_types([1] * 5000)
    for name, (kind, *shape) in tensors.items():
        block, block_bytes = gguf.GGML_QUANT_SIZES[TYPES[kind]]
        size = math.prod(shape) // block * block_bytes
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype("f4"), size, TYPES[kind])
        total += size
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + total + 32 * (len(tensors) + 1))
    return total


def stack(layers, width, words, layer, tied=False, kind="Q4_K"):
    tensors = {"token_embd": (kind, words, width), "output_norm": ("F32", width)}
    tensors |= {} if tied else {"output": ("Q8_0", words, width)}
    for i in range(layers):
        tensors |= {f"blk.{i}.{name}": (kind, *shape) for name, shape in layer(i).items()}
        tensors |= {f"blk.{i}.{name}_norm": ("F32", width) for name in ("attn", "ffn")}
    return tensors


def attention(width, queries, keys, outputs=None):
    return {
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, outputs or queries),
    }


def mlp(width, size, suffix="", experts=()):
    shapes = {"gate": (size, width), "up": (size, width), "down": (width, size)}
    return {f"ffn_{name}{suffix}": (*experts, *shape) for name, shape in shapes.items()}


def heads(layers, count, kv, **others):
    own = {"block_count": layers, "attention.head_count": count, "attention.head_count_kv": kv}
    return own | {"context_length": 32768} | {k.replace("__", "."): v for k, v in others.items()}


def llama():
    layer = attention(2048, 2048, 512) | mlp(2048, 8192)
    return "llama", heads(16, 32, 8), stack(16, 2048, 128256, lambda _: layer, tied=True)


def gemma():
    layer = attention(2560, 2048, 1024) | mlp(2560, 10240)
    metadata = heads(34, 8, 4, attention__sliding_window=1024)
    return "gemma3", metadata, stack(34, 2560, 262208, lambda _: layer, tied=True)


def qwen_hybrid():
    delta = {"attn_qkv": (8192, 2560), "attn_gate": (4096, 2560), "ssm_out": (2560, 4096)}
    delta |= {"ssm_alpha": (32, 2560), "ssm_beta": (32, 2560)}
    full = attention(2560, 8192, 1024, outputs=4096)
    state = {"ssm__conv_kernel": 4, "ssm__state_size": 128, "ssm__group_count": 16}
    tensors = stack(
        32, 2560, 248320, lambda i: (delta if (i + 1) % 4 else full) | mlp(2560, 9216), True
    )
    return "qwen35", heads(32, 16, 4, ssm__inner_size=4096, **state), tensors


def deepseek():
    latent = {"attn_q": (3072, 2048), "attn_kv_a_mqa": (576, 2048), "attn_kv_b": (4096, 512)}
    latent |= {"attn_output": (2048, 2048)}
    routed = (
        mlp(2048, 1408, "_exps", (64,)) | mlp(2048, 2816, "_shexp") | {"ffn_gate_inp": (64, 2048)}
    )
    metadata = heads(27, 16, 1, attention__kv_lora_rank=512, expert_count=64, expert_used_count=6)
    tensors = stack(
        27, 2048, 102400, lambda i: latent | (routed if i else mlp(2048, 10944)), kind="Q4_0"
    )
    return "deepseek2", metadata, tensors


def weights(model, **settings):
    settings |= {"hardware": "h100-sxm", "engine": "llama.cpp", "shard": "tp1"}
    return float(sweep.run(model=model, **settings).weight_memory)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("Llama-3.2-1B", llama),
        ("gemma-3-4b-it", gemma),
        ("Qwen3.5-4B", qwen_hybrid),
        ("DeepSeek-V2-Lite", deepseek),
    ],
)
def test_a_file_is_the_model_that_its_config_describes(tmp_path, name, contents):
    size = write(tmp_path / "mine.gguf", *contents(), file_type="Q4_K_M")
    model, known = find_model("mine.gguf", tmp_path), find_model(name, tmp_path)
    assert model.precision == "q4_k_m"
    assert model.parameters == pytest.approx(known.parameters, rel=3e-4)
    assert model.active_parameters == pytest.approx(known.active_parameters, rel=3e-4)
    assert model.numbers().caches == known.numbers().caches
    assert model.numbers().state_bytes == 4 * known.numbers().state
    assert weights(tmp_path / "mine.gguf") == pytest.approx(size, rel=1e-5)


def test_a_label_of_sixteen_bits_does_not_hide_four_bit_experts(tmp_path):
    layer = attention(512, 512, 128) | mlp(512, 512, "_exps", (32,))
    tensors = stack(4, 512, 1024, lambda _: layer, tied=True, kind="F16")
    tensors |= {name: ("MXFP4", *own[1:]) for name, own in tensors.items() if "exps" in name}
    metadata = heads(4, 8, 2, expert_count=32, expert_used_count=4)
    size = write(tmp_path / "a.gguf", "gpt-oss", metadata, tensors, file_type="F16")
    assert find_model("a.gguf", tmp_path).precision == "mxfp4"
    assert weights(tmp_path / "a.gguf") == pytest.approx(size, rel=1e-5)


def test_a_split_file_is_read_whole_from_any_piece_or_its_folder(tmp_path):
    family, metadata, tensors = llama()
    first, second = (tmp_path / f"m-0000{i}-of-00002.gguf" for i in (1, 2))
    size = write(first, family, metadata, dict(list(tensors.items())[::2]))
    size += write(second, family, {}, dict(list(tensors.items())[1::2]))
    assert weights(second) == weights(tmp_path) == pytest.approx(size, rel=1e-5)
    second.unlink()
    with pytest.raises(SweepError, match=r"cannot read 'm-00002-of-00002\.gguf'"):
        weights(first)


def test_metadata_that_may_change_the_cache_is_named(tmp_path):
    family, metadata, tensors = llama()
    write(tmp_path / "a.gguf", family, metadata | {"attention.compress_ratio": 4}, tensors)
    with pytest.warns(SweepWarning, match=r"passed over 'attention\.compress_ratio'"):
        find_model("a.gguf", tmp_path)


def test_what_is_not_a_whole_model_is_refused(tmp_path):
    path = tmp_path / "a.gguf"
    with pytest.raises(SweepError, match="no such file"):
        find_model("models/a.gguf", tmp_path)
    write(path, "clip", {}, {"v.patch_embd": ("F16", 32, 32)})
    with pytest.raises(SweepError, match="not a whole model"):
        find_model("a.gguf", tmp_path)
    write(path, *llama())
    for length in (10**6, 50_000, 200, 20, 0):
        os.truncate(path, length)
        with pytest.raises(SweepError, match=r"a\.gguf.* is cut short"):
            find_model("a.gguf", tmp_path)
    endless_array = struct.pack("<QcIIQ", 1, b"a", 9, 4, 2**60)
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 1, 1) + endless_array)
    with pytest.raises(SweepError, match="cut short"):
        find_model("a.gguf", tmp_path)


def test_the_bits_of_each_type_are_ggmls():
    for name, bits in GGML_BITS.items():
        block, block_bytes = gguf.GGML_QUANT_SIZES[TYPES[name.upper()]]
        assert bits == 8 * block_bytes / block
