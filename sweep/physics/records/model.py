"""A model and the formats of its weights, as numbers. Flags are 0 or 1."""

from typing import NamedTuple

from sweep.physics.arrays import Array

UNLIMITED = 1e9
"""Stands for "no window": infinity would turn gradients into NaN."""


class Cache(NamedTuple):
    """One kind of cache that grows with the context, summed over the layers that keep it.

    The defaults describe no cache at all, and pad models that have fewer kinds than others.
    """

    elements: Array = 0.0  # in one entry, unsharded
    heads: Array = 1.0  # the most ways that tp can split an entry; 1 for a latent
    stride: Array = 1.0  # tokens to an entry; above 1 where attention is compressed
    window: Array = UNLIMITED  # the most entries kept
    reads: Array = UNLIMITED  # the most entries that a token attends to: a window or a top-k
    decode_flops: Array = 0.0  # for one token to attend to one entry
    prefill_flops: Array = 0.0  # the same in a prompt, where a latent is first expanded
    indexer: Array = 0.0  # flag: the keys of sparse attention, which every tp rank scores whole
    layers: Array = 0.0  # that keep it

    # An entry in a narrow format is a record with more in it than its elements.
    wide_elements: Array = 0.0  # of `elements`, those that stay at 16 bits: the rotary part
    scale_bytes: Array = 0.0
    always_fp8: Array = 0.0  # flag: it is narrow whatever the format of the other caches


class Model(NamedTuple):
    """A text model. Its parts are counts of parameters, and add up to the whole."""

    layers: Array  # as the config counts them; the unit of a pipeline
    width: Array
    vocabulary: Array
    heads: Array  # tp must divide them
    kv_heads: Array  # tp must divide them, or they tp; 1 for a latent
    max_context: Array

    embedding: Array  # the input table, and learned positions
    head: Array  # the output matrix, even where it is tied
    tied: Array  # flag: the head is the input table, and is stored once
    attention: Array  # split by tp; recurrent mixers count here
    key_value: Array  # projections that tp splits at most `kv_heads` ways
    attention_copied: Array  # whole on every tp rank: latent down-projections, indexers
    mlp: Array
    shared_experts: Array
    routed_experts: Array
    small: Array  # norms and routers: whole on every rank, and never quantised

    experts: Array  # in one layer; 1 in a dense model
    experts_per_token: Array  # 0 in a dense model

    sublayers: Array  # mixers and feed-forward blocks; each ends in one all-reduce
    expert_layers: Array
    dense_layers: Array  # of `layers`, those without routed experts; scaling leaves both alone
    shared_expert_layers: Array
    qk_norm_layers: Array
    latent_layers: Array
    recurrent_layers: Array
    indexer_layers: Array

    state: Array  # elements of fixed recurrent state in one sequence
    state_bytes: Array  # the same in bytes: 4 an element where the config asks for float32
    caches: tuple[Cache, ...]


class Format(NamedTuple):
    """How one part of a model is stored. All but `bytes` are shares of its parameters."""

    bytes: Array  # of one parameter, block scales included
    narrow: Array = 0.0  # stored in fewer than 16 bits
    fp8: Array = 0.0  # multiplied in this arithmetic, where the chip has it
    int8: Array = 0.0
    fp4: Array = 0.0
    super_blocks: Array = 0.0  # in GGUF's K and I types, whose scales are themselves quantised


class Formats(NamedTuple):
    attention: Format
    mlp: Format
    shared_experts: Format
    routed_experts: Format
    table_bytes: Array  # of one parameter of the input tables
    head_bytes: Array  # of one parameter of the output matrix
    wide_bytes: Array  # of an activation, a norm or a router: 4 in fp32, else 2
