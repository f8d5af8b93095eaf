"""What a little more of each of a chip's resources would gain."""

import jax
import numpy as np

from sweep.physics.arrays import on_numpy
from sweep.physics.predict import predict
from sweep.physics.records.configuration import Configuration, Pool

MORE = 1.1
"""The multiple of a resource that a gain is for."""

RESOURCES = {
    "memory_bandwidth": ("memory_bandwidth",),
    "flops": ("flops_bf16", "flops_fp8", "flops_int8", "flops_fp4"),
    "link_bandwidth": ("link_bandwidth",),
    "link_latency": ("link_latency",),
    "network_bandwidth": ("network_bandwidth",),
    "network_latency": ("network_latency",),
    "host_bandwidth": ("host_bandwidth",),
    "host_memory_bandwidth": ("host_memory_bandwidth",),
    "host_flops": ("host_flops",),
    "layer_latency": ("layer_latency",),
}
_RESPONSES = ("tpot", "ttft", "cost")
_STEP = 1e-5


def _slowed(pool: Pool, slowness: np.ndarray) -> Pool:
    chip = pool.chip
    changes = {
        field: getattr(chip, field) * (factor if field.endswith("latency") else 1 / factor)
        for factor, fields in zip(slowness, RESOURCES.values(), strict=True)
        for field in fields
    }
    return pool._replace(chip=chip._replace(**changes))


def _elasticities(config: Configuration) -> np.ndarray:
    """`d log(response) / d log(slowness)`, by response and resource, from a step in float64."""
    count = len(RESOURCES)
    slowness = 1 - _STEP * np.eye(count, count + 1)  # the last column changes nothing
    config = jax.tree.map(lambda leaf: np.asarray(leaf, float), config)
    config = config._replace(pool=_slowed(config.pool, slowness))
    if (second := config.disaggregated) is not None:
        config = config._replace(disaggregated=second._replace(pool=_slowed(second.pool, slowness)))
    with on_numpy():
        results = predict(config)
        logs = np.log(np.array(np.broadcast_arrays(*(results[name] for name in _RESPONSES))))
        return (logs[:, -1:] - logs[:, :-1]) / _STEP


def gains(config: Configuration) -> dict[str, dict[str, float]]:
    """The relative change in speed, ttft and cost from `MORE` of each resource, the best first.

    Times are nearly linear in the inverse of a rate, so the slope is taken in that.
    """
    slopes = _elasticities(config)
    changes = np.nan_to_num(slopes) * (1 / MORE - 1)  # a free chip has no relative change in cost
    found = {
        resource: {"speed": 1 / (1 + tpot) - 1, "ttft": ttft, "cost": cost}
        for resource, (tpot, ttft, cost) in zip(RESOURCES, changes.T.tolist(), strict=True)
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]["speed"]))
