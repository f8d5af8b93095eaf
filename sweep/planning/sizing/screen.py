"""Rank a grid's configurations by what the formulas expect them to cost.

The formulas only put the configurations in order. Whether one is dropped is for a replay to say,
unless a chip has more of them than there is time to replay.
"""

from typing import NamedTuple

import numpy as np

from sweep.compute.points import LARGEST_PIECE, results_by_rate
from sweep.compute.progress import progress
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows, grid_rows
from sweep.planning.capacity import (
    highest_rates,
    hourly_dollars,
    lowest_rate,
    setting_columns,
)
from sweep.planning.sizing.limits import Limits, excess
from sweep.replay.derived import with_setting_values, without_formulas
from sweep.replay.summary import STATISTICS

_HALVINGS = 6  # which leave 2% of a capacity unknown


class Screened(NamedTuple):
    """For each configuration of the grid."""

    status: np.ndarray  # when it is idle
    allowed: np.ndarray  # it meets the limits that do not depend on the traffic
    launchable: np.ndarray
    capacity: np.ndarray  # requests a second that a replica serves within the limits; may be 0
    dollars_an_hour: np.ndarray  # of a replica
    idle_excess: np.ndarray  # the share by which it misses a limit even when it is idle

    def ranked(self, places: np.ndarray, demand: float) -> tuple[np.ndarray, np.ndarray]:
        """Of `places`: those that should serve, cheapest first; the others, nearest first."""
        places = places[self.allowed[places] & (self.status[places] == 0)]
        serving, others = places[self.capacity[places] > 0], places[self.capacity[places] == 0]
        replicas, price = demand / self.capacity[serving], self.dollars_an_hour[serving]
        order = np.lexsort((replicas * price, np.ceil(replicas) * price))
        return serving[order], others[np.argsort(self.idle_excess[others], kind="stable")]


def screen(grid: Grid, limits: Limits, demand: float) -> Screened:
    """`demand` is the whole fleet's requests a second, in its busiest hour."""
    pieces = np.split(np.arange(grid.size), np.arange(LARGEST_PIECE, grid.size, LARGEST_PIECE))
    plain = without_formulas(grid)
    found = [
        _screened(grid_rows(plain, places), limits, demand)
        for places in progress(pieces, len(pieces), "Screening")
    ]
    return Screened(*map(np.concatenate, zip(*found, strict=True)))


def _screened(rows: Rows, limits: Limits, demand: float) -> Screened:
    results_at = results_by_rate(rows)
    settings = setting_columns(rows, ("utilization", *limits.criteria.goals.names))

    def columns_at(rates: np.ndarray) -> dict[str, np.ndarray]:
        results = with_setting_values(results_at(rates))
        stand_ins = {name: _stand_in(name, results) for name in limits.inputs}
        return limits.columns(results | stand_ins) | settings

    def passes(rates: np.ndarray) -> np.ndarray:
        columns = columns_at(rates)
        holding = [limit.holds(columns[limit.name]) for limit in limits.replayed]
        return np.logical_and.reduce([columns["status"] == 0, *holding])

    idle = columns_at(np.full(rows.count, lowest_rate(demand)))
    allowed = np.ones(rows.count, bool)
    for limit in limits.fixed:
        allowed &= limit.holds(idle[limit.name])
    capacity = highest_rates(passes, rows.count, demand, _HALVINGS)
    return Screened(
        status=idle["status"],
        allowed=allowed,
        launchable=idle["launchable"] > 0,
        capacity=capacity,
        dollars_an_hour=hourly_dollars(columns_at(capacity.clip(min=lowest_rate(demand)))),
        idle_excess=np.max([excess(limit, idle[limit.name]) for limit in limits.replayed], axis=0),
    )


def _stand_in(name: str, results: dict[str, np.ndarray]) -> np.ndarray:
    """The formulas' nearest result that is no stricter: a lower percentile, or the mean."""
    if name not in STATISTICS:
        return results.get(name, np.zeros_like(results["ttft"]))
    time, level = STATISTICS[name]
    lower = [
        own for own, (kind, at) in STATISTICS.items() if kind == time and (at or 0) <= (level or 0)
    ]
    return results[next(own for own in reversed(lower) if own in results)]
