"""Give a model the sizes of its checkpoint's tensors, in place of those that its config implies."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sweep.catalog.architecture import LAYER_PARTS, Architecture, Part, Quantized
from sweep.catalog.checkpoints.tensors import WIDE_TYPES, Tensor, by_part
from sweep.catalog.precisions import PRECISIONS
from sweep.errors import SweepError, warn

NEGLIGIBLE = 0.001
DOUBTFUL = 0.02
"""Shares by which the parameters of the tensors may differ from those of the model's shapes."""

# What follows a module's name in the names of its weights, scales and zero points.
_TENSOR_ROLE = re.compile(
    r"(\.(q?weight|bias|q?zeros|scale|g_idx|input_|pre_quant|[kv]_scale|SCB|W_q).*"
    r"|_(blocks|scales?|bias)(_inv|_2)?)$"
)
_PACKED_TYPES = {"I8": "int8", "I32": "int4", "U32": "mlx-4bit", "U8": "mxfp4"}


class Stored(NamedTuple):
    """Weights in one scheme. Packed integers do not show how many `parameters` they hold."""

    scheme: Quantized
    bytes: float
    parameters: float | None


def with_safetensors(model: Architecture, tensors: Sequence[Tensor]) -> Architecture:
    """`model`, read from a config, with the sizes of these tensors."""
    parts = by_part(tensors, model)
    tower_bytes = sum(each.bytes for each in _modules(parts["tower"], model, "attention"))
    model = model.changed(
        tied=model.tied or not parts["head"],
        head_saved_twice=model.tied and bool(parts["head"]),
        tower_parameters=round(tower_bytes / 2),
        mtp_layers=model.mtp_layers if parts["draft"] else 0,
    )
    stored = {part: _modules(parts[part], model, part) for part in _stored_parts(model)}
    quantized = measured_shares(model, stored)
    sizes = model.part_sizes()
    by_format: Counter[str] = Counter()
    for each in quantized:
        if PRECISIONS[each.format].narrow:
            by_format[each.format] += round(each.share * sum(sizes[part] for part in each.parts))
    wide = "bf16" if PRECISIONS[model.precision].narrow else model.precision
    precision = by_format.most_common(1)[0][0] if by_format else wide
    container = "mlx" if PRECISIONS[precision].container == "mlx" else "safetensors"
    return model.changed(precision=precision, quantized=quantized, container=container)


def _stored_parts(model: Architecture) -> tuple[Part, ...]:
    return (*LAYER_PARTS, "embedding") if model.tied else (*LAYER_PARTS, "embedding", "head")


def _modules(tensors: Iterable[Tensor], model: Architecture, part: Part) -> list[Stored]:
    """Each module with its scales. Engines load wide ones in 16 bits, however they were saved."""
    modules: dict[str, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        modules[_TENSOR_ROLE.sub("", tensor.name)].append(tensor)
    stored, wide = [], Quantized(format="bf16")
    for own in modules.values():
        main = max(own, key=lambda tensor: tensor.bytes)
        if main.dtype in WIDE_TYPES:
            elements = sum(tensor.elements for tensor in own)
            stored.append(Stored(wide, 2 * elements, elements))
        else:
            count = main.elements if main.dtype.startswith("F8") else None
            size = sum(tensor.bytes for tensor in own)
            stored.append(Stored(_scheme(main, own, model, part), size, count))
    return stored


def _scheme(main: Tensor, own: list[Tensor], model: Architecture, part: Part) -> Quantized:
    """The config's scheme for tensors of this type, since only it tells the arithmetic."""
    is_fp8 = main.dtype.startswith("F8")
    stated = model.quantized or (Quantized(format=model.precision),)
    fitting = [
        each
        for each in stated
        if PRECISIONS[each.format].narrow and (each.format == "fp8") == is_fp8
    ]
    if fitting:
        return max(fitting, key=lambda each: (part in each.parts, each.share))
    if not is_fp8 and any(tensor.dtype == "F8_E4M3" for tensor in own):
        return Quantized(format="nvfp4")
    return Quantized(format="fp8" if is_fp8 else _PACKED_TYPES.get(main.dtype, "mxfp4"))


def measured_shares(model: Architecture, stored: dict[Part, list[Stored]]) -> list[Quantized]:
    """Shares and bits under which each part of `model` weighs what is `stored` for it.

    Where the names of tensors sorted them into the wrong parts, the layers' parts go together.
    """
    sizes = model.part_sizes()
    groups: dict[tuple[Part, ...], list[Stored]] = {(part,): own for part, own in stored.items()}
    if any(abs(_surplus(stored[part], sizes[part])) > 0.2 * sizes[part] for part in LAYER_PARTS):
        groups = {parts: own for parts, own in groups.items() if parts[0] not in LAYER_PARTS}
        groups[LAYER_PARTS] = [each for part in LAYER_PARTS for each in stored[part]]
    expected = {parts: sum(sizes[part] for part in parts) for parts in groups}
    surplus = sum(_surplus(own, expected[parts]) for parts, own in groups.items())
    counts = (
        f"its tensors hold {(model.parameters + surplus) / 1e9:.4g}B parameters, but the shapes "
        f"that sweep read give {model.parameters / 1e9:.4g}B"
    )
    shares = [
        fields for parts, own in groups.items() for fields in _shares(own, expected[parts], parts)
    ]
    if any(expected[parts] and not own for parts, own in groups.items()) or not all(
        1 <= fields["bits"] <= 64 and 0 < fields["share"] <= 1 for fields in shares
    ):
        raise SweepError(f"{counts}. Check that the files are whole, and all of one model.")
    if abs(surplus) > DOUBTFUL * model.parameters:
        warn(f"{model.label}: {counts}. Memory follows the tensors, and arithmetic the shapes.")
    return [
        Quantized(**fields)
        for fields in shares
        if PRECISIONS[fields["format"]].narrow
        or abs(fields["bits"] / PRECISIONS[fields["format"]].bits - 1) > NEGLIGIBLE
    ]


def _surplus(stored: list[Stored], expected: int) -> float:
    """Parameters that the tensors have beyond `expected`. Packed ones make up any shortfall."""
    surplus = sum(each.parameters or 0 for each in stored) - expected
    return max(surplus, 0) if any(each.parameters is None for each in stored) else surplus


def _shares(stored: list[Stored], expected: int, parts: tuple[Part, ...]) -> list[dict[str, Any]]:
    """The fields of one `Quantized` for each scheme."""
    packed_bytes = sum(each.bytes for each in stored if each.parameters is None)
    uncounted = expected - sum(each.parameters or 0 for each in stored)
    # With no room left for packed weights in the count, they are taken to be 4 bits each.
    per_packed_byte = uncounted / packed_bytes if packed_bytes and uncounted > 0 else 2
    counts: dict[Quantized, float] = defaultdict(float)
    sizes: dict[Quantized, float] = defaultdict(float)
    for each in stored:
        counts[each.scheme] += each.parameters or each.bytes * per_packed_byte
        sizes[each.scheme] += each.bytes
    total = sum(counts.values())
    return [
        dict(scheme)
        | {
            "parts": parts,
            "share": count / total,
            "bits": 8 * sizes[scheme] * total / count / expected,
        }
        for scheme, count in counts.items()
        if count and expected
    ]
