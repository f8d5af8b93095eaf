"""By the formulas, the highest request rate at which each kind of replica keeps its limits."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from sweep.dataset.labels import grid_coordinates
from sweep.grid.rows import Rows
from sweep.pareto.quantities import encoded

_STEP, _STEPS = 4.0, 11  # down to a millionth of the demand on one replica


def lowest_rate(demand: float) -> float:
    """The least that `highest_rates` tries. At this rate a replica is all but idle."""
    return demand / _STEP ** (_STEPS - 1)


def highest_rates(
    passes: Callable[[np.ndarray], np.ndarray], count: int, demand: float, halvings: int
) -> np.ndarray:
    """For `count` configurations, rates up to `demand` that `passes`; 0 where none does.

    It steps down from the demand to a rate that passes, then halves the last step. It does not
    start from below, because under static batching too low a rate also breaks a limit.
    """
    low = np.zeros(count)
    for rate in demand / _STEP ** np.arange(_STEPS):
        low[(low == 0) & passes(np.full(count, rate))] = rate
        if low.all():
            break
    high = np.minimum(low * _STEP, demand)
    for _ in range(halvings * bool(np.any(low < high))):
        middle = np.sqrt(low * high)
        passed = passes(middle)
        low, high = np.where(passed, middle, low), np.where(passed, high, middle)
    return low


def hourly_dollars(results: Mapping[Any, Any]) -> np.ndarray:
    """The price of each replica. Six digits undo float32's noise, so that equal prices tie."""
    cost, throughput, utilization = (
        np.asarray(results[name], float) for name in ("cost", "throughput", "utilization")
    )
    dollars = np.nan_to_num(cost, nan=np.nan) * throughput * utilization * 3600 / 1e6
    return np.array([float(f"{one:.6g}") for one in dollars.tolist()])


def setting_columns(rows: Rows, names: Collection[str]) -> dict[str, np.ndarray]:
    """The rows' settings among `names`, as the numbers that a limit compares."""
    return {
        name: encoded(name, labels)[1].values[rows.codes.get(name, ...)]
        for name, labels in grid_coordinates(rows.grid).items()
        if name in names
    }
