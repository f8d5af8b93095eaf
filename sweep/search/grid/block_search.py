"""A grid's blocks, each reduced to its front where it is computed: here, or on a worker."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sweep.compute.bundle import Bundle
from sweep.compute.job import Job
from sweep.pareto.criteria import Criteria
from sweep.pareto.dominance import Candidates
from sweep.pareto.running_front import Block, PartialFront, RunningFront, block_front, block_miss
from sweep.physics.arrays import Array


@dataclass(frozen=True)
class BlockSearch:
    """It runs the kernel of `run` on the same blocks.

    A kernel of another shape, or with fewer results, can round a last bit differently, and that
    would decide near ties otherwise than `pareto` does on the stored grid.
    """

    job: Job
    criteria: Criteria
    settings: Mapping[str, np.ndarray]  # those that matter, as numbers with every dimension
    shape: tuple[int, ...]

    def __call__(self, bundle: Bundle) -> PartialFront:
        running = RunningFront(self.criteria)
        for number in bundle.blocks:
            running.add(
                self.front(number, bundle.context if bundle.context.size else running.rivals)
            )
        return running.total()

    def front(self, number: int, rivals: Candidates) -> PartialFront:
        block = self._settings(number)
        if not self._in_scope(block):
            miss = None if rivals.size else block_miss(block, self.criteria)
            return PartialFront.none(self.criteria)._replace(miss=miss)
        results = self.job.launch(number)
        needed = {"status", "memory_margin", *self.criteria.goals.names}
        found = block_front(self._with(block, results, needed), self.criteria, rivals)
        found = found._replace(computed=math.prod(block.shape))
        if not found.front.size:
            return found
        carried = self._carried(block, results, found.front.places)
        return found._replace(front=found.front._replace(carried=carried))

    def results_at(self, place: int) -> np.ndarray:
        """One row, with a column for each of the job's variables."""
        (number,) = self.blocks_at(np.array([place]))
        return self._carried(self._settings(number), self.job.launch(number), np.array([place]))

    def blocks_at(self, places: np.ndarray) -> list[int]:
        """The blocks that hold some flat indices of the grid."""
        tiling, index = self.job.tiling, np.unravel_index(places, self.shape)
        position = [at // side for at, side in zip(index, tiling.block, strict=False)]
        numbers = np.ravel_multi_index(position, tiling.counts, mode="clip") if position else [0]
        return np.unique(numbers).tolist()

    def _settings(self, number: int) -> Block:
        """A dimension that changes no result lies whole in every block."""
        tiling = self.job.tiling
        region = tuple(
            part if tiled == length else slice(0, length)
            for part, tiled, length in zip(
                tiling.region(number), tiling.shape, self.shape, strict=False
            )
        ) or (slice(0, 1),)
        columns = {name: _cut(values, region) for name, values in self.settings.items()}
        return Block(columns, region, self.shape)

    def _in_scope(self, block: Block) -> bool:
        return all(limit.holds(block.columns[limit.name]).any() for limit in self.criteria.scope)

    def _with(self, block: Block, results: Mapping[str, Array], names: set[str]) -> Block:
        unpadded = tuple(map(slice, block.shape))
        columns = {
            name: np.array(results[name], ndmin=len(self.shape), copy=None)[unpadded]
            for name in names & results.keys()
        }
        return replace(block, columns={**block.columns, **columns})

    def _carried(
        self, block: Block, results: Mapping[str, Array], places: np.ndarray
    ) -> np.ndarray:
        """Flags and degrees are small enough for float32 to hold them exactly."""
        index = np.unravel_index(places, self.shape)
        inside = [at - part.start for at, part in zip(index, block.region, strict=True)]
        whole = self._with(block, results, set(results))
        return np.array([whole.at(name, inside) for name in self.job.axes], np.float32).T


def _cut(values: np.ndarray, region: tuple[slice, ...]) -> np.ndarray:
    parts = zip(region, values.shape, strict=True)
    return values[tuple(part if length > 1 else slice(None) for part, length in parts)]
