"""One tier of demand, and the most requests that each kind of replica serves within its limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.points import compute_points, row_configuration
from sweep.compute.progress import progress
from sweep.dataset.labels import POINT, coordinate, grid_coordinates, point_dataset
from sweep.dataset.results import RESULTS, chosen_results
from sweep.errors import SweepError, at
from sweep.grid.axes import Axis
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.grid.units import quantity
from sweep.grid.values import check_range
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.no_answer import Miss, no_answer
from sweep.pareto.quantities import encoded, grid_quantities
from sweep.pareto.running_front import Block, admitted, block_miss
from sweep.planning.subgrids import Kind, Subgrid

TIERS = Kind("tiers", ("request_rate", "subject_to"), "[tiers.standard]", other_tables=("owned",))
MAX_CONFIGURATIONS = 200_000
USUAL_CAPS = [2**power for power in range(11)]

_PIECE = 1024  # every piece has this length, so that one kernel serves every tier
_STEP, _STEPS = 4.0, 11  # down to a millionth of the demand on one replica
_HALVINGS = 14  # of one step, which leaves less than 0.01%
_BETTER_WHEN_BUSY = {"request_rate"} | {name for name, r in RESULTS.items() if r.gains_with_load}


@dataclass(frozen=True)
class Tier:
    name: str
    demand: float  # requests a second
    grid: Grid
    criteria: Criteria

    def capacities(self) -> tuple[np.ndarray, str]:
        """For each configuration, up to the whole demand; and the reason, if all are 0."""
        pieces = _pieces(np.arange(self.grid.size))
        trials = (_Trial(self, places) for places in progress(pieces, len(pieces), self.name))
        capacities, misses = [], []
        for trial in trials:
            capacities.append(trial.capacities())
            misses += trial.misses
        found = np.concatenate(capacities)[: self.grid.size]
        if found.any():
            return found, ""
        miss, rate = min(misses)
        nearest = self.points(np.array([miss.place]), np.array([rate]))
        return found, no_answer(self.criteria, miss, nearest)

    def rows(self, places: np.ndarray) -> Rows:
        index = np.unravel_index(places, self.grid.shape or (1,))
        return Rows(self.grid, dict(zip(self.grid.dimensions, index, strict=False)), len(places))

    def points(self, places: np.ndarray, rates: np.ndarray) -> xr.Dataset:
        """Every result of some configurations, each at its own request rate."""
        pieces = [
            _Trial(self, some).results(own)
            for some, own in zip(_pieces(places), _pieces(rates), strict=True)
        ]
        arrays = {
            name: np.concatenate([piece[name] for piece in pieces])[: len(places)]
            for name in chosen_results(None, pieces[0])
        }
        points = point_dataset(self.rows(places), arrays)
        return points.assign_coords(request_rate=coordinate("request_rate", (POINT,), rates))

    def within_limits(self, places: np.ndarray, rates: np.ndarray) -> bool:
        pairs = zip(_pieces(places), _pieces(rates), strict=True)
        return all(_Trial(self, some).passes(own).all() for some, own in pairs)


def _pieces(values: np.ndarray) -> np.ndarray:
    return np.pad(values, (0, -len(values) % _PIECE), mode="edge").reshape(-1, _PIECE)


class _Trial:
    """One piece of a tier's configurations, tried at one request rate after another."""

    def __init__(self, tier: Tier, places: np.ndarray) -> None:
        self.tier, self.places = tier, places
        rows = tier.rows(places)
        self.config = row_configuration(rows)
        self.settings = {
            name: encoded(name, labels)[1].values[rows.codes.get(name, ...)]
            for name, labels in grid_coordinates(tier.grid).items()
            if name in tier.criteria.goals.names
        }
        self.misses: list[tuple[Miss, float]] = []  # each with its rate

    def results(self, rates: np.ndarray) -> dict[str, np.ndarray]:
        config = self.config._replace(traffic=self.config.traffic._replace(request_rate=rates))
        return compute_points(config, _PIECE, variables=None, masked=True)

    def _block(self, rates: np.ndarray) -> Block:
        return Block(self.results(rates) | self.settings, (slice(0, _PIECE),), (_PIECE,))

    def passes(self, rates: np.ndarray) -> np.ndarray:
        return admitted(self._block(rates), self.tier.criteria)

    def capacities(self) -> np.ndarray:
        """Step down from the whole demand to a rate that passes, then halve the last step."""
        low = np.zeros(_PIECE)
        for rate in self.tier.demand / _STEP ** np.arange(_STEPS):
            block = self._block(np.full(_PIECE, rate))
            low[(low == 0) & admitted(block, self.tier.criteria)] = rate
            if miss := block_miss(block, self.tier.criteria):
                self.misses.append((miss._replace(place=int(self.places[miss.place])), rate))
        high = np.minimum(low * _STEP, self.tier.demand)
        for _ in range(_HALVINGS * bool(np.any(low < high))):
            middle = np.sqrt(low * high)
            passed = self.passes(middle)
            low, high = np.where(passed, middle, low), np.where(passed, high, middle)
        return low


def read_tier(part: Subgrid, shared: Goals, defaults: Mapping[str, Any]) -> Tier:
    demand = part.read("request_rate", _demand, None)
    if demand is None:
        raise SweepError(f'{part.place}: its demand is not set. Add request_rate = "20 /s".')
    grid, limits = part.grid({"batch": USUAL_CAPS, **defaults}), part.limits.subject_to
    axes = grid.axes | {"request_rate": Axis((demand,), is_dimension=False)}
    grid = replace(grid, axes={name: axes[name] for name in SETTINGS if name in axes})
    with at(part.place):
        if grid.size > MAX_CONFIGURATIONS:
            raise SweepError(
                f"{grid.size:,} configurations are over the limit of {MAX_CONFIGURATIONS:,} for "
                "a tier. Shorten some axes: a few powers of two are enough for batch."
            )
        if 0 in grid.axes["output_tokens"].values:
            raise SweepError("cost is counted by the output token. Set output_tokens to 1 or more.")
        goals = Goals(minimize=("cost",), subject_to=(*shared.subject_to, *limits))
        criteria = check_goals(goals, grid_quantities(grid))
        for limit in criteria.limits:
            if limit.name in _BETTER_WHEN_BUSY:
                raise SweepError(
                    f"{limit.name} follows from the plan, so it cannot be a limit. "
                    "Limit what a user sees, such as speed, ttft_p95 or quality."
                )
    return Tier(part.name, demand, grid, criteria)


def _demand(value: object) -> float:
    return check_range(SETTINGS["request_rate"], quantity(value, "1/s"))
