"""The kinds of block that a model is built from: what each stores, caches and computes.

`shapes.py` puts arrays in place of the width, the counts, the KV heads, the experts and the sizes
of feed-forward blocks. The formulas may do arithmetic on those, but must not branch on them.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sweep.physics.records.model import UNLIMITED, Cache

MAX_LAYERS = 2048
MAX_SIZE = 2**24
MAX_TOKENS = 10**9

Size = Annotated[int, Field(ge=1, le=MAX_SIZE, strict=True)]
SizeOrNone = Annotated[int, Field(ge=0, le=MAX_SIZE, strict=True)]
Tokens = Annotated[int, Field(ge=0, le=MAX_TOKENS, strict=True)]
Elements = Annotated[int, Field(ge=0, le=MAX_SIZE**2, strict=True)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Weights(NamedTuple):
    """Parameters of one block, under their field of `Model` and their name in a checkpoint."""

    part: str
    module: str
    size: int
    inputs: int = 0  # the length of a matrix's rows, along which formats form their groups


def _matrix(part: str, module: str, inputs: int, outputs: int) -> Weights:
    return Weights(part, module, inputs * outputs, inputs)


class Sublayer(Frozen):
    """`count` mixers or feed-forward blocks of one shape."""

    count: Annotated[int, Field(ge=1, le=MAX_LAYERS, strict=True)]
    norms: SizeOrNone = 1  # vectors of the model's width: norm weights and biases

    def weights(self, width: int) -> Iterator[Weights]:
        raise NotImplementedError

    def caches(self) -> Iterator[Cache]:
        return iter(())


def _float32_scales(elements: int) -> int:
    """Bytes of the scales in an FP8 record that has one for each 128 elements."""
    return 4 * math.ceil(elements / 128)


class Indexer(Frozen):
    """Scores every cached entry cheaply, so that attention reads only the best `top_k`."""

    heads: Size
    head_dim: Size
    top_k: Size
    borrowed: bool = False  # reuses an earlier layer's choice, with no weights or keys of its own
    wide_keys: bool = False  # engines keep its keys at 16 bits, not in FP8

    def query_weights(self, width: int, query_rank: int) -> int:
        return self.heads * ((query_rank or width) * self.head_dim + width)

    def cache(self, stride: int = 1) -> Cache:
        """Its keys keep their own format, whatever the format of the other caches."""
        flops = 2 * self.heads * self.head_dim
        return Cache(
            elements=self.head_dim,
            stride=stride,
            decode_flops=flops,
            prefill_flops=flops,
            indexer=1,
            layers=1,
            wide_elements=self.head_dim if self.wide_keys else 0,
            scale_bytes=0 if self.wide_keys else _float32_scales(self.head_dim),
            always_fp8=1,
        )


class Attention(Sublayer):
    """Multi-head, grouped-query or multi-query attention."""

    kind: Literal["attention"]
    heads: Size
    kv_heads: Size
    head_dim: Size
    value_dim: SizeOrNone = 0  # where it is not `head_dim`
    window: Tokens = 0
    chunked: bool = False  # the window starts afresh at each multiple of its length
    bias: bool = False  # on queries, keys and values
    qk_norm: Literal["none", "head", "layer"] = "none"
    output_gate: bool = False
    keys_are_values: bool = False  # one projection for both, though both are cached
    borrows_cache: bool = False  # attends to an earlier layer's keys and values
    indexer: Indexer | None = None

    @model_validator(mode="after")
    def _heads_form_groups(self) -> Self:
        if self.heads % self.kv_heads:
            raise ValueError(f"{self.kv_heads} key-value heads do not divide {self.heads} heads")
        return self

    def weights(self, width: int) -> Iterator[Weights]:
        inputs, value_dim = width + self.bias, self.value_dim or self.head_dim
        queries = self.heads * (self.head_dim + self.output_gate * value_dim)
        yield Weights("attention", "q_proj", inputs * queries, width)
        yield _matrix("attention", "o_proj", self.heads * value_dim, width)
        if not self.borrows_cache:
            yield Weights("key_value", "k_proj", inputs * self.kv_heads * self.head_dim, width)
        if not (self.borrows_cache or self.keys_are_values):
            yield Weights("key_value", "v_proj", inputs * self.kv_heads * value_dim, width)
        normed_heads = {"none": 0, "head": 2, "layer": self.heads + self.kv_heads}[self.qk_norm]
        yield Weights("small", "qk_norm", normed_heads * self.head_dim)
        if index := own_indexer(self):
            yield _matrix("attention_copied", "indexer", width, (index.heads + 1) * index.head_dim)

    def caches(self) -> Iterator[Cache]:
        pair = self.head_dim + (self.value_dim or self.head_dim)
        window = self.window or UNLIMITED
        reads = window / 2 if self.chunked and self.window else window
        yield Cache(
            elements=0 if self.borrows_cache else self.kv_heads * pair,
            heads=self.kv_heads,
            window=window,
            reads=min(reads, self.indexer.top_k) if self.indexer else reads,
            decode_flops=2 * self.heads * pair,
            prefill_flops=2 * self.heads * pair,
            layers=not self.borrows_cache,
        )
        if index := own_indexer(self):
            yield index.cache()


class LatentAttention(Sublayer):
    """Multi-head latent attention (MLA): all heads share one cached latent and one rope key."""

    kind: Literal["latent"]
    heads: Size
    query_rank: SizeOrNone = 0
    kv_rank: Size
    nope_dim: SizeOrNone
    rope_dim: SizeOrNone
    value_dim: Size
    window: Tokens = 0
    output_gate: bool = False
    indexer: Indexer | None = None

    def weights(self, width: int) -> Iterator[Weights]:
        queries = self.heads * (self.nope_dim + self.rope_dim)
        expanded = self.heads * (self.nope_dim + self.value_dim)
        yield _matrix("attention_copied", "q_a_proj", width, self.query_rank)
        yield _matrix("attention", "q_b_proj", self.query_rank or width, queries)
        yield _matrix("attention_copied", "kv_a_proj", width, self.kv_rank + self.rope_dim)
        yield _matrix("attention", "kv_b_proj", self.kv_rank, expanded)
        yield _matrix("attention", "o_proj", self.heads * self.value_dim, width)
        yield _matrix("attention", "g_proj", width, self.output_gate * self.heads * self.value_dim)
        yield Weights("small", "norm", self.query_rank + self.kv_rank)
        if index := own_indexer(self):
            size = index.query_weights(width, self.query_rank) + width * index.head_dim
            yield Weights("attention_copied", "indexer", size)
            yield Weights("small", "norm", 2 * index.head_dim)

    def caches(self) -> Iterator[Cache]:
        absorbed = 2 * self.heads * (2 * self.kv_rank + self.rope_dim)
        expanded = 2 * self.heads * (self.nope_dim + self.rope_dim + self.value_dim)
        window = self.window or UNLIMITED
        yield Cache(
            elements=self.kv_rank + self.rope_dim,
            window=window,
            reads=min(window, self.indexer.top_k) if self.indexer else window,
            decode_flops=absorbed,
            # Each token picks its own entries, so sparse attention can't share an expansion.
            prefill_flops=absorbed if self.indexer else expanded,
            layers=1,
            # Sparse kernels narrow only the latent. Dense ones narrow all, under a single scale.
            wide_elements=self.rope_dim if self.indexer else 0,
            scale_bytes=_float32_scales(self.kv_rank) if self.indexer else 0,
        )
        if index := own_indexer(self):
            yield index.cache()


class CompressedAttention(Sublayer):
    """One head that is both key and value: a window of tokens, then one entry for every `ratio`."""

    kind: Literal["compressed"]
    heads: Size
    head_dim: Size
    query_rank: Size
    output_rank: Size
    output_groups: Size
    window: Size
    ratio: SizeOrNone = 0  # 0 keeps the window alone
    rope_dim: SizeOrNone = 64  # the part of a head that a narrow cache leaves at 16 bits
    indexer: Indexer | None = None

    def weights(self, width: int) -> Iterator[Weights]:
        inner = self.heads * self.head_dim
        yield _matrix("attention_copied", "q_a_proj", width, self.query_rank)
        yield _matrix("attention", "q_b_proj", self.query_rank, inner)
        yield _matrix("attention_copied", "kv_a_proj", width, self.head_dim)
        outputs = self.output_rank * (inner + self.output_groups * width)
        yield Weights("attention", "o_proj", outputs)
        yield Weights("small", "norm", self.query_rank + self.head_dim + self.heads)
        if self.ratio:
            yield Weights("attention_copied", "compressor", self._compressor(width, self.head_dim))
        if index := own_indexer(self):
            size = index.query_weights(width, self.query_rank)
            yield Weights(
                "attention_copied", "indexer", size + self._compressor(width, index.head_dim)
            )

    def _compressor(self, width: int, entry: int) -> int:
        spans = 2 if self.indexer else 1  # indexed entries overlap their neighbours
        return spans * entry * (2 * width + self.ratio) + entry

    def caches(self) -> Iterator[Cache]:
        flops = 4 * self.heads * self.head_dim
        entry = Cache(
            elements=self.head_dim,
            decode_flops=flops,
            prefill_flops=flops,
            layers=1,
            wide_elements=min(self.rope_dim, self.head_dim),
            scale_bytes=math.ceil(self.head_dim / 64),  # one byte for each 64 elements
        )
        yield entry._replace(window=self.window, reads=self.window)
        if self.ratio:
            reads = self.indexer.top_k if self.indexer else UNLIMITED
            yield entry._replace(stride=self.ratio, reads=reads)
        if index := own_indexer(self):
            yield index.cache(self.ratio or 1)


def own_indexer(block: Attention | LatentAttention | CompressedAttention) -> Indexer | None:
    return block.indexer if block.indexer and not block.indexer.borrowed else None


class Recurrent(Sublayer):
    """A mixer with a fixed state: Mamba, a gated delta net, linear attention or a convolution."""

    kind: Literal["recurrent"]
    heads: Size
    projected: Size  # outputs of all its input projections
    inner: Size  # inputs of its output projection
    other: Elements = 0  # parameters that don't grow with the model's width
    state: Elements
    float32_state: Elements = 0  # of `state`, the elements that are kept in float32

    @property
    def state_bytes(self) -> int:
        return 2 * (self.state + min(self.float32_state, self.state))

    def weights(self, width: int) -> Iterator[Weights]:
        yield Weights("attention", "in_proj", width * self.projected + self.other, width)
        yield _matrix("attention", "out_proj", self.inner, width)


def _feed_forward(part: str, width: int, size: int, gated: bool, bias: bool) -> Iterator[Weights]:
    for module in ("gate_proj", "up_proj") if gated else ("up_proj",):
        yield Weights(part, module, (width + bias) * size, width)
    yield Weights(part, "down_proj", (size + bias * (size > 0)) * width, size)


class Mlp(Sublayer):
    kind: Literal["mlp"]
    size: Size
    gated: bool = True
    bias: bool = False

    def weights(self, width: int) -> Iterator[Weights]:
        return _feed_forward("mlp", width, self.size, self.gated, self.bias)


class Experts(Sublayer):
    kind: Literal["experts"]
    experts: Size
    per_token: Size
    size: Size
    shared_size: SizeOrNone = 0  # of all the shared experts together
    latent: SizeOrNone = 0  # the routed experts' input width, where it is not the model's
    gated: bool = True
    bias: bool = False

    @model_validator(mode="after")
    def _enough_experts(self) -> Self:
        if self.per_token > self.experts:
            raise ValueError(f"a token cannot use {self.per_token} of {self.experts} experts")
        return self

    def weights(self, width: int) -> Iterator[Weights]:
        shape = (self.gated, self.bias)
        for one in _feed_forward("routed_experts", self.latent or width, self.size, *shape):
            yield one._replace(size=one.size * self.experts)
        yield from _feed_forward("shared_experts", width, self.shared_size, *shape)
        yield _matrix("shared_experts", "latent_proj", width, 2 * self.latent)
        yield Weights("small", "router", (width + self.bias) * self.experts)


Attending = Attention | LatentAttention | CompressedAttention
Mixer = Attending | Recurrent
FeedForward = Mlp | Experts
AnyBlock = Annotated[Mixer | FeedForward, Field(discriminator="kind")]
