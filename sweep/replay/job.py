"""Replay every configuration of a grid or of a list, in blocks, on threads or on a cluster."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.execute import execute
from sweep.compute.progress import announce, progress
from sweep.dataset.derived import derived_results, grid_formulas
from sweep.dataset.labels import POINT, grid_dataset, point_dataset, result_attributes
from sweep.dataset.results import chosen_results, result_dtype
from sweep.dataset.traffic import REQUEST
from sweep.errors import SweepError
from sweep.grid.goals import Constraint
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.replay import summary
from sweep.replay.derived import with_computed
from sweep.replay.requests import FEWEST_DRAWN, requests_of
from sweep.replay.results import replayed, unreplayed
from sweep.replay.scenarios import Scenario, scenarios
from sweep.replay.simulation import simulate

MOST_KEPT_TIMES = 200_000_000

_REQUESTS_A_BLOCK = 1_000_000
_LARGEST_BLOCK = 64
_FEWEST_BLOCKS = 8

Outcome = tuple[dict[str, float], dict[str, np.ndarray]]
"""A scenario's results, and those of each of its requests."""


@dataclass(frozen=True)
class ReplayJob:
    rows: Rows
    listed: bool  # the answer lies along `point`, and not along the axes of a grid
    limits: tuple[Constraint, ...]  # that `goodput` counts by
    keeps_requests: bool

    @property
    def grid(self) -> Grid:
        return self.rows.grid

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows.count,) if self.listed else self.grid.shape

    @property
    def requests_each(self) -> int:
        workloads = self.grid.axes["workload"].values if "workload" in self.grid.axes else [None]
        return max(one.requests if one and one.digest else FEWEST_DRAWN for one in workloads)

    @property
    def block_size(self) -> int:
        """Tables are made for a block at a time, and blocks are what cores share."""
        sizes = (_REQUESTS_A_BLOCK // self.requests_each, self.rows.count // _FEWEST_BLOCKS)
        return max(min(*sizes, _LARGEST_BLOCK), 1)

    def _check_size(self) -> None:
        if self.keeps_requests and self.rows.count * self.requests_each > MOST_KEPT_TIMES:
            raise SweepError(
                f"requests: {self.rows.count:,} configurations of {self.requests_each:,} requests "
                f"are over the limit of {MOST_KEPT_TIMES:,} times. Keep those of fewer."
            )

    def __call__(self, block: int, _: None = None) -> list[Outcome]:
        start = block * self.block_size
        places = np.arange(start, min(start + self.block_size, self.rows.count))
        formulas, outcomes = grid_formulas(self.grid), []
        for scenario in scenarios(self.rows.take(places)):
            results, times = self._outcome(scenario)
            outcomes.append((with_computed(scenario.settings | results, formulas), times))
        return outcomes

    def _outcome(self, scenario: Scenario) -> Outcome:
        demand = scenario.demand
        if scenario.fault != "ok":
            return unreplayed(scenario, scenario.fault), {}
        requests = requests_of(demand)
        if (status := scenario.status(requests)) != "ok":
            return unreplayed(scenario, status), {}
        timings = simulate(scenario.fleet, requests)
        assert timings is not None
        if (
            requests.drawn
            and not requests.users
            and summary.keeps_growing(timings, requests.counted)
        ):
            return unreplayed(scenario, "overloaded"), {}
        results = replayed(scenario, requests, timings, self.limits)
        if not self.keeps_requests:
            return results, {}
        own = requests.counted if requests.rows is None else requests.rows
        each = {"request_ttft": timings.ttft[own], "request_latency": timings.latency[own]}
        return results, {name: times.astype(np.float32) for name, times in each.items()}

    def dataset(self, client: Any) -> xr.Dataset:
        self._check_size()
        grid, count = self.grid, math.ceil(self.rows.count / self.block_size)
        configurations = f"{self.rows.count:,} configuration{'s' * (self.rows.count != 1)}"
        announce(
            f"Replaying {self.requests_each:,} requests on {configurations}.",
            points=self.rows.count * self.requests_each,
        )
        with closing(execute(self, range(count), client=client)) as finished:
            blocks = dict(progress(finished, count, "Replaying"))
        results, times = zip(*(one for block in range(count) for one in blocks[block]), strict=True)
        arrays = {
            name: np.array([one[name] for one in results], result_dtype(name)).reshape(self.shape)
            for name in chosen_results(None, results[0], derived_results(grid))
        }
        if self.listed:
            dataset = point_dataset(self.rows, arrays)
        else:
            dataset = grid_dataset(grid, arrays, dict.fromkeys(arrays, grid.dimensions))
        return dataset.assign(self._along_requests(times)) if self.keeps_requests else dataset

    def _along_requests(self, times: tuple[dict[str, np.ndarray], ...]) -> dict[str, xr.Variable]:
        """Padded with NaN where a configuration has fewer requests than another, or cannot run."""
        lengths = [len(one["request_ttft"]) for one in times if one]
        along, variables = (POINT,) if self.listed else self.grid.dimensions, {}
        for name in ("request_ttft", "request_latency"):
            padded = np.full((len(times), max(lengths, default=self.requests_each)), np.nan, "f4")
            for row, one in zip(padded, times, strict=True):
                row[: len(one.get(name, ()))] = one.get(name, ())
            shaped = padded.reshape(*self.shape, -1)
            variables[name] = xr.Variable((*along, REQUEST), shaped, result_attributes(name))
        return variables
