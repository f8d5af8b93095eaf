"""The range of each constant of `physics.constants`, and how far it may differ between setups.

A constant is `high × logistic(z)`. `z` is its prior's centre plus one offset for each group that a
setup belongs to: all setups, its engine, its chip's family, and so on. The fit pulls each offset
toward zero, so a setup that nobody measured inherits from the groups that somebody did.
"""

from typing import NamedTuple

import numpy as np

from sweep.catalog.chips import Hardware
from sweep.catalog.engines import ENGINES, platform


class Prior(NamedTuple):
    centre: float
    high: float
    common: float = 0.5  # standard deviations of the offsets of z, by kind of group
    software: float = 0.0
    silicon: float = 0.0
    checkpoint: float = 0.0


US, MS = 1e-6, 1e-3

# fmt: off
PRIORS = {
    # Host and launch times of a step.
    "step_time": Prior(0.3 * MS, 100 * MS, 0.25, 0.5, 0.2),
    "sequence_time": Prior(6 * US, 200 * US, 0.35, 0.6, 0.2),
    "kernel_time": Prior(4 * US, 30 * US, 0.15, 0.2, 0.15),
    "expert_kernel_time": Prior(12 * US, 200 * US, 0.2, 0, 0.3, checkpoint=0.5),
    "mixer_kernel_time": Prior(20 * US, 200 * US, 0.15, 0.2, 0.2),
    "indexer_kernel_time": Prior(90 * US, 600 * US, 0.8, 0.2, 0.2),
    "quantize_time": Prior(8 * US, 60 * US, 0.2, 0.3, 0.2),
    "draft_time": Prior(0.3 * MS, 10 * MS, 0.3, 0.4),
    # Shares of the data sheet. Uneven routing skips up to a fifth of the experts that even routing
    # reads, so the ceiling on their bandwidth is what keeps every engine behind the ideal one.
    "weight_bandwidth": Prior(0.86, 1, 0.15, 0.2, 0.25),
    "dense_compute": Prior(0.79, 1, 0.3, 0.2, 0.3),
    "expert_bandwidth": Prior(0.72, 0.82, 0.2, 0, 0.4),
    "expert_compute": Prior(0.4, 1, 0.2, 0, 0.25, checkpoint=0.3),
    "cache_bandwidth": Prior(0.78, 1, 0.2, 0.3, 0.3),
    "attention_compute": Prior(0.35, 1, 0.2, 0.2, 0.2),
    "prompt_attention_compute": Prior(0.45, 1, 0.15, 0.2, 0.2),
    "indexer_slowdown": Prior(1.5, 8, 0.8, 0.2, 0.2),
    "wide_expert_gain": Prior(0.7, 1, 0.6),
    "padded_heads": Prior(64, 128, 0.3, 0.3, 0.3),
    "shared_saving": Prior(0.6, 1, 0.6),
    # What narrow formats lose of their nominal gain.
    "fp8_shortfall": Prior(0.24, 1, 0.4, 0.3, 0.2),
    "fp4_shortfall": Prior(0.16, 1, 0.25, 0.3, 0.2),
    "fp4_reading": Prior(0.2, 3, 0.3, 0.2, 0.2),
    "dense_unpacking": Prior(0.15, 3, 0.1, 0.1, 0.1),
    "expert_unpacking": Prior(0.35, 3, 0.2, 0.3, 0.2),
    "cache_unpacking": Prior(0.4, 1, 0.3, 0.4, 0.4),
    # Tiled kernels, and work on the host. Only the desktop engines have these.
    "dense_padding": Prior(64, 256, 0, 0.3, 0.2),
    "expert_padding": Prior(32, 256, 0, 0.3, 0.2),
    "block_unpacking": Prior(6, 64, 0, 0.3, 0.3),
    "tile_rereading": Prior(1 / 256, 1 / 32, 0, 0.3, 0.2),
    "offload_bandwidth": Prior(0.65, 1, 0, 0.2),
    "offload_compute": Prior(0.6, 1, 0, 0.2),
    "offload_time": Prior(60 * US, 2 * MS, 0, 0.3),
    # Experts and activations.
    "routing_spread": Prior(0.9, 1.5, 0.25, checkpoint=0.6),
    "expert_imbalance": Prior(0.32, 2, 0.2, 0.2),
    "rank_imbalance": Prior(0.6, 1, 0.4, 0.5),
    "activation_passes": Prior(5, 40, 0.2, 0.3, 0.2),
    "expert_activation_passes": Prior(2.4, 20, 0.2, 0.3, 0.2),
    # Collectives.
    "collective_time": Prior(2.5 * US, 60 * US, 0.25, 0.4, 0.3),
    "collective_ramp": Prior(7 * US, 100 * US, 0.25, 0.4, 0.3),
    "network_start": Prior(8 * US, 100 * US, 0.5),
    "pcie_start": Prior(3 * US, 50 * US, 0.6),
    "dispatch_time": Prior(15 * US, 300 * US, 0.3, 0.4),
    "link_efficiency": Prior(0.65, 1, 0.2, 0.3, 0.3),
    "pcie_efficiency": Prior(0.6, 1, 0.6),
    "pcie_contention": Prior(1.5, 10, 0.6),
    "network_efficiency": Prior(0.8, 1, 0.3),
    # Prompts and their admission. Those that touch only TTFT are left loose.
    "launch_time": Prior(0.6 * MS, 5 * MS, 0.2, 0.5, 0.3),
    "graph_saving": Prior(0.3, 1, 0.5, 1.0),
    "prefill_first": Prior(0.2, 1, 0.35, 1.0),
    "lockstep": Prior(0.13, 1, 0.1, 0.3),
    "request_time": Prior(15 * MS, 300 * MS, 0.5, 1.2, 0.7),
    "token_time": Prior(2 * US, 50 * US, 0.5, 1.2, 0.7),
    "first_token_time": Prior(0.3 * MS, 5 * MS, 0.5, 1.2, 0.7),
    "lineup_steps": Prior(10, 100, 1.0, 1.0),
    "admission_steps": Prior(2, 30, 0.5, 1.2, 0.7),
    "admission_stalls": Prior(1.5, 10, 0.5, 1.2, 0.7),
    # Shares of TDP.
    "idle_power": Prior(0.15, 0.4, 0.1),
    "waiting_power": Prior(0.3, 1, 0.8, 0, 0.8),
    "memory_power": Prior(0.8, 1, 0.8, 0, 0.8),
    "compute_power": Prior(0.9, 1, 0.8, 0, 0.4),
}
# fmt: on

