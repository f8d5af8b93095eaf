"""A model with another depth, width or number of heads or experts.

The numbers of a shape may be arrays, traced ones too. They pass through the formulas of
`layers.py` unchecked, so a shape gives what a config.json with the same numbers gives.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweep.catalog.architecture import Architecture
from sweep.catalog.layers import Attention, Experts, Mlp, Sublayer
from sweep.physics.arrays import Array, library_of

# Families whose config sizes the shared experts with a key of their own. In the others, a shared
# expert is as wide as a routed one.
_OWN_SHARED_SIZE = ("qwen", "nemotron", "gemma", "granite", "minimax", "step")


class Shape(NamedTuple):
    """The settings `model_<field>`. A model's own is 0 where it has no such part."""

    layers: Array
    width: Array
    ffn_width: Array  # of one expert; in a dense model, of its MLPs
    kv_heads: Array
    experts: Array
    active_experts: Array


SHAPE_SETTINGS = tuple(f"model_{field}" for field in Shape._fields)


def shape_of(model: Architecture) -> Shape:
    """Where blocks of one kind differ, the commonest stands for them."""

    def usual(blocks: Sequence[Sublayer], field: str) -> int:
        return getattr(max(blocks, key=lambda block: block.count), field) if blocks else 0

    experts = model.blocks_of(Experts)
    return Shape(
        layers=model.layers,
        width=model.width,
        ffn_width=usual(experts or model.blocks_of(Mlp), "size"),
        kv_heads=usual(model.blocks_of(Attention), "kv_heads"),
        experts=usual(experts, "experts"),
        active_experts=usual(experts, "per_token"),
    )


def reshaped(model: Architecture, shape: Shape) -> Architecture:
    """An unchecked copy of `model` with that shape. Query heads and their size stay."""
    own, counts = shape_of(model), block_counts(model.blocks, model.layers, shape.layers)
    blocks = tuple(
        block.model_copy(update={"count": count, **_resized(model, block, own, shape)})
        for block, count in zip(model.blocks, counts, strict=True)
    )
    sizes = {"layers": shape.layers, "width": shape.width, "blocks": blocks}
    # Beside a traced array, JAX would take a Python integer as 32 bits.
    return model.model_copy(update={**sizes, "lookups": float(model.lookups)})


def whole_copy(model: Architecture, shape: Shape) -> Architecture:
    """`reshaped` for one shape, in integers, and under an id that nothing is published for."""

    def whole(record: Any) -> dict[str, int]:
        return {name: round(size) for name, size in record if isinstance(size, float)}

    copy = reshaped(model, shape)
    blocks = tuple(block.model_copy(update=whole(block)) for block in copy.blocks if block.count)
    return copy.model_copy(update={**whole(copy), "id": f"{model.id} (changed)", "blocks": blocks})


def _resized(model: Architecture, block: Sublayer, own: Shape, shape: Shape) -> dict[str, Any]:
    if isinstance(block, Attention) and block.kv_heads == own.kv_heads:
        return {"kv_heads": shape.kv_heads}
    if isinstance(block, Mlp) and not own.experts:
        return {"size": shape.ffn_width * (block.size / own.ffn_width)}
    if not isinstance(block, Experts):
        return {}
    changes = {
        "size": shape.ffn_width * (block.size / own.ffn_width),
        "experts": shape.experts * (block.experts / own.experts),
        "per_token": shape.active_experts * (block.per_token / own.active_experts),
    }
    if not block.shared_size % block.size and not model.model_type.startswith(_OWN_SHARED_SIZE):
        changes["shared_size"] = changes["size"] * (block.shared_size // block.size)
    return changes


def is_possible(model: Architecture) -> Any:
    """Of a `reshaped` model: what the blocks' own validators would ask, as flags."""
    possible: Any = True
    for attention in model.blocks_of(Attention):
        possible = possible & (attention.heads % attention.kv_heads == 0)
    for experts in model.blocks_of(Experts):
        possible = possible & (experts.per_token <= experts.experts)
    return possible


def block_counts(blocks: Sequence[Sublayer], old: int, new: Array) -> list[Array]:
    """How many of each block there are in `new` layers, where `old` layers hold `blocks`.

    Between whole numbers of layers the counts are interpolated, which gives them a gradient.
    """
    whole = library_of(new).floor(new)
    below, above = (_whole_counts(blocks, old, layers) for layers in (whole, whole + 1))
    return [low + (new - whole) * (high - low) for low, high in zip(below, above, strict=True)]


def _whole_counts(blocks: Sequence[Sublayer], old: int, new: Array) -> list[Array]:
    """Mixers share out the layers among themselves, and so do the feed-forward blocks."""
    counts = [block.count for block in blocks]
    if sum(counts) == old:  # Each layer is a single block.
        return _in_proportion(counts, old, new)
    found: dict[int, Array] = {}
    for feeds_forward in (False, True):
        group = [i for i, b in enumerate(blocks) if isinstance(b, Mlp | Experts) == feeds_forward]
        found |= zip(
            group, _group_counts([blocks[index] for index in group], old, new), strict=True
        )
    return [found[index] for index in range(len(blocks))]


def _group_counts(blocks: Sequence[Sublayer], old: int, new: Array) -> list[Array]:
    counts, library = [block.count for block in blocks], library_of(new)
    if len(counts) != 2 or sum(counts) != old:
        return _in_proportion(counts, old, new)
    first, second = counts
    # A few dense layers open a mixture of experts, however deep it is.
    if isinstance(blocks[0], Mlp) and isinstance(blocks[1], Experts) and first < old / 4:
        dense = library.minimum(new, first)
        return [dense, new - dense]
    # The second kind closes each period of layers, as full attention does among windows.
    if (period := old // second) > 1 and old // period == second:
        closing = library.floor((new + 0.5) / period)
        return [new - closing, closing]
    return _in_proportion(counts, old, new)


def _in_proportion(counts: Sequence[int], old: int, new: Array) -> list[Array]:
    """Round the running total, so that the counts add up."""
    totals = [
        library_of(new).round(sum(counts[:end]) * new / old) for end in range(len(counts) + 1)
    ]
    return [after - before for before, after in itertools.pairwise(totals)]
