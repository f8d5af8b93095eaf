"""The numbers that are fitted to measurements. This module does not import JAX."""

from typing import NamedTuple

from sweep.physics.records import Array


class Constants(NamedTuple):
    """One engine on one chip. The defaults are the data-sheet roofline: `engine = "ideal"`.

    Each one's meaning, range and prior are in `sweep/catalog/priors.py`.
    """

    step_time: Array = 0.0
    sequence_time: Array = 0.0
    kernel_time: Array = 0.0
    expert_kernel_time: Array = 0.0
    mixer_kernel_time: Array = 0.0
    quantize_time: Array = 0.0
    draft_time: Array = 0.0

    weight_bandwidth: Array = 1.0
    dense_compute: Array = 1.0
    expert_bandwidth: Array = 1.0
    expert_compute: Array = 1.0
    cache_bandwidth: Array = 1.0
    attention_compute: Array = 1.0
    prompt_attention_compute: Array = 1.0

    fp8_shortfall: Array = 0.0
    fp4_shortfall: Array = 0.0
    fp4_reading: Array = 0.0
    dense_unpacking: Array = 0.0
    expert_unpacking: Array = 0.0
    cache_unpacking: Array = 0.0

    routing_spread: Array = 1.0
    expert_imbalance: Array = 0.0
    rank_imbalance: Array = 0.0
    activation_passes: Array = 0.0
    expert_activation_passes: Array = 0.0

    collective_time: Array = 0.0
    collective_ramp: Array = 0.0
    network_start: Array = 0.0
    dispatch_time: Array = 0.0
    link_efficiency: Array = 1.0
    pcie_efficiency: Array = 1.0
    network_efficiency: Array = 1.0

    launch_time: Array = 0.0
    prefill_first: Array = 0.0
    lockstep: Array = 0.0
    request_time: Array = 0.0
    token_time: Array = 0.0
    admission_steps: Array = 0.0
    admission_stalls: Array = 0.0

    idle_power: Array = 1.0
    waiting_power: Array = 1.0
    memory_power: Array = 1.0
    compute_power: Array = 1.0


class Errors(NamedTuple):
    """Relative errors in `tpot` that four of five held-out rows stay within."""

    dense: Array
    experts: Array
    speculation: Array  # this and the next add in quadrature
    disaggregation: Array
    batch_covered: Array  # the most sequences on one dp rank, and the longest context, measured
    context_covered: Array
