"""One tier of demand, and the most requests that each kind of replica serves within its limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.points import LARGEST_PIECE, results_by_rate, row_results
from sweep.compute.progress import progress
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import point_dataset
from sweep.dataset.results import RESULTS, chosen_results
from sweep.errors import SweepError, at
from sweep.grid.axes import Axis
from sweep.grid.goals import Goals, goal_inputs
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows, grid_rows
from sweep.grid.settings import SETTINGS
from sweep.grid.units import quantity
from sweep.grid.values import check_range
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.no_answer import Miss, no_answer
from sweep.pareto.quantities import grid_quantities
from sweep.pareto.running_front import Block, admitted, block_miss
from sweep.planning.capacity import highest_rates, setting_columns
from sweep.planning.subgrids import Subgrid, SubgridKind

TIERS = SubgridKind("tiers", ("request_rate", "subject_to"), "[tiers.standard]", ("owned",))
MAX_CONFIGURATIONS = 200_000
USUAL_CAPS = [2**power for power in range(11)]

_HALVINGS = 14  # which leave less than 0.01% of a capacity unknown


@dataclass(frozen=True)
class Tier:
    name: str
    demand: float  # requests a second
    grid: Grid  # the kinds of replica that may serve it
    criteria: Criteria

    def capacities(self) -> tuple[np.ndarray, str]:
        """Each configuration's highest rate, up to the demand; and the reason, if all are 0."""
        size = self.grid.size
        pieces = np.split(np.arange(size), np.arange(LARGEST_PIECE, size, LARGEST_PIECE))
        misses: list[tuple[Miss, float]] = []
        found = [self._capacities(one, misses) for one in progress(pieces, len(pieces), self.name)]
        if (capacities := np.concatenate(found)).any():
            return capacities, ""
        miss, rate = min(misses)
        nearest = self.points(np.array([miss.place]), np.array([rate]))
        return capacities, no_answer(self.criteria, miss, nearest)

    def _capacities(self, places: np.ndarray, misses: list[tuple[Miss, float]]) -> np.ndarray:
        """At each rate that nothing bears, the nearest miss and that rate are added to `misses`."""
        rows = grid_rows(self.grid, places)
        results_at = results_by_rate(rows)
        settings = setting_columns(rows, self.criteria.goals.names)

        def passes(rates: np.ndarray) -> np.ndarray:
            block = _block(results_at(rates) | settings, rows.count)
            passed = admitted(block, self.criteria)
            if not passed.any() and (miss := block_miss(block, self.criteria)):
                misses.append((miss._replace(place=int(places[miss.place])), rates[miss.place]))
            return passed

        return highest_rates(passes, rows.count, self.demand, _HALVINGS)

    def rows(self, places: np.ndarray, rates: np.ndarray) -> Rows:
        """Some configurations, each at its own request rate."""
        return grid_rows(self.grid, places).with_values("request_rate", rates.tolist())

    def points(self, places: np.ndarray, rates: np.ndarray) -> xr.Dataset:
        rows = self.rows(places, rates)
        results = row_results(rows)
        names = chosen_results(None, results, derived_results(self.grid))
        return point_dataset(rows, {name: results[name] for name in names})

    def within_limits(self, places: np.ndarray, rates: np.ndarray) -> bool:
        rows = self.rows(places, rates)
        columns = row_results(rows) | setting_columns(rows, self.criteria.goals.names)
        return bool(admitted(_block(columns, rows.count), self.criteria).all())


def _block(columns: Mapping[str, np.ndarray], count: int) -> Block:
    return Block(columns, (slice(0, count),), (count,))


def read_tier(subgrid: Subgrid, shared: Goals, defaults: Mapping[str, Any]) -> Tier:
    """`shared` holds the limits of every tier, and `defaults` settings that it may leave out."""
    demand = subgrid.read("request_rate", _parse_demand, None)
    grid, own = subgrid.grid({"batch": USUAL_CAPS, **defaults}), subgrid.limits
    goals = Goals(
        minimize=("cost",),
        subject_to=shared.subject_to + own.subject_to,
        functions=shared.functions + own.functions,
    )
    with at(subgrid.place):
        demand = demand or _workload_demand(grid)
        grid = replace(grid.with_axes({"request_rate": Axis((demand,), False)}), goals=goals)
        _check_grid(grid)
        criteria = check_goals(goals, grid_quantities(grid))
        for name in goal_inputs(replace(criteria.goals, minimize=()), grid.derived):
            if name == "request_rate" or (name in RESULTS and RESULTS[name].gains_with_load):
                raise SweepError(
                    f"{name} follows from the plan, so it cannot be a limit. "
                    "Limit what a user sees, such as speed, ttft_p95 or quality."
                )
    return Tier(subgrid.name, demand, grid, criteria)


def _parse_demand(value: object) -> float:
    return check_range(SETTINGS["request_rate"], quantity(value, "1/s"))


def _workload_demand(grid: Grid) -> float:
    """The rate of the workload's busiest minute, since a plan's fleet never changes."""
    rows = grid_rows(grid, np.zeros(1, int))
    workload = rows.value("workload")
    if workload is None or not workload.rate:
        raise SweepError('its demand is not set. Add request_rate = "20 /s", or a workload.')
    return workload.peak_rate * (rows.value("workload_scale") or 1.0)


def _check_grid(grid: Grid) -> None:
    if grid.size > MAX_CONFIGURATIONS:
        raise SweepError(
            f"{grid.size:,} configurations are over the limit of {MAX_CONFIGURATIONS:,} for "
            "a tier. Shorten some axes: a few powers of two are enough for batch."
        )
    values = {name: axis.values for name, axis in grid.axes.items()}
    if 0 in values.get("output_tokens", ()):
        raise SweepError("cost is counted by the output token. Set output_tokens to 1 or more.")
    if "replicas" in values:
        raise SweepError("replicas: a plan finds these itself. Leave the setting out.")
    for name in ("workload", "workload_scale"):
        if len(values.get(name, ())) > 1:
            raise SweepError(f"{name}: a tier has one traffic. Give each its own tier.")
