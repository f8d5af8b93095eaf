"""Replay every configuration of a grid, in blocks, on threads or on a cluster."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.execute import execute
from sweep.compute.progress import announce, progress
from sweep.dataset.labels import grid_dataset, result_attributes
from sweep.dataset.results import RESULTS, chosen_results
from sweep.errors import SweepError
from sweep.grid.goals import Constraint
from sweep.grid.grid import Grid
from sweep.replay import summary
from sweep.replay.requests import FEWEST_DRAWN, requests_of
from sweep.replay.results import replayed, unreplayed
from sweep.replay.scenarios import Scenario, grid_rows, scenarios
from sweep.replay.simulation import simulate

REQUEST = "request"
MOST_CONFIGURATIONS = 100_000
MOST_KEPT_TIMES = 200_000_000

_REQUESTS_A_BLOCK = 1_000_000
_LARGEST_BLOCK = 64
_FEWEST_BLOCKS = 8

Outcome = tuple[dict[str, float], dict[str, np.ndarray]]
"""A scenario's results, and those of each of its requests."""


@dataclass(frozen=True)
class GridReplay:
    grid: Grid
    limits: tuple[Constraint, ...]  # that `goodput` counts by
    keeps_requests: bool

    @property
    def requests_each(self) -> int:
        workloads = self.grid.axes["workload"].values if "workload" in self.grid.axes else [None]
        return max(one.requests if one and one.digest else FEWEST_DRAWN for one in workloads)

    @property
    def block_size(self) -> int:
        """Tables are made for a block at a time, and blocks are what cores share."""
        sizes = (_REQUESTS_A_BLOCK // self.requests_each, self.grid.size // _FEWEST_BLOCKS)
        return max(min(*sizes, _LARGEST_BLOCK), 1)

    def check_size(self) -> None:
        if self.grid.size > MOST_CONFIGURATIONS:
            raise SweepError(
                f"{self.grid.size:,} configurations are over the limit of {MOST_CONFIGURATIONS:,} "
                "for a replay. Narrow the grid with `search`, or let `size` screen it."
            )
        if self.keeps_requests and self.grid.size * self.requests_each > MOST_KEPT_TIMES:
            raise SweepError(
                f"requests: {self.grid.size:,} configurations of {self.requests_each:,} requests "
                f"are over the limit of {MOST_KEPT_TIMES:,} times. Keep those of fewer."
            )

    def __call__(self, block: int, _: None = None) -> list[Outcome]:
        start = block * self.block_size
        places = np.arange(start, min(start + self.block_size, self.grid.size))
        return [self._outcome(scenario) for scenario in scenarios(grid_rows(self.grid, places))]

    def _outcome(self, scenario: Scenario) -> Outcome:
        demand = scenario.demand
        if scenario.fault != "ok":
            return unreplayed(scenario, scenario.fault), {}
        requests = requests_of(demand)
        if (status := scenario.status(requests)) != "ok":
            return unreplayed(scenario, status), {}
        timings = simulate(scenario.deployment, requests)
        assert timings is not None
        if not (demand.has_log or demand.closed_loop) and summary.keeps_growing(timings):
            return unreplayed(scenario, "overloaded"), {}
        results = replayed(scenario, requests, timings, self.limits)
        if not self.keeps_requests:
            return results, {}
        own = requests.counted if requests.rows is None else requests.rows
        each = {"request_ttft": timings.ttft[own], "request_latency": timings.latency[own]}
        return results, {name: times.astype(np.float32) for name, times in each.items()}

    def dataset(self, client: Any) -> xr.Dataset:
        self.check_size()
        grid, count = self.grid, math.ceil(self.grid.size / self.block_size)
        plural = "s" * (grid.size != 1)
        announce(
            f"Replaying {self.requests_each:,} requests on {grid.size:,} configuration{plural}.",
            points=grid.size * self.requests_each,
        )
        with closing(execute(self, range(count), client=client)) as finished:
            blocks = dict(progress(finished, count, "Replaying"))
        results, times = zip(*(one for block in range(count) for one in blocks[block]), strict=True)
        arrays = {
            name: np.array([one[name] for one in results], RESULTS[name].dtype).reshape(grid.shape)
            for name in chosen_results(None, results[0])
        }
        dataset = grid_dataset(grid, arrays, dict.fromkeys(arrays, grid.dimensions))
        return dataset.assign(self._along_requests(times)) if self.keeps_requests else dataset

    def _along_requests(self, times: tuple[dict[str, np.ndarray], ...]) -> dict[str, xr.Variable]:
        """Padded with NaN where a configuration has fewer requests than another, or cannot run."""
        lengths = [len(one["request_ttft"]) for one in times if one]
        variables = {}
        for name in ("request_ttft", "request_latency"):
            padded = np.full((len(times), max(lengths, default=self.requests_each)), np.nan, "f4")
            for row, one in zip(padded, times, strict=True):
                row[: len(one.get(name, ()))] = one.get(name, ())
            shaped = padded.reshape(*self.grid.shape, -1)
            variables[name] = xr.Variable(
                (*self.grid.dimensions, REQUEST), shaped, result_attributes(name)
            )
        return variables