_CENTRE, _HIGH, _COMMON, _SOFTWARE, _SILICON, CHECKPOINT_SPREAD = np.array([*PRIORS.values()]).T

SETUP_SPREAD = np.hypot(_SOFTWARE, _SILICON) + _COMMON / 2
"""How far one user's setup may lie from the shipped constants."""

# CUDA, Metal and the others each tile and unpack in their own way.
_COMMON_TO_PLATFORMS = np.array(
    [not name.endswith(("_padding", "block_unpacking")) for name in PRIORS]
)


def to_constants(z: np.ndarray) -> np.ndarray:
    """The last axis runs over `PRIORS`."""
    return _HIGH / (1 + np.exp(-z))


def from_constants(values: np.ndarray) -> np.ndarray:
    share = np.clip(values / _HIGH, 1e-9, 1 - 1e-9)
    return np.log(share / (1 - share))


CENTRE = from_constants(_CENTRE)


def movable(values: np.ndarray) -> np.ndarray:
    """`z` for these constants, drawn in from the ends of their ranges, where it has no slope."""
    return from_constants(values).clip(CENTRE - 5, np.maximum(CENTRE, 0) + 4)


def centre(engine: str) -> np.ndarray:
    habits = ENGINES[engine].habits
    return from_constants(np.array([habits.get(name, own.centre) for name, own in PRIORS.items()]))


def setup_name(engine: str, chip: Hardware) -> str:
    return f"{engine} on {chip.family or 'unknown'}"


def groups(engine: str, chip: Hardware) -> dict[str, np.ndarray]:
    """The groups of a setup, each with the prior standard deviations of its offsets."""
    family = chip.family or "unknown"
    if ENGINES[engine].own_kernels:
        # It shares no offsets with the servers, and has kernels of its own for each platform.
        return {
            "desktops": 1.5 * SETUP_SPREAD * _COMMON_TO_PLATFORMS,
            engine: _SOFTWARE,
            f"platform {platform(chip) or 'unknown'}": 1.5 * SETUP_SPREAD,
            f"{family} with {chip.memory_kind}": _SILICON,
        }
    return {
        "all": _COMMON,
        engine: _SOFTWARE,
        f"vendor {chip.vendor or 'unknown'}": _SILICON,
        family: _SILICON,
        setup_name(engine, chip): 0.7 * np.sqrt(_SOFTWARE * _SILICON),
    }


def slowing(z: np.ndarray) -> np.ndarray:
    """The change of `z` that lengthens every time, and lowers every efficiency, by one e-fold."""
    times = [name.endswith(("_time", "_ramp", "_start", "_passes")) for name in PRIORS]
    rates = [is_efficiency(name) for name in PRIORS]
    # Near its ceiling a constant hardly follows z, so the step there is held to four.
    return np.subtract(times, rates, dtype=float) * np.minimum(1 + np.exp(z), 4)


def is_efficiency(name: str) -> bool:
    return name.endswith(("_bandwidth", "_compute", "_efficiency"))
