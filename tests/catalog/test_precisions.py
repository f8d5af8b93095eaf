import csv
from pathlib import Path

import pytest

from sweep.catalog.models import find_model
from sweep.catalog.storage import weight_formats
from sweep.errors import SweepError
from sweep.physics.records.model import Format


def formats(name, precision, **options):
    return weight_formats(find_model(name, Path()), precision, **options)


def weight_bytes(name, precision, **options):
    model, stored = find_model(name, Path()).numbers(), formats(name, precision, **options)
    return (
        (model.attention + model.key_value + model.attention_copied) * stored.attention.bytes
        + model.mlp * stored.mlp.bytes
        + model.shared_experts * stored.shared_experts.bytes
        + model.routed_experts * stored.routed_experts.bytes
        + model.embedding * stored.table_bytes
        + model.head * (1 - model.tied) * stored.head_bytes
        + model.small * stored.wide_bytes
    )


def test_block_scales_count():
    assert 4096**2 * formats("Qwen3-8B", "nvfp4").mlp.bytes == 9_437_184
    assert formats("Qwen3-8B", "mxfp4").mlp.bytes == 17 / 32


def test_weights_match_what_vllm_loads_on_one_chip(shared):
    text = (shared / "models" / "kv_capacity.csv").read_text()
    unlike = ("gemma-3", "Mistral-Small", "gpt-oss")  # a vision tower, or padded kernels
    rows = [
        row
        for row in csv.DictReader(text.splitlines())
        if row["tp"] == row["pp"] == "1" and not any(name in row["model"] for name in unlike)
    ]
    assert {row["weights"] for row in rows} == {"fp32", "bf16", "fp16", "fp8", "int8", "int4"}
    for row in rows:
        gib = weight_bytes(row["model"], row["weights"]) / 2**30
        assert gib == pytest.approx(float(row["weights_gib_per_chip"]), rel=0.02), row["source"]


def test_each_format_names_its_arithmetic():
    stored = {name: formats("Qwen3-8B", name).mlp for name in ("bf16", "fp8", "int8", "int4")}
    assert stored["bf16"] == Format(2)
    assert stored["fp8"] == Format(1, narrow=1, fp8=1)
    assert stored["int8"] == Format(1, narrow=1, int8=1)
    assert stored["int4"][1:] == (1, 0, 0, 0)


def test_four_bit_floats_leave_the_attention_of_a_mixture_as_it_was():
    assert formats("DeepSeek-R1", "nvfp4").attention == Format(1, narrow=1, fp8=1)
    assert formats("Qwen3-30B-A3B", "mxfp4").attention == Format(2)
    assert formats("Qwen3-30B-A3B", "mxfp4").routed_experts.fp4 == 1
    assert formats("Qwen3-32B", "nvfp4").attention.fp4 == 1


def test_a_checkpoint_may_mix_formats_and_can_be_widened():
    native = formats("DeepSeek-V4-Flash", "native")
    assert (native.attention.fp8, native.routed_experts.fp4) == (1, 1)
    assert formats("gpt-oss-120b", "mxfp4") == formats("gpt-oss-120b", "native")
    assert weight_bytes("DeepSeek-V3", "bf16") == 2 * 671_026_404_352


def test_gguf_files_quantise_their_tables_too():
    # The sizes of Llama 3 8B's Q4_K_M and Q8_0 files.
    assert weight_bytes("Meta-Llama-3-8B", "int4", container="gguf") == pytest.approx(
        4.92e9, rel=0.005
    )
    assert weight_bytes("Meta-Llama-3-8B", "int8", container="gguf") == pytest.approx(
        8.54e9, rel=0.005
    )
    assert formats("Meta-Llama-3-8B", "int8", container="gguf").mlp.int8 == 0


def test_an_unknown_precision_is_refused():
    with pytest.raises(SweepError, match="Did you mean 'nvfp4'"):
        formats("Qwen3-8B", "nvfp")
