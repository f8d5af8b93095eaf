"""The exact front of a grid, in memory that does not grow with the grid."""

import json
import math
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sweep.compute.devices import on_a_device, usable_devices
from sweep.compute.job import plan_job, weighted_size
from sweep.compute.journal import Journal
from sweep.compute.site import announce_start, chunk_points, device_attribute, device_block_points
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import grid_coordinates, point_dataset
from sweep.dataset.provenance import with_provenance
from sweep.dataset.results import RESULTS, result_dtype
from sweep.errors import SweepError, at
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.units import quantity
from sweep.pareto.attributes import count_attributes, group_attributes
from sweep.pareto.criteria import Criteria, check_goals, with_objectives
from sweep.pareto.dataset_front import front_by_default_goals
from sweep.pareto.no_answer import no_answer
from sweep.pareto.quantities import encoded, grid_quantities
from sweep.pareto.running_front import PartialFront, RunningFront
from sweep.pareto.stored import aligned
from sweep.search.grid.block_search import BlockSearch
from sweep.search.grid.passes import Passes
from sweep.search.grid.rows import GridRows
from sweep.search.grid.shortlist import Shortlister
from sweep.search.grid.sieve import Sieve

SHORTLIST_POINTS = 10**8
"""From here on, the two further kernels of a first pass repay their compiling."""

_FINEST_THIN = 1e-6  # float32 tells nothing finer apart


class Outcome(NamedTuple):
    front: xr.Dataset
    goals: Goals  # as used
    counts: dict[str, Any]
    why_empty: str
    unscored: Collection[str]  # models left out for want of a score


@dataclass(frozen=True)
class Effort:
    """Where a search runs, and how much of the front it keeps."""

    client: Any = None
    thin: float | None = None


def checked_thin(thin: object) -> float | None:
    if thin is None:
        return None
    with at("thin"):
        share = quantity(thin, "1")
        if not _FINEST_THIN <= share < 1:
            raise SweepError(f"{share:g} is out of range. Give a share below 1, such as 0.01.")
    return share


class GridSearch:
    def __init__(self, grid: Grid, goals: Goals, effort: Effort) -> None:
        grid.check_runnable()
        grid = replace(grid, goals=goals)  # The kernel computes the formulas among them.
        self.grid, self.goals, self.effort = grid, goals, effort
        self.quantities = grid_quantities(grid)
        check_goals(goals, self.quantities)  # before the slower planning
        self.job = plan_job(grid, block_points=chunk_points(grid, effort.client))
        usual = math.prod(self.job.tiling.block)
        self.block_points = device_block_points(grid, effort.client) or usual
        self.shape = grid.shape or (1,)

    def fingerprint(self) -> str:
        labels = {name: axis.labels for name, axis in self.grid.axes.items()}
        search = self.goals.document(), self.effort.thin, self.block_points
        return json.dumps([self.job.fingerprint(), labels, search])

    def outcome(self, journal: Journal | None = None) -> Outcome:
        announce_start(self.grid, self.job, self.effort.client, "searching")
        criteria, found = front_by_default_goals(
            self.goals,
            self.quantities,
            lambda goals: self._find(goals, journal),
            scored=self._scored,
        )
        why_empty = ""
        if not found.front.size and found.miss is not None:
            results = self._block_search(criteria).results_at(found.miss.place)
            nearest = self._points(np.array([found.miss.place]), results)
            why_empty = no_answer(criteria, found.miss, nearest)
        skipped = self.grid.size - found.computed
        counts = count_attributes(self.grid.size, found.status_counts, skipped)
        front = self._points(found.front.places, found.front.carried)
        front.attrs |= device_attribute(self.job, self.effort.client)
        counts |= group_attributes(front, criteria.goals, grid_coordinates(self.grid))
        return Outcome(
            front=front,
            goals=criteria.goals,
            counts=counts | ({"thin": self.effort.thin} if self.effort.thin else {}),
            why_empty=why_empty,
            unscored=[self.quantities["model"].shown(code) for code in found.unscored],
        )

    @property
    def _scored(self) -> bool:
        return bool(np.any(self.job.program.configuration(self.job.packed).quality.score.known))

    def _find(self, goals: Goals, journal: Journal | None) -> tuple[Criteria, PartialFront]:
        criteria = check_goals(goals, self.quantities)
        if goals != with_objectives(self.goals, self.quantities, scored=self._scored):
            journal = None  # It holds the first pass, which found nothing with a score.
        passes = Passes(journal, self.effort.client)
        exact, blocks = self._block_search(criteria), range(len(self.job.tiling))
        if weighted_size(self.grid, has_queue=self.job.has_queue) >= SHORTLIST_POINTS:
            first = self._shortlister(criteria, exact)
            with self._compiling_meanwhile():
                near = passes.run(first, range(len(first)), first.running_front(), len(blocks))
            # Without any candidate, only the whole grid tells the nearest miss.
            if near.front.size:
                shortlist = exact.blocks_at(near.front.places)
                found = passes.run(exact, shortlist, RunningFront(criteria, self.effort.thin))
                if found.front.size:
                    return criteria, near._replace(front=found.front)
        return criteria, passes.run(exact, blocks, RunningFront(criteria, self.effort.thin))

    @contextmanager
    def _compiling_meanwhile(self) -> Iterator[None]:
        """Compile the second pass's kernel beside the first's, since each takes only one core."""
        with ThreadPoolExecutor(1) as pool:
            if self.effort.client is None:
                pool.submit(on_a_device, usable_devices(), self.job.launch, 0)
            yield

    def _shortlister(self, criteria: Criteria, exact: BlockSearch) -> Shortlister:
        entries = RESULTS | derived_results(self.grid)
        timed = (name for name, entry in entries.items() if entry.needs_a_run)
        sieve = Sieve.of(criteria, frozenset(timed).intersection(criteria.goals.names))
        rows = GridRows.of(self.job, self.shape)
        return Shortlister(
            rows, criteria, sieve, exact.settings, self.block_points, self.effort.thin
        )

    def _block_search(self, criteria: Criteria) -> BlockSearch:
        dimensions = self.grid.dimensions or ("",)
        everywhere = (slice(None),) * len(dimensions)
        settings = {
            name: aligned(encoded(name, labels)[1], dimensions, everywhere)
            for name, labels in grid_coordinates(self.grid).items()
            if name in ("model", *criteria.goals.names)
        }
        return BlockSearch(self.job, criteria, settings, self.shape)

    def _points(self, places: np.ndarray, results: np.ndarray) -> xr.Dataset:
        codes = dict(zip(self.grid.dimensions, np.unravel_index(places, self.shape), strict=False))
        columns = results.reshape(len(places), len(self.job.axes)).T
        arrays = {
            name: values.astype(result_dtype(name))
            for name, values in zip(self.job.axes, columns, strict=True)
        }
        points = point_dataset(Rows(self.grid, codes, len(places)), arrays)
        return with_provenance(points, self.grid)  # the whole grid, every axis
