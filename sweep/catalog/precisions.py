"""Number formats, and how a model's weights are stored in each."""

from collections.abc import Sequence
from typing import get_args

from sweep.catalog.architecture import PARTS, Architecture, Part, Precision, Quantized
from sweep.catalog.layers import Experts
from sweep.errors import unknown
from sweep.physics.records.model import Format, Formats

PRECISIONS: tuple[str, ...] = ("native", *get_args(Precision))
KV_BYTES = {"fp32": 4.0, "bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "int8": 1.0, "int4": 0.5}

# Bits of one weight with its share of its block's scale.
BITS = {
    "fp8": 8.0,
    "int8": 8.0,
    "int4": 4 + (16 + 4) / 128,  # a scale and a zero point
    "nvfp4": 4 + 8 / 16,
    "mxfp4": 4 + 8 / 32,
}
GGUF_BITS = {"int4": 4.9, "int8": 8 + 16 / 32}  # Q4_K_M, a mixture of types, and Q8_0
ARITHMETIC = {"fp8": "fp8", "int8": "int8", "nvfp4": "fp4", "mxfp4": "fp4"}


def weight_formats(model: Architecture, precision: str, *, gguf: bool = False) -> Formats:
    """How each part of `model` is stored at `precision`; with `gguf`, as llama.cpp stores it."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision == "native":
        precision = model.precision
    if gguf and precision in GGUF_BITS:
        stored = Format(GGUF_BITS[precision] / 8, narrow=1.0)
        return Formats(stored, stored, stored, stored, table_bytes=stored.bytes, wide_bytes=2.0)
    wide = 4.0 if precision == "fp32" else 2.0
    as_shipped = PARTS if precision == model.precision else parts_left_as_shipped(model, precision)
    shipped = model.quantized or _throughout(model.precision)
    parts = {
        part: _format(part, shipped if part in as_shipped else _throughout(precision), wide)
        for part in PARTS
    }
    return Formats(**parts, table_bytes=wide, wide_bytes=wide)


def parts_left_as_shipped(model: Architecture, precision: str) -> tuple[Part, ...]:
    """What a conversion leaves alone: published FP4 mixtures of experts spare their attention."""
    return ("attention",) if precision in ("nvfp4", "mxfp4") and model.blocks_of(Experts) else ()


def _throughout(precision: str) -> tuple[Quantized, ...]:
    return (Quantized.model_validate({"format": precision}),) if precision in BITS else ()


def _format(part: Part, quantized: Sequence[Quantized], wide_bytes: float) -> Format:
    fields = Format(wide_bytes)._asdict()
    for each in quantized:
        if part in each.parts:
            fields["bytes"] += each.share * ((each.bits or BITS[each.format]) / 8 - wide_bytes)
            fields["narrow"] += each.share
            if each.format in ARITHMETIC and not each.weight_only:
                fields[ARITHMETIC[each.format]] += each.share
    return Format(**fields)
