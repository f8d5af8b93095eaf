"""What each field of a chip may hold, in a chip's record and as a `hardware_` setting alike."""

from typing import Literal

MemoryKind = Literal["hbm", "gddr", "lpddr", "ddr", "sram"]
LinkTopology = Literal["switch", "mesh", "torus", "pcie"]

_MOST = 1e24  # leaves room for products of these figures in float32

CHIP_RANGES: dict[str, tuple[float, float]] = {
    "memory": (1e6, 1e16),
    "memory_bandwidth": (1e6, _MOST),
    "flops_bf16": (1e6, _MOST),
    "flops_fp8": (0, _MOST),
    "flops_int8": (0, _MOST),
    "flops_fp4": (0, _MOST),
    "domain_chips": (1, 1e6),
    "link_bandwidth": (1e3, _MOST),
    "link_latency": (0, 10),
    "network_bandwidth": (1e3, _MOST),
    "network_latency": (0, 10),
    "host_bandwidth": (0, _MOST),
    "host_memory": (0, 1e18),
    "host_memory_bandwidth": (1e6, _MOST),
    "host_flops": (1e6, _MOST),
    "layer_latency": (0, 10),
    "watts": (1e-3, 1e9),
    "wall_watts": (1e-3, 1e9),
    "price": (0, 1e9),
    "owned_price": (0, 1e9),
}
