"""The time of one pass through a model.

`step_costs` works out everything that does not depend on the batch, and `step` does the little
that does. In a sweep, the first runs over far fewer points than the second.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import TINY, at_least, materialize, none_of, per
from sweep.physics.placement.memory import attention_parameters, weight_bytes
from sweep.physics.placement.model_size import routed_share
from sweep.physics.records.configuration import Pool
from sweep.physics.records.model import Format, Formats, Model
from sweep.physics.step.attention import split_roofline
from sweep.physics.step.host import HostCosts, host_turn
from sweep.physics.step.network import Network, network
from sweep.physics.step.tiles import Tiles, rereading, tiles

KERNELS_A_SUBLAYER = 4.5
KERNELS_A_QK_NORM = 2.0
KERNELS_A_SHARED_EXPERT = 3.0
INDEXER_MIXERS = 2.0
"""An indexer launches about as much as two latent mixers, before it chooses its entries."""

THIN_EXPERT_BYTES = 20e6
"""The size of an expert's slice that has half of `wide_expert_gain`."""

POPULARITY_SHAPE = 1.5
"""Of the gamma distribution of experts' popularity. `_idle_share` has it as a square root."""

FLOOR_WIDTH = 4096.0
"""`layer_latency` holds up to this width, and grows with the square root beyond it."""


