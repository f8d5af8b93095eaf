"""A chip as numbers, in bytes, seconds, watts and dollars."""

from typing import NamedTuple

from sweep.physics.arrays import Array


class Chip(NamedTuple):
    """Rates are dense and one-way. A rate of 0 means that the chip lacks the feature."""

    memory: Array
    memory_bandwidth: Array
    flops_bf16: Array
    flops_fp8: Array
    flops_int8: Array
    flops_fp4: Array
    domain_chips: Array
    link_bandwidth: Array
    link_latency: Array
    network_bandwidth: Array
    network_latency: Array
    host_bandwidth: Array
    host_memory: Array  # these three are the whole host's, which `host_chips` share
    host_memory_bandwidth: Array
    host_flops: Array
    host_chips: Array
    host_assumed: Array  # flag: nobody has said how much memory the host has
    layer_latency: Array
    watts: Array
    wall_watts: Array
    price: Array
    sram: Array  # flags from here on
    mesh: Array
    torus: Array
    pcie: Array
