"""The numbers that are fitted to measurements. This module does not import JAX."""

from typing import NamedTuple

from sweep.physics.arrays import Array


class Constants(NamedTuple):
    """One engine on one chip. The defaults are the data-sheet roofline: `engine = "ideal"`.

    Times are in seconds. Each one's range and prior are in `sweep/catalog/priors.py`.
    """

    step_time: Array = 0.0  # host time of a step
    sequence_time: Array = 0.0  # scheduling and sampling for a sequence
    kernel_time: Array = 0.0  # launch and drain of a kernel
    expert_kernel_time: Array = 0.0  # routing in a layer of 128 experts
    mixer_kernel_time: Array = 0.0  # further kernels of a latent or recurrent layer
    indexer_kernel_time: Array = 0.0  # choosing the entries that sparse attention reads
    quantize_time: Array = 0.0  # quantising a sublayer's activations
    draft_time: Array = 0.0  # host time of a drafted token

    weight_bandwidth: Array = 1.0  # share of bandwidth reached on dense weights
    dense_compute: Array = 1.0  # share of peak reached on dense weights
    expert_bandwidth: Array = 1.0  # share of bandwidth reached on experts
    expert_compute: Array = 1.0  # share of peak reached on experts
    cache_bandwidth: Array = 1.0  # share of bandwidth reached on the cache
    attention_compute: Array = 1.0  # share of peak reached by decode attention
    prompt_attention_compute: Array = 1.0  # share of peak reached by prefill attention
    wide_expert_gain: Array = 0.0  # how far large experts are read like dense weights, as a share
    indexer_slowdown: Array = 0.0  # extra time of an indexer's arithmetic, as a share
    padded_heads: Array = 0.0  # fewest heads that sparse attention computes on a rank
    shared_saving: Array = 0.0  # share of a shared prefix that further sequences need not read

    fp8_shortfall: Array = 0.0  # share of the nominal gain that 8-bit arithmetic loses
    fp4_shortfall: Array = 0.0  # share of the nominal gain that 4-bit arithmetic loses
    fp4_reading: Array = 0.0  # extra time to read dense weights for 4-bit arithmetic, as a share
    dense_unpacking: Array = 0.0  # extra time of weight-only dense layers, as a share
    expert_unpacking: Array = 0.0  # extra time of weight-only experts, as a share
    cache_unpacking: Array = 0.0  # share of a narrow cache's saving that is lost

    dense_padding: Array = 0.0  # tokens' worth of arithmetic that a tiled kernel wastes
    expert_padding: Array = 0.0  # the same for each expert that a step touches
    block_unpacking: Array = 0.0  # tokens' worth of arithmetic to unpack GGUF's K and I types
    tile_rereading: Array = 0.0  # share of a matrix that is read again for each token
    offload_bandwidth: Array = 1.0  # share of its memory bandwidth that the host reaches
    offload_compute: Array = 1.0  # share of its peak that the host reaches
    offload_time: Array = 0.0  # handing a layer's work to the host, and back

    routing_spread: Array = 1.0  # how fast further tokens reach new experts
    expert_imbalance: Array = 0.0  # weight of the busiest expert group
    rank_imbalance: Array = 0.0  # share of dp ranks that idle through a prefill
    activation_passes: Array = 0.0  # bytes moved for a token in a sublayer, in hidden states
    expert_activation_passes: Array = 0.0  # the same for each expert picked

    collective_time: Array = 0.0  # start of an all-reduce on four chips
    collective_ramp: Array = 0.0  # further start of a large all-reduce on eight
    network_start: Array = 0.0  # further start of a pass that leaves the domain
    pcie_start: Array = 0.0  # further start of a pass over PCIe, for each doubling of the group
    dispatch_time: Array = 0.0  # sending tokens to experts and back, under dp
    link_efficiency: Array = 1.0  # share of fast-link bandwidth reached
    pcie_efficiency: Array = 1.0  # share of PCIe bandwidth that a pair of cards reaches
    pcie_contention: Array = 0.0  # extra time of a byte in a large PCIe group, as a share
    network_efficiency: Array = 1.0  # share of network and host-link bandwidth reached

    launch_time: Array = 0.0  # host time a layer in a step with a prompt
    graph_saving: Array = 0.0  # share of that which a captured graph spares a short prompt
    prefill_first: Array = 0.0  # share of a decode step that a prompt's step displaces
    lockstep: Array = 0.0  # share of fixed-length requests that arrive in waves
    request_time: Array = 0.0  # front-end time of a request
    token_time: Array = 0.0  # front-end time of a prompt token
    first_token_time: Array = 0.0  # host time of a prompt in an expert, latent or recurrent layer
    lineup_steps: Array = 0.0  # steps that a prompt waits for those of other dp ranks
    admission_steps: Array = 0.0  # steps that a request waits to be admitted
    admission_stalls: Array = 0.0  # prefills that it waits for, when they fill the time

    idle_power: Array = 1.0  # share of TDP drawn with no work
    waiting_power: Array = 1.0  # share of the rest drawn in overheads and collectives
    memory_power: Array = 1.0  # share of the rest drawn while reading memory
    compute_power: Array = 1.0  # share of the rest drawn while multiplying


class Errors(NamedTuple):
    """The terms of `uncertainty`: relative errors in `tpot`, which add in quadrature."""

    base: Array
    unmeasured: Array  # for want of measurements of this engine on this chip
    experts: Array
    new_layers: Array  # sparse attention, or recurrent layers
    slow_links: Array  # a pipeline, or a group that spans PCIe or the network
    long_context: Array  # these two for each doubling beyond the usual
    large_batch: Array
    saturation: Array  # of an open loop at its capacity
    speculation: Array
    diffusion: Array
    offload: Array
