"""The JAX devices of this process: their names, their memory, and which gets the next block."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax

_lock = threading.Lock()
_running: Counter[Any] = Counter()
_started: Counter[Any] = Counter()


def usable_devices() -> Sequence[Any]:
    """Every local device, unless the caller has chosen one. None stands for the only one."""
    chosen, devices = jax.default_device.value, jax.local_devices()
    return devices if chosen is None and len(devices) > 1 else [chosen]


def _devices() -> Sequence[Any]:
    chosen = jax.default_device.value
    if isinstance(chosen, str):  # a platform, such as "cpu"
        return jax.local_devices(backend=chosen)[:1]
    return jax.local_devices() if chosen is None else [chosen]


def device_name() -> str:
    """Such as "cpu" or "NVIDIA H100 80GB HBM3"."""
    return str(_devices()[0].device_kind)


def accelerator_memory() -> int | None:
    """The bytes that JAX may use on the smallest accelerator. None on a CPU."""
    limits = [(device.memory_stats() or {}).get("bytes_limit") for device in _devices()]
    return min(filter(None, limits), default=None)


def on_a_device(devices: Sequence[Any], work: Callable[..., Any], *arguments: Any) -> Any:
    """Call `work` with the least busy of `devices` as this thread's default."""
    with _lock:
        device = min(devices, key=lambda device: (_running[device], _started[device]))
        _running[device] += 1
        _started[device] += 1
    try:
        with jax.default_device(device):
            return work(*arguments)
    finally:
        with _lock:
            _running[device] -= 1
