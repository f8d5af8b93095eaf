"""The conditions under which an engine refuses to start, and the traits that they test."""

import functools
import math
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from sweep.catalog import layers
from sweep.catalog.architecture import Architecture, Quantized, part_of
from sweep.catalog.precisions import PRECISIONS

Subject = Literal["chip", "model", "weights", "cache", "decoding", "pool"]
SUBJECTS: tuple[Subject, ...] = get_args(Subject)

_ROW_PARALLEL = ("o_proj", "out_proj", "down_proj")


class Conditions(BaseModel):
    """Traits by subject. A subject matches if it has any one of those listed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    chip: tuple[str, ...] = ()  # vendors, families or ids
    model: tuple[str, ...] = ()  # see `model_traits`
    weights: tuple[str, ...] = ()  # words of `precision`, or containers
    cache: tuple[str, ...] = ()  # words of `kv_precision`
    decoding: tuple[str, ...] = ()  # see `decoding_traits`
    pool: tuple[Literal["main", "prefill"], ...] = ()

    def listed(self) -> dict[Subject, tuple[str, ...]]:
        return {subject: traits for subject in SUBJECTS if (traits := getattr(self, subject))}


class Refusal(Conditions):
    """It applies where every subject that it lists matches, and none of `unless` does."""

    reason: str  # a clause that follows the engine's name
    layout: str = "any"  # a key of `physics.placement.limits.FEATURES`
    unless: Conditions = Conditions()


@functools.lru_cache(maxsize=1024)
def model_traits(model: Architecture) -> frozenset[str]:
    """The config's `model_type`, and the kinds of layer that need kernels of their own."""
    latent = model.blocks_of(layers.LatentAttention)
    compressed = model.blocks_of(layers.CompressedAttention)
    kinds = {
        "latent": latent or compressed,
        "compressed": compressed,
        "sparse": compressed or any(block.indexer for block in latent),
        "windowed": any(getattr(block, "window", 0) for block in model.blocks),
        "recurrent": model.blocks_of(layers.Recurrent),
    }
    return frozenset((model.model_type, *(kind for kind, found in kinds.items() if found)))


def weight_traits(model: Architecture, precision: str) -> frozenset[str]:
    """Every format in the checkpoint, and the containers that those formats belong to."""
    formats = {precision}
    if precision in ("native", model.precision):
        formats = {model.precision, *(each.format for each in model.quantized)}
    return frozenset(formats | {PRECISIONS[name].container or name for name in formats})


def decoding_traits(
    model: Architecture, decoding: str, draft: Architecture | None
) -> frozenset[str]:
    """The word of `decoding`, and `other-vocabulary` for a draft that differs in that."""
    differs = decoding == "draft" and draft is not None and draft.vocabulary != model.vocabulary
    return frozenset((decoding, "other-vocabulary") if differs else (decoding,))


def groups_to_a_row(model: Architecture, quantized: Quantized, group: int, experts: bool) -> int:
    """The number that tp must divide, to leave whole groups of `quantized` on each chip.

    Only matrices that tp cuts along their rows count. 0, which everything divides, means no limit.
    """
    rows = [
        weights.inputs
        for block in model.blocks
        for weights in block.weights(model.width)
        if weights.module in _ROW_PARALLEL
        and weights.size
        and part_of(weights) in quantized.parts
        and (weights.part == "routed_experts") == experts
    ]
    return math.gcd(*(1 if row % group else row // group for row in rows))
