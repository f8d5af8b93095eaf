"""The record of a model. Result files store it, so its fields are a file format."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, Field, ValidationError, model_validator

from sweep.catalog import layers as kinds
from sweep.catalog.layers import AnyBlock, Elements, Frozen, Size, SizeOrNone, Sublayer
from sweep.catalog.precisions import OTHER_SPELLINGS, PRECISIONS, Container, find_precision
from sweep.errors import SweepError, quoted
from sweep.physics.records.model import Cache, Model

MAX_PARAMETERS = 1e16

Part = Literal["attention", "mlp", "shared_experts", "routed_experts", "embedding", "head"]
PARTS: tuple[Part, ...] = get_args(Part)
LAYER_PARTS = PARTS[:4]

B = TypeVar("B", bound=Sublayer)


def _known_precision(name: str) -> str:
    known = OTHER_SPELLINGS.get(name.lower(), name.lower())
    find_precision(known)
    return known


PrecisionName = Annotated[str, AfterValidator(_known_precision)]


def part_of(weights: kinds.Weights) -> Part | None:
    """The part whose format these weights take. Norms and routers have none: they stay wide."""
    if weights.part == "small":
        return None
    return next((part for part in PARTS if part == weights.part), "attention")


class Quantized(Frozen):
    """A share of each of some parts that a checkpoint stores in one format."""

    format: PrecisionName
    parts: tuple[Part, ...] = LAYER_PARTS
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    bits: Annotated[float, Field(ge=1, le=64)] | None = None  # with scales, if not the usual
    weight_only: bool = False
    group: SizeOrNone | None = None  # weights of a row that share a scale, if not the usual
    square_blocks: bool = False  # a scale also spans `group` rows, as in block FP8

    @property
    def group_size(self) -> int:
        """Tensor parallelism must not split a group. 0 where a row or a matrix shares a scale."""
        return PRECISIONS[self.format].group if self.group is None else self.group


class Architecture(Frozen):
    """A text model: its tables, a few kinds of block with counts, and how it is stored."""

    id: str
    label: str
    source: str = ""
    layers: Annotated[int, Field(ge=1, le=kinds.MAX_LAYERS, strict=True)]
    width: Size
    vocabulary: Size
    max_context: Annotated[kinds.Tokens, Field(ge=1)]
    tied: bool = False
    head_saved_twice: bool = False  # though tied, it has its own tensor, which a GGUF file keeps
    positions: SizeOrNone = 0  # rows of a learned position table
    lookups: Elements = 0  # parameters of any other input tables
    blocks: Annotated[tuple[AnyBlock, ...], Field(min_length=1, max_length=256)]
    mtp_layers: SizeOrNone = 0
    model_type: str = ""  # as its config has it
    tower_parameters: Elements = 0  # of vision and audio towers, which `parameters` leaves out
    remote_code: bool = False  # engines load it only if they may run the checkpoint's own code
    container: Container | None = None  # the kind of checkpoint whose tensors gave `quantized`
    precision: PrecisionName = "bf16"
    # Left empty, a narrow `precision` covers what that format's usual tool would quantise.
    quantized: Annotated[tuple[Quantized, ...], Field(max_length=64)] = ()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.mixers:
            raise ValueError("it has no attention or recurrent block")
        if self.parameters > MAX_PARAMETERS:
            raise ValueError(f"it is past the limit of {MAX_PARAMETERS:.0e} parameters")
        for part in PARTS:
            if sum(each.share for each in self.quantized if part in each.parts) > 1.001:
                raise ValueError(f"the quantized shares of {part} add up to more than 1")
        return self

    def part_sizes(self) -> dict[Part, int]:
        """Parameters in each part that a format can apply to."""
        sizes = self._parts()
        sizes["attention"] += sizes["key_value"] + sizes["attention_copied"]
        return {part: sizes[part] for part in PARTS}

    def changed(self, **fields: Any) -> "Architecture":
        """A validated copy with other values in `fields`."""
        with plain_errors():
            return Architecture.model_validate({**dict(self), **fields})

    def blocks_of(self, kind: type[B]) -> list[B]:
        return [block for block in self.blocks if isinstance(block, kind)]

    @property
    def mixers(self) -> list[kinds.Mixer]:
        return [block for block in self.blocks if isinstance(block, kinds.Mixer)]

    @property
    def vision(self) -> bool:
        """Whether the checkpoint also holds a vision or audio tower."""
        return self.tower_parameters > 0

    @property
    def parameters(self) -> int:
        return self._parts().total() - self.tied * self.vocabulary * self.width

    @property
    def active_parameters(self) -> int:
        """All but the routed experts that a token skips. The input table counts."""
        return self.parameters - sum(
            block.count * weights.size // block.experts * (block.experts - block.per_token)
            for block in self.blocks_of(kinds.Experts)
            for weights in block.weights(self.width)
            if weights.part == "routed_experts"
        )

    def numbers(self) -> Model:
        """The record that the physics works on. It also serves the arrays of a reshaped model."""
        recurrent = self.blocks_of(kinds.Recurrent)
        fields = {
            "layers": self.layers,
            "width": self.width,
            "vocabulary": self.vocabulary,
            "max_context": self.max_context,
            "tied": self.tied,
            "state": sum(block.count * block.state for block in recurrent),
            "state_bytes": sum(block.count * block.state_bytes for block in recurrent),
            **self._parts(),
            **self._heads(),
            **self._routing(),
            **self._block_counts(),
        }
        floats = {name: 1.0 * value for name, value in fields.items()}
        return Model(**floats, caches=_merged_caches(self.blocks))

    def _parts(self) -> Counter[str]:
        table = self.vocabulary * self.width
        parts = Counter(dict.fromkeys((*LAYER_PARTS, "key_value", "attention_copied"), 0))
        parts.update(embedding=table + self.positions * self.width + self.lookups, head=table)
        parts["small"] = self.width * (1 + sum(block.count * block.norms for block in self.blocks))
        for block in self.blocks:
            for weights in block.weights(self.width):
                parts[weights.part] = parts[weights.part] + block.count * weights.size
        return parts

    def _heads(self) -> dict[str, int]:
        attending = [block for block in self.blocks if isinstance(block, kinds.Attending)]
        heads = functools.reduce(math.gcd, (block.heads for block in attending or self.mixers))
        if not attending:
            return {"heads": heads, "kv_heads": heads}
        most = kv_heads = 0
        for block in attending:  # The commonest block's, found by arithmetic that arrays can do.
            more = block.count > most
            kv_heads = kv_heads + more * (getattr(block, "kv_heads", 1) - kv_heads)
            most = most + more * (block.count - most)
        return {"heads": heads, "kv_heads": kv_heads}

    def _routing(self) -> dict[str, float]:
        blocks = self.blocks_of(kinds.Experts)
        dense = _count(blocks) == 0
        layers = _count(blocks) + dense
        return {
            "experts": (sum(block.count * block.experts for block in blocks) + dense) / layers,
            "experts_per_token": sum(block.count * block.per_token for block in blocks) / layers,
        }

    def _block_counts(self) -> dict[str, int]:
        experts, attention = self.blocks_of(kinds.Experts), self.blocks_of(kinds.Attention)
        latent = self.blocks_of(kinds.LatentAttention) + self.blocks_of(kinds.CompressedAttention)
        return {
            "sublayers": _count(self.blocks),
            "expert_layers": _count(experts),
            "dense_layers": (self.layers - _count(experts)) * (self.layers > _count(experts)),
            "shared_expert_layers": sum(one.count * (one.shared_size > 0) for one in experts),
            "qk_norm_layers": _count(block for block in attention if block.qk_norm != "none"),
            "latent_layers": _count(latent),
            "recurrent_layers": _count(self.blocks_of(kinds.Recurrent)),
            "indexer_layers": _count(
                each for each in attention + latent if kinds.own_indexer(each)
            ),
        }


def _count(blocks: Iterable[Sublayer]) -> int:
    return sum(block.count for block in blocks)


def _merged_caches(blocks: Iterable[Sublayer]) -> tuple[Cache, ...]:
    """Sum the caches that differ only in size. A model with none gets one that is empty."""
    additive = [
        "elements",
        "decode_flops",
        "prefill_flops",
        "layers",
        "wide_elements",
        "scale_bytes",
    ]
    totals: dict[tuple[object, ...], Cache] = {}
    for block in blocks:
        for cache in block.caches():
            empty = cache._replace(**dict.fromkeys(additive, 0))
            # The blocks of a reshaped model share one array of heads, which has no hash.
            kind = tuple(one if isinstance(one, int | float) else id(one) for one in empty)
            total = totals.get(kind, empty)
            sums = {n: getattr(total, n) + block.count * getattr(cache, n) for n in additive}
            totals[kind] = total._replace(**sums)
    merged = [Cache(*(1.0 * number for number in total)) for total in totals.values()]
    return tuple(sorted(merged, key=lambda cache: (cache.indexer, -cache.window))) or (Cache(),)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a record's first validation error into a `SweepError`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] != "value_error":
            cause = f"{quoted('.'.join(map(str, first['loc'])))}: {quoted(cause, 200)[1:-1]}"
            cause += "" if first["type"] == "missing" else f", not {quoted(first['input'])}"
        raise SweepError(f"not a possible model ({cause}). Mend that value.") from None
