"""How a model is served: the records that make up one configuration.

A field that is `None` marks a feature that no configuration in the grid uses. `None` is part of a
record's structure, so JAX compiles nothing for it. This module does not import JAX.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sweep.physics.arrays import Array
from sweep.physics.outcomes.pricing import PriceFit
from sweep.physics.records.chip import Chip
from sweep.physics.records.constants import Constants, Errors
from sweep.physics.records.model import Formats, Model
from sweep.physics.records.quality import QualityConstants, Score

if TYPE_CHECKING:
    from sweep.physics.records.observed import Observed

VARIED_CV = 0.5 / 3**0.5
"""Of `lengths = "varied"`: uniform from half to one and a half times the mean."""


DEGREES = ("tp", "pp", "dp", "ep", "dcp")
"""The parallel degrees. Each is a field of `Shard`, a part of a shard's label, and a result."""


class Shard(NamedTuple):
    tp: Array
    pp: Array
    dp: Array
    ep: Array
    dcp: Array | None = None  # tp chips over which a cache is split by token
    pipelined: Array | None = 1.0  # None where no layout has several stages
    auto_tp: Array | None = None  # flags: the degree is chosen to fit memory
    auto_pp: Array | None = None
    spatial: Array | None = None  # flag: SRAM chips, which split everything evenly


class Engine(NamedTuple):
    memory_utilization: Array
    prefill_chunk: Array
    reserve: Array  # flag: the engine sets memory aside for its own work
    supported: Array  # flag: it runs on this chip
    uniform_routing: Array | None = None  # flag: every expert is equally popular
    half_sums: Array | None = None  # flag: it sums in 16 bits, which doubles a GeForce card's rate
    pads_tokens: Array | None = None  # flag: its kernels multiply whole tiles of tokens
    one_stage_busy: Array | None = None  # flag: a decoding batch crosses a pipeline in one piece
    state_slots: Array | None = None  # recurrent states reserved for a sequence, if not just one
    state_share: Array | None = None  # of the cache, that its pool of such states may take


class Limits(NamedTuple):
    """What the engine will not do with this model, in these formats, on this chip."""

    refused: dict[str, Array]  # flags, by the feature of a layout that each refuses
    dense_tp: Array = 0.0  # tp must divide it to keep groups of quantised weights whole; 0 if any
    expert_tp: Array = 0.0  # the same for the chips that share one expert
    tower_bytes: Array = 0.0  # of vision and audio towers that it loads though nobody uses them
    obtainable: Array = 0.0  # flag: the checkpoints that it needs exist, or it makes them


class Pool(NamedTuple):
    """Chips of one kind in one layout, and the software on them."""

    chip: Chip
    shard: Shard
    engine: Engine
    constants: Constants
    limits: Limits = Limits({})


class Traffic(NamedTuple):
    batch: Array
    input_tokens: Array
    output_tokens: Array
    cached_tokens: Array
    shared_tokens: Array
    burst: Array | None = None
    fixed_lengths: Array | None = None  # flag: every answer has the same length
    request_rate: Array | None = None  # 0 where the batch is always full
    samples: Array = 1.0  # sequences that each request holds
    always_full: Array | None = None  # flag, where only some configurations have a rate
    input_cv: Array = VARIED_CV  # standard deviation over mean
    output_cv: Array = VARIED_CV
    arrival_cv: Array = 1.0  # the same for the gaps between arrivals
    prefix_hit: Array | None = None  # share of the input that is given as cached
    fetch_time: Array = 0.0  # to bring a prompt's cached part from the host or the disk
    idles: Array | None = None  # flag: an agent's conversation leaves the batch while tools run
    observed: "Observed | None" = None


class CacheTiers(NamedTuple):
    """Bytes of prefix cache that one replica has beyond its chips."""

    host: Array
    disk: Array


class Static(NamedTuple):
    full: Array  # flags
    timed: Array
    interval: Array


class Disaggregated(NamedTuple):
    used: Array  # flag
    pool: Pool


class Draft(NamedTuple):
    model: Model
    formats: Formats
    own_tables: Array  # flag: it stores an embedding and a head of its own
    scale: Array  # its size, as a multiple of `model`
    follows_scale: Array  # flag: it was derived from the served model


class Decoding(NamedTuple):
    speculative: Array  # flags
    diffusion: Array
    tokens: Array
    acceptance: Array
    supported: Array  # flag
    draft: Draft


class HostCompute(NamedTuple):
    """Flags: what the host computes. With neither, offloaded weights stream to the chip."""

    experts: Array
    layers: Array

    @property
    def computes(self) -> Array:
        return self.experts + self.layers


class Offload(NamedTuple):
    share: Array
    auto: Array | None = None  # flag: the least share that makes room
    host: HostCompute | None = None
    offered: Array = 1.0  # flag: the engine has an option for this kind of offload

    def settled(self, share: Array) -> "Offload":
        """With the number that `auto` came to."""
        return self._replace(share=share, auto=None)


class Strategy(NamedTuple):
    """Test-time compute. With no flag set, and one sample and round, it is a single answer."""

    best_of_n: Array = 0.0
    majority: Array = 0.0
    refine: Array = 0.0
    distill: Array = 0.0
    samples: Array = 1.0  # sequences side by side
    rounds: Array = 1.0  # refine: answers in all; distill: rounds of drafts before the answer
    summary_tokens: Array = 0.0
    verifier_accuracy: Array = 1.0


class Task(NamedTuple):
    agent: Array  # flags
    voice: Array
    steps: Array
    tool_time: Array
    tool_tokens: Array
    mistake_time: Array
    overhead: Array
    deadline: Array
    precomputed: Array


class Quality(NamedTuple):
    score: Score
    weight_loss: Array
    cache_loss: Array
    constants: QualityConstants


class Pricing(NamedTuple):
    estimated: Array  # flag: the chip is priced from its data sheet
    fit: PriceFit


class Reshaped(NamedTuple):
    """Where settings give `model` another shape: what is known of it, and of the real model."""

    changed: Array  # flags
    possible: Array
    real_parameters: Array
    real_active_parameters: Array


class Configuration(NamedTuple):
    model: Model
    formats: Formats
    kv_bytes: Array
    pool: Pool
    traffic: Traffic
    utilization: Array
    quality: Quality
    errors: Errors
    scale: Array | None = None
    reshaped: Reshaped | None = None
    pricing: Pricing | None = None
    static: Static | None = None
    disaggregated: Disaggregated | None = None
    decoding: Decoding | None = None
    offload: Offload | None = None
    strategy: Strategy | None = None
    task: Task | None = None
    # A user's formulas: from this configuration and its results to further results.
    derived: Callable[..., dict[str, Array]] | None = None
    cache_tiers: CacheTiers | None = None
