"""From the `workload` setting to the tables that the formulas read of it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sweep.catalog.workloads.workload import CACHE_SIZES, Workload
from sweep.grid.choices import Choices
from sweep.grid.columns import look_up
from sweep.grid.supplied import SUPPLIED
from sweep.physics.arrays import Array
from sweep.physics.records.burst_axes import COPIES, STRETCHED_LOADS, WINDOWS
from sweep.physics.records.observed import FEW, Bursts, LengthTail, LogTable, Observed, Reuse

TAIL_SHARES = tuple(0.01 * 100 ** (step / 12) for step in range(13))


def observed(choices: Choices) -> Observed | None:
    workloads = choices.names("workload")
    if not any(workloads.values):
        return None
    tables = functools.partial(_table, tuple(workloads.values))

    def each(read: Callable[[Workload], Any], otherwise: float = 0.0) -> Array:
        return look_up(lambda one: (one and read(one)) or otherwise, workloads)

    def as_logged(setting: str) -> Array:
        """A result gives the workload's own figure back as a setting, perhaps rounded."""
        own = each(SUPPLIED[setting])
        gap = choices.amount(setting) - own
        return each(bool) * (gap * gap <= 1e-10 * own * own)

    found = Observed(
        workload=np.asarray(workloads.index, float),
        rate=each(lambda one: one.rate, otherwise=1e9),
        replicas=choices.numbers("replicas").over(1.0),
        long_prompts=LengthTail(as_logged("input_cv"), tables(_long_prompts, TAIL_SHARES)),
        short_answers=LengthTail(as_logged("output_cv"), tables(_short_answers, TAIL_SHARES)),
    )
    if any(one and one.hit_rates for one in workloads.values):
        used = each(lambda one: bool(one.hit_rates)) * choices.numbers("prefix_hit").multiple
        length = each(lambda one: one.input.mean, otherwise=1.0)
        found = found._replace(reuse=Reuse(used, tables(_hit_rates, CACHE_SIZES), length))
    if any(one and one.bursts for one in workloads.values):
        bursts = Bursts(
            used=each(lambda one: bool(one.bursts)) * as_logged("arrival_cv"),
            backlog=tables(_backlog, COPIES, STRETCHED_LOADS),
            neighbours=tables(_neighbours, COPIES, WINDOWS),
        )
        found = found._replace(bursts=bursts)
    return found


@functools.lru_cache(maxsize=32)
def _table(
    workloads: tuple[Workload | None, ...],
    read: Callable[[Workload], np.ndarray | None],
    *axes: tuple[float, ...],
) -> LogTable:
    """A workload that has no such numbers gets ones, which its flag keeps from being used."""
    own = [one and read(one) for one in workloads]
    ones = next(np.ones_like(values) for values in own if values is not None)
    values = np.array([ones if values is None else values for values in own])
    return LogTable(values.tobytes(), values.shape, axes)


def _long_prompts(workload: Workload) -> np.ndarray:
    lengths = [workload.input.quantile(1 - share) for share in TAIL_SHARES]
    return np.array(lengths) / max(workload.input.mean, 1.0)


def _short_answers(workload: Workload) -> np.ndarray:
    lengths = [workload.output.quantile(share) for share in TAIL_SHARES]
    return np.array(lengths) / max(workload.output.mean, 1.0)


def _hit_rates(workload: Workload) -> np.ndarray | None:
    return np.array(workload.hit_rates) if workload.hit_rates else None


def _backlog(workload: Workload) -> np.ndarray | None:
    return np.log(FEW + np.array(workload.bursts.backlog)) if workload.bursts else None


def _neighbours(workload: Workload) -> np.ndarray | None:
    return np.log(FEW + np.array(workload.bursts.neighbours)) if workload.bursts else None