class TimeBreakdown(NamedTuple):
    """Seconds, by what they are spent on. The names are those of `bottleneck`."""

    weights: Array = 0.0
    cache: Array = 0.0
    compute: Array = 0.0
    network: Array = 0.0
    overhead: Array = 0.0
    prefill: Array = 0.0
    host_link: Array = 0.0

    @property
    def total(self) -> Array:
        return sum(self[1:], start=self[0])

    def times(self, factor: Array) -> "TimeBreakdown":
        return TimeBreakdown(*(part * factor for part in self))

    def plus(self, other: "TimeBreakdown") -> "TimeBreakdown":
        return TimeBreakdown(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class StepWork(NamedTuple):
    """What one step holds."""

    tokens: Array
    rank_tokens: Array  # on the busiest dp rank
    outputs: Array  # of those, the ones that need logits
    sequences: Array
    cache: Array  # seconds of attention on that rank, reading and computing
    attention: Array


class Experts(NamedTuple):
    read_all: Array
    stream_all: Array
    per_token: Array
    picked: Array  # the share that one token visits
    spread: Array
    imbalance: Array
    uniform: Array | None


class StepCosts(NamedTuple):
    floor: Array
    per_sequence: Array
    dense_read: Array
    dense_stream: Array
    dense_per_token: Array
    head_per_token: Array
    activations_per_token: Array
    experts: Experts
    network: Network
    tiles: Tiles | None = None
    host: HostCosts | None = None


def _narrow_arithmetic(form: Format, pool: Pool) -> list[tuple[Array, Array, Array]]:
    """For each narrow arithmetic: the share of a part that runs in it, its peak and shortfall."""
    chip, constants = pool.chip, pool.constants
    kinds = (
        (form.fp8, chip.flops_fp8, constants.fp8_shortfall),
        (form.int8, chip.flops_int8, constants.fp8_shortfall),
        (form.fp4, chip.flops_fp4, constants.fp4_shortfall),
    )
    # Missing arithmetic leaves the format weight-only. Slow arithmetic gives way to 16 bits.
    return [
        (share * (peak > 0), at_least(peak, chip.flops_bf16), shortfall)
        for share, peak, shortfall in kinds
    ]


def _quantized_share(form: Format, pool: Pool) -> Array:
    return sum(share for share, _, _ in _narrow_arithmetic(form, pool))


def _unpacked_share(form: Format, pool: Pool) -> Array:
    """The share of a part that is weight-only: widened to 16 bits before each multiplication."""
    return form.narrow - _quantized_share(form, pool)


def _multiplying(count: Array, form: Format, formats: Formats, pool: Pool) -> Array:
    """Seconds at peak to pass one token through `count` parameters."""
    wide = per(2 * count, pool.chip.flops_bf16)
    saved = sum(
        share * (1 - shortfall) * (wide - per(2 * count, peak))
        for share, peak, shortfall in _narrow_arithmetic(form, pool)
    )
    return (wide - saved) * formats.wide_bytes / 2


def _floor(model: Model, formats: Formats, pool: Pool) -> Array:
    constants = pool.constants
    kernels = (
        KERNELS_A_SUBLAYER * model.sublayers
        + KERNELS_A_QK_NORM * model.qk_norm_layers
        + KERNELS_A_SHARED_EXPERT * model.shared_expert_layers
    )
    mixers = model.latent_layers + model.recurrent_layers + INDEXER_MIXERS * model.indexer_layers
    layers = model.sublayers / 2
    quantized = (
        layers * _quantized_share(formats.attention, pool)
        + (layers - model.expert_layers) * _quantized_share(formats.mlp, pool)
        + model.expert_layers * _quantized_share(formats.routed_experts, pool)
    )
    crossing = xp.sqrt(at_least(model.width / FLOOR_WIDTH, 1.0))
    return (
        constants.step_time
        + constants.kernel_time * kernels
        + constants.expert_kernel_time * model.expert_layers * (2 + model.experts / 128) / 3
        + constants.mixer_kernel_time * mixers
        + constants.indexer_kernel_time * model.indexer_layers
        + constants.quantize_time * quantized
        + pool.chip.layer_latency * layers * crossing
    )


def _streaming(size: Array, offload: Array, pool: Pool) -> Array:
    rate = at_least(pool.chip.host_bandwidth, 1.0) * pool.constants.network_efficiency
    return offload * size / rate


def _expert_bandwidth(model: Model, pool: Pool, size: Array) -> Array:
    """Bytes a second. The larger an expert's slice on a chip, the more it is like a dense layer."""
    constants = pool.constants
    slices = at_least(model.expert_layers * model.experts / pool.shard.ep, 1.0)
    wide = 1 - 1 / (1 + size / (slices * THIN_EXPERT_BYTES))
    gain = constants.wide_expert_gain * (constants.weight_bandwidth - constants.expert_bandwidth)
    return pool.chip.memory_bandwidth * (constants.expert_bandwidth + wide * gain)


def _experts(model: Model, formats: Formats, pool: Pool, size: Array, offload: Array) -> Experts:
    shard, constants, form = pool.shard, pool.constants, formats.routed_experts
    unpacking = 1 + constants.expert_unpacking * _unpacked_share(form, pool)
    visited = model.routed_experts * routed_share(model) / (shard.tp * shard.dp)
    efficiency = constants.expert_compute
    if pool.engine.pads_tokens is not None:
        efficiency = xp.where(pool.engine.pads_tokens > 0, constants.dense_compute, efficiency)
    computing = _multiplying(visited, form, formats, pool) / efficiency
    read_again = rereading(pool) * routed_share(model) * per(size, pool.chip.memory_bandwidth)
    # The busiest of ep groups exceeds the mean by about √(2 ln ep) standard deviations.
    extreme = xp.sqrt(2 * xp.log(shard.ep) * shard.ep / model.experts + TINY)
    return Experts(
        read_all=unpacking * per(size, _expert_bandwidth(model, pool, size)),
        stream_all=_streaming(size, offload, pool),
        per_token=unpacking * computing + read_again,
        picked=routed_share(model),
        spread=constants.routing_spread,
        imbalance=constants.expert_imbalance * extreme,
        uniform=pool.engine.uniform_routing,
    )


def step_costs(model: Model, formats: Formats, pool: Pool, offload: Array) -> StepCosts:
    chip, shard, constants = pool.chip, pool.shard, pool.constants
    sizes = weight_bytes(model, formats, shard)
    dense_parts = (
        (attention_parameters(model, shard), formats.attention),
        (model.mlp / shard.tp, formats.mlp),
        (model.shared_experts / shard.tp, formats.shared_experts),
    )
    read = sizes.small + sizes.head
    computing: Array = 0.0
    for count, form in dense_parts:
        unpacking = 1 + constants.dense_unpacking * _unpacked_share(form, pool)
        scales = constants.fp4_reading * form.fp4 * (chip.flops_fp4 > 0)
        read = read + (unpacking + scales) * count * form.bytes
        computing = computing + unpacking * _multiplying(count, form, formats, pool)

    head = _multiplying(model.head / shard.tp, Format(formats.head_bytes), formats, pool)
    routed = model.experts_per_token * model.expert_layers / xp.sqrt(shard.ep)
    passes = constants.activation_passes * model.sublayers
    passes = passes + constants.expert_activation_passes * routed
    token_bytes = model.width * formats.wide_bytes
    sent_bytes = token_bytes * (1 - _quantized_share(formats.routed_experts, pool) / 2)
    read_again = rereading(pool) * per(sizes.dense, chip.memory_bandwidth)
    return StepCosts(
        floor=_floor(model, formats, pool),
        per_sequence=constants.sequence_time,
        dense_read=per(read, chip.memory_bandwidth * constants.weight_bandwidth),
        dense_stream=_streaming(sizes.dense + sizes.head, offload, pool),
        dense_per_token=computing / constants.dense_compute + read_again,
        head_per_token=head / constants.dense_compute,
        activations_per_token=per(passes * token_bytes, chip.memory_bandwidth),
        experts=_experts(model, formats, pool, sizes.routed_experts, offload),
        network=network(model, pool, token_bytes, sent_bytes),
        tiles=tiles(formats, pool),
    )


def _idle_share(experts: Experts, tokens: Array) -> Array:
    """The share of the experts that none of `tokens` picks."""
    further = at_least(tokens - 1, 0.0)
    crowding = 1 + further * (experts.picked * experts.spread / POPULARITY_SHAPE)
    missed = 1 / (crowding * xp.sqrt(crowding))
    if experts.uniform is not None:
        missed = xp.where(experts.uniform > 0, none_of(experts.picked, further), missed)
    return (1 - experts.picked) * missed


def step(costs: StepCosts, work: StepWork) -> TimeBreakdown:
    """One micro-batch through every stage."""
    experts = costs.experts
    idle = _idle_share(experts, work.tokens)
    touched = 1 - idle
    straggling = 1 + experts.imbalance * xp.sqrt(idle / at_least(touched, 1e-6) + TINY)
    touched, straggling = materialize((touched, straggling))

    dense_tokens, expert_tokens = work.rank_tokens, work.tokens
    if costs.tiles is not None:
        dense_tokens = costs.tiles.dense.added_to(dense_tokens)
        expert_tokens = costs.tiles.expert_tokens(expert_tokens, experts.picked, touched)
    dense_computing = costs.dense_per_token * dense_tokens + costs.head_per_token * work.outputs
    dense_read, dense_compute = split_roofline(costs.dense_read, dense_computing)
    expert_read, expert_compute = split_roofline(
        experts.read_all * touched, experts.per_token * expert_tokens
    )
    cache, host_link = work.cache, costs.dense_stream + experts.stream_all * touched
    if costs.host is not None:
        turn = host_turn(costs.host, work.tokens, touched, cache)
        dense_read, dense_compute = turn.dense * dense_read, turn.dense * dense_compute
        straggling, cache = turn.experts * straggling, turn.cache * cache
        host_link = turn.streamed * host_link + turn.seconds

    activations = costs.activations_per_token * work.rank_tokens
    weights = materialize(dense_read + straggling * expert_read)
    compute = materialize(
        dense_compute + straggling * expert_compute + work.attention + activations
    )
    return TimeBreakdown(
        weights=weights,
        cache=cache,
        compute=compute,
        network=costs.network.time(
            work.tokens, work.rank_tokens, work.outputs, weights + cache + compute
        ),
        overhead=costs.floor + costs.per_sequence * work.sequences,
        host_link=host_link,
    )
