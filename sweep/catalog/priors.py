"""What each fitted constant means, its range, and how far it may differ between setups.

A constant is `high × logistic(z)`. `z` is its prior's centre plus one offset for each group that a
setup belongs to: all setups, its engine, its chip's family, and so on. The fit pulls each offset
toward zero, so a setup that nobody measured inherits from the groups that somebody did.
"""

from typing import NamedTuple

import numpy as np

from sweep.catalog.chips import Hardware


class Prior(NamedTuple):
    meaning: str
    centre: float
    high: float
    common: float = 0.5  # standard deviations of the offsets of z, by kind of group
    software: float = 0.0
    silicon: float = 0.0


US, MS = 1e-6, 1e-3

# fmt: off
PRIORS = {
    "step_time": Prior("Host time of a step, s", 0.3 * MS, 10 * MS, 0.5, 0.5, 0.2),
    "sequence_time": Prior("Scheduling and sampling for a sequence, s", 4 * US, 200 * US, 0.7, 0.6, 0.2),
    "kernel_time": Prior("Launch and drain of a kernel, s", 4 * US, 30 * US, 0.3, 0.2, 0.15),
    "expert_kernel_time": Prior("Routing in a layer of 128 experts, s", 12 * US, 200 * US, 0.4, 0.3, 0.3),
    "mixer_kernel_time": Prior("Further kernels of a latent or recurrent layer, s", 20 * US, 200 * US, 0.3, 0.2, 0.2),
    "quantize_time": Prior("Quantising a sublayer's activations, s", 8 * US, 60 * US, 0.4, 0.3, 0.2),
    "draft_time": Prior("Host time of a drafted token, s", 0.3 * MS, 10 * MS, 0.7, 0.5, 0.2),

    "weight_bandwidth": Prior("Share of bandwidth reached on dense weights", 0.86, 1, 0.3, 0.2, 0.25),
    "dense_compute": Prior("Share of peak reached on dense weights", 0.72, 1, 0.3, 0.2, 0.3),
    "expert_bandwidth": Prior("Share of bandwidth reached on experts", 0.72, 0.82, 0.4, 0.3, 0.4),
    "expert_compute": Prior("Share of peak reached on experts", 0.4, 1, 0.4, 0.25, 0.25),
    "cache_bandwidth": Prior("Share of bandwidth reached on the cache", 0.78, 1, 0.4, 0.3, 0.3),
    "attention_compute": Prior("Share of peak reached by decode attention", 0.35, 1, 0.4, 0.2, 0.2),
    "prompt_attention_compute": Prior("Share of peak reached by prefill attention", 0.45, 1, 0.3, 0.2, 0.2),

    "fp8_shortfall": Prior("Share of the nominal gain that 8-bit arithmetic loses", 0.17, 1, 0.5, 0.3, 0.2),
    "fp4_shortfall": Prior("Share of the nominal gain that 4-bit arithmetic loses", 0.13, 1, 0.5, 0.3, 0.2),
    "fp4_reading": Prior("Extra time to read dense weights for 4-bit arithmetic, as a share", 0.2, 3, 0.6, 0.2, 0.2),
    "dense_unpacking": Prior("Extra time of weight-only dense layers, as a share", 0.15, 3, 0.2, 0.1, 0.1),
    "expert_unpacking": Prior("Extra time of weight-only experts, as a share", 0.35, 3, 0.4, 0.3, 0.2),
    "cache_unpacking": Prior("Share of a narrow cache's saving that is lost", 0.4, 1, 0.6, 0.4, 0.4),

    "routing_spread": Prior("How fast further tokens reach new experts", 0.9, 1.5, 0.5),
    "expert_imbalance": Prior("Weight of the busiest expert group", 0.32, 2, 0.4, 0.2),
    "rank_imbalance": Prior("Share of dp ranks that idle through a prefill", 0.6, 1, 0.8, 0.5),
    "activation_passes": Prior("Bytes moved for a token in a sublayer, in hidden states", 5, 40, 0.4, 0.3, 0.2),
    "expert_activation_passes": Prior("The same for each expert picked", 2.4, 20, 0.4, 0.3, 0.2),

    "collective_time": Prior("Start of an all-reduce on four chips, s", 2.5 * US, 60 * US, 0.5, 0.4, 0.3),
    "collective_ramp": Prior("Further start of a large all-reduce on eight, s", 7 * US, 100 * US, 0.5, 0.4, 0.3),
    "network_start": Prior("Further start of a pass that leaves the domain, s", 8 * US, 100 * US, 0.5),
    "dispatch_time": Prior("Sending tokens to experts and back, under dp, s", 15 * US, 300 * US, 0.6, 0.4),
    "link_efficiency": Prior("Share of fast-link bandwidth reached", 0.65, 1, 0.4, 0.3, 0.3),
    "pcie_efficiency": Prior("Share of PCIe bandwidth that collectives reach", 0.35, 1, 0.4),
    "network_efficiency": Prior("Share of network and host-link bandwidth reached", 0.8, 1, 0.3),

    "launch_time": Prior("Host time a layer in a step with a prompt, s", 0.6 * MS, 5 * MS, 0.4, 0.5, 0.3),
    "prefill_first": Prior("Share of a decode step that a prompt's step displaces", 0.2, 1, 0.7, 1.0),
    "lockstep": Prior("Share of fixed-length requests that arrive in waves", 0.15, 1, 0.5, 2.0),
    "request_time": Prior("Front-end time of a request, s", 15 * MS, 300 * MS, 0.6, 0.7, 0.4),
    "token_time": Prior("Front-end time of a prompt token, s", 2 * US, 50 * US, 0.6, 0.5, 0.2),
    "admission_steps": Prior("Steps that a request waits to be admitted", 2, 30, 0.5, 0.7, 0.3),
    "admission_stalls": Prior("Prefills that it waits for, when they fill the time", 1.5, 10, 0.5, 0.5, 0.2),

    "idle_power": Prior("Share of TDP drawn with no work", 0.15, 0.4, 0.1),
    "waiting_power": Prior("Share of the rest drawn in overheads and collectives", 0.3, 1, 0.8, 0, 0.4),
    "memory_power": Prior("Share of the rest drawn while reading memory", 0.8, 1, 0.8, 0, 0.4),
    "compute_power": Prior("Share of the rest drawn while multiplying", 0.9, 1, 0.8, 0, 0.4),
}
# fmt: on

_CENTRE, _HIGH, _COMMON, _SOFTWARE, _SILICON = np.array([prior[1:] for prior in PRIORS.values()]).T
_STRANGER = 4.0
"""llama.cpp shares no kernels with the servers, and may lie this much further from them."""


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


def groups(engine: str, chip: Hardware) -> dict[str, np.ndarray]:
    """The groups of a setup, each with the prior standard deviations of its offsets."""
    family = chip.family or "unknown"
    if engine == "llama.cpp":
        return {engine: _STRANGER * _SOFTWARE, f"{engine} on {family}": _SILICON}
    return {
        "all": _COMMON,
        engine: _SOFTWARE,
        f"vendor {chip.vendor or 'unknown'}": _SILICON,
        family: _SILICON,
        f"{engine} on {family}": np.sqrt(_SOFTWARE * _SILICON),
    }


SETUP_SPREAD = np.hypot(_SOFTWARE, _SILICON) + _COMMON / 4
"""How far one user's setup may lie from the shipped constants."""
