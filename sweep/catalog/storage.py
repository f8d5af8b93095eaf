"""How many bytes each part of a model takes at a precision, and in what arithmetic it runs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sweep.catalog.architecture import LAYER_PARTS, PARTS, Architecture, Part, Quantized, part_of
from sweep.catalog.gguf_recipes import matrix_bits
from sweep.catalog.layers import Attention, Experts, Sublayer
from sweep.catalog.precisions import PRECISIONS, Container, find_precision, precision_in
from sweep.catalog.published import publications
from sweep.physics.records.model import Format, Formats


def weight_formats(
    model: Architecture, precision: str, container: Container = "safetensors"
) -> Formats:
    """The numbers that the physics needs of `quantized_parts`."""
    wide = 4.0 if (model.precision if precision == "native" else precision) == "fp32" else 2.0
    quantized = quantized_parts(model, precision, container)
    parts = {part: _format(part, quantized, wide) for part in PARTS}
    table, head = parts["embedding"], parts["head"]
    return Formats(
        attention=parts["attention"],
        mlp=parts["mlp"],
        shared_experts=parts["shared_experts"],
        routed_experts=parts["routed_experts"],
        table_bytes=table.bytes,
        # A tied head is the input table itself.
        head_bytes=table.bytes if model.tied and not head.narrow else head.bytes,
        wide_bytes=wide,
    )


def quantized_parts(
    model: Architecture, precision: str, container: Container = "safetensors"
) -> tuple[Quantized, ...]:
    """What is narrow in `model` at `precision`, under an engine that loads that kind of file."""
    asked = model.precision if precision == "native" else precision
    find_precision(asked)
    name = precision_in(container, asked)
    form = PRECISIONS[name]
    shipped = model.quantized or _converted(model, model.precision)
    as_gguf = form.container == "gguf" or (container == "gguf" and name != "nvfp4")
    if name == model.precision and (not as_gguf or "gguf" in (form.container, model.container)):
        return shipped
    if as_gguf:
        return _as_gguf(model, name, shipped)
    if (published := publications(model, name)) and published[0].quantized:
        return published[0].quantized
    # Published FP4 mixtures of experts leave their attention as it was.
    spared: tuple[Part, ...] = ()
    if form.arithmetic == "fp4" and model.blocks_of(Experts):
        spared = ("attention",)
    return (*_only(shipped, spared), *_only(_converted(model, name), set(PARTS) - set(spared)))


def _as_gguf(model: Architecture, name: str, shipped: Sequence[Quantized]) -> tuple[Quantized, ...]:
    """A GGUF file keeps a checkpoint's MXFP4 experts, whatever its label says."""
    experts = _only([each for each in shipped if each.format == "mxfp4"], ["routed_experts"])
    if name == "mxfp4" and not experts:
        experts = (Quantized(format="mxfp4", parts=("routed_experts",)),)
    converted = _by_recipe(model, "q8_0", "mxfp4") if name == "mxfp4" else _converted(model, name)
    return (*experts, *_only(converted, set(PARTS) - {"routed_experts"} if experts else PARTS))


def _converted(model: Architecture, name: str) -> tuple[Quantized, ...]:
    """A 16-bit model after that format's usual tool has been over it."""
    form = PRECISIONS[name]
    if form.recipe:
        return _by_recipe(model, name, form.recipe)
    parts = PARTS if form.container == "mlx" else LAYER_PARTS
    return (Quantized(format=name, parts=parts),) if form.narrow else ()


def _by_recipe(model: Architecture, name: str, recipe: str) -> tuple[Quantized, ...]:
    head = matrix_bits(recipe, "head", model.width)
    table = matrix_bits(recipe, "embedding", model.width)
    if model.tied:
        table = table + head if model.head_saved_twice else head
    bits: dict[Part, float] = {"embedding": table, "head": head}
    sizes: dict[Part, list[tuple[int, float]]] = defaultdict(list)
    for block in model.blocks:
        for weights in block.weights(model.width):
            if (part := part_of(weights)) and weights.size:
                traits = _traits(model, block, part)
                each = matrix_bits(recipe, weights.module, weights.inputs, traits)
                sizes[part].append((block.count * weights.size, each))
    for part, pairs in sizes.items():
        bits[part] = sum(size * each for size, each in pairs) / sum(size for size, _ in pairs)
    return tuple(Quantized(format=name, parts=(part,), bits=each) for part, each in bits.items())


def _traits(model: Architecture, block: Sublayer, part: Part) -> list[str]:
    """What the rules of a GGUF recipe ask about a matrix."""
    experts = {each.experts for each in model.blocks_of(Experts)}
    traits = {
        "eight_experts": experts == {8},
        "experts": part == "routed_experts",
        "beside_experts": experts and part != "routed_experts",
        "ungrouped": not experts
        and isinstance(block, Attention)
        and block.heads < 4 * block.kv_heads,
    }
    return [trait for trait, holds in traits.items() if holds]


def _only(quantized: Sequence[Quantized], parts: Collection[str]) -> tuple[Quantized, ...]:
    cut = (
        each.model_copy(update={"parts": tuple(part for part in each.parts if part in parts)})
        for each in quantized
    )
    return tuple(each for each in cut if each.parts)


def _format(part: Part, quantized: Sequence[Quantized], wide_bytes: float) -> Format:
    fields = Format(wide_bytes)._asdict()
    for each in quantized:
        if part in each.parts:
            form = PRECISIONS[each.format]
            fields["bytes"] += each.share * ((each.bits or form.bits) / 8 - wide_bytes)
            fields["narrow"] += each.share * form.narrow
            fields["super_blocks"] += each.share * ("_k" in each.format or "iq" in each.format)
            if form.arithmetic and not each.weight_only:
                fields[form.arithmetic] += each.share
    return Format(**fields)
