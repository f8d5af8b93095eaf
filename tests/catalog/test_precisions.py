import csv
import statistics
from pathlib import Path

import pytest

import sweep
from sweep.catalog.models import find_model
from sweep.catalog.precisions import PRECISIONS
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
    assert stored["int4"][1:] == (1, 0, 0, 0, 0)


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


def test_sizes_match_published_gguf_and_mlx_files(shared):
    errors = {}
    for table in ("quality/gguf.csv", "independent/workstation.csv"):
        for row in csv.DictReader((shared / table).read_text().splitlines()):
            name = row["precision"]
            if row["weights_gib"] and name in PRECISIONS:
                container = "mlx" if name.startswith("mlx") else "gguf"
                gib = weight_bytes(row["model"], name, container=container) / 2**30
                error = abs(gib / float(row["weights_gib"]) - 1)
                errors[row["model"].partition("/")[2], name, row["weights_gib"]] = error
    standard = {file: error for file, error in errors.items() if not file[1].startswith("ud-")}
    unsloth = [error for file, error in errors.items() if file not in standard]
    print(f"{len(standard)} standard: median {statistics.median(standard.values()):.2%}")
    print(f"{len(unsloth)} of Unsloth: median {statistics.median(unsloth):.1%}, {max(unsloth):.1%}")
    assert len(standard) > 120
    assert {file[:2]: round(error, 2) for file, error in standard.items() if error > 0.03} == {
        ("Meta-Llama-3-8B", "q2_k_s"): 0.06,  # its source repeats the size of q2_k
        ("gemma-3-4b-it", "q4_0"): 0.07,
        ("gemma-4-31B-it", "q4_k_m"): 0.05,
        ("Qwen3.5-35B-A3B", "q4_k_m"): 0.04,  # Qwen3.6's file of the same shapes is 3% smaller
    }
    assert max(unsloth) < 0.1


@pytest.mark.parametrize(
    ("typed", "label"),
    [("Q4_K_M", "q4_k_m"), ("UD-Q4_K_XL", "ud-q4_k_xl"), ("F16", "fp16"), ("MLX-4Bit", "mlx-4bit")],
)
def test_a_format_is_read_in_any_letter_case(typed, label):
    result = sweep.run(model="Qwen3-8B", hardware="h100-sxm", engine="ideal", precision=[typed])
    assert result.precision.item() == label
