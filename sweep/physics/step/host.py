"""The time of the experts or layers that the host holds and computes.

The host and the chip take turns, so their times add. For a step of many tokens, llama.cpp instead
copies the weights that the step touches to the chip, and computes them there.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, per, roofline
from sweep.physics.placement.memory import weight_bytes
from sweep.physics.placement.model_size import routed_share
from sweep.physics.records.configuration import HostCompute, Pool, Shard
from sweep.physics.records.model import Formats, Model

COPYING_TOKENS = 32.0
"""From this many tokens in a step, weights go to the chip: ggml's `GGML_OP_OFFLOAD_MIN_BATCH`."""

_RAMP_TOKENS = 1.0  # over which one way gives way to the other, so that a step's time has no jump


class HostCosts(NamedTuple):
    """Times are in seconds, for all that the host holds."""

    computes: Array  # flag
    dense_share: Array  # of the chip's work on each part, that the host takes over
    expert_share: Array
    cache_share: Array
    dense_read: Array
    dense_per_token: Array
    expert_read: Array
    expert_per_token: Array
    cache_slowness: Array  # its time to read a cache, as a multiple of the chip's
    handovers: Array


class HostTurn(NamedTuple):
    """The host's part in one step. The shares are those of the work that stays on the chip."""

    dense: Array
    experts: Array
    cache: Array
    streamed: Array  # of the offloaded weights, that cross the link
    seconds: Array


def host_costs(
    model: Model, formats: Formats, pool: Pool, kind: HostCompute, share: Array
) -> HostCosts:
    chip, constants, shard = pool.chip, pool.constants, pool.shard
    sizes = weight_bytes(model, formats, Shard(1.0, 1.0, 1.0, 1.0))
    hosts = at_least(shard.tp * shard.dp / chip.host_chips, 1.0)
    bandwidth = hosts * chip.host_memory_bandwidth * constants.offload_bandwidth
    flops = hosts * chip.host_flops * constants.offload_compute
    layers, experts = kind.layers * share, kind.computes * share
    dense = model.attention + model.key_value + model.attention_copied
    dense = dense + model.mlp + model.shared_experts
    chip_rate = chip.memory_bandwidth * constants.cache_bandwidth * shard.tp * shard.dp
    # Each layer of experts is a round trip. Whole layers lie together, and make just one.
    round_trips = kind.experts * share * model.expert_layers + 1.0 * (layers > 0)
    return HostCosts(
        computes=kind.computes,
        dense_share=layers * sizes.dense / (sizes.dense + sizes.head),
        expert_share=experts,
        cache_share=layers,
        dense_read=per(layers * sizes.dense, bandwidth),
        dense_per_token=per(2 * layers * dense, flops),
        expert_read=per(experts * sizes.routed_experts, bandwidth),
        expert_per_token=per(2 * experts * model.routed_experts * routed_share(model), flops),
        cache_slowness=per(chip_rate, bandwidth),
        handovers=constants.offload_time * round_trips,
    )


def host_turn(costs: HostCosts, tokens: Array, touched: Array, cache_time: Array) -> HostTurn:
    """`touched` is the share of the experts that the step uses, and `cache_time` the chip's."""
    active = costs.computes * xp.clip((COPYING_TOKENS - tokens) / _RAMP_TOKENS, 0.0, 1.0)
    dense = roofline(costs.dense_read, costs.dense_per_token * tokens)
    experts = roofline(costs.expert_read * touched, costs.expert_per_token * tokens)
    cache = costs.cache_share * costs.cache_slowness * cache_time
    return HostTurn(
        dense=1 - active * costs.dense_share,
        experts=1 - active * costs.expert_share,
        cache=1 - costs.cache_share,
        streamed=1 - active,
        seconds=active * (dense + experts) + cache + costs.handovers,
    )
