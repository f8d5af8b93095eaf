"""A grid seen as rows, any of which can be computed together, so that others can be left out.

A row is one model on one chip in one layout: what mostly decides whether anything can run. The
other axes lie whole inside each row, where they still broadcast.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweep.compute.folding import plan_fold
from sweep.compute.job import Job
from sweep.compute.kernel import kernel
from sweep.physics.arrays import Array

_DECISIVE = ("model", "hardware", "shard")
# In points. Each row's numbers are gathered anew, and a block must hold at least one row.
_SHORTEST_ROW, _LONGEST_ROW = 256, 2**16


@dataclass(frozen=True)
class GridRows:
    job: Job
    shape: tuple[int, ...]  # of the whole grid
    across: tuple[int, ...]  # the positions of the dimensions that tell rows apart

    @classmethod
    def of(cls, job: Job, shape: tuple[int, ...]) -> "GridRows":
        decisive = [axis for axis, name in enumerate(job.dimensions) if name in _DECISIVE]
        others = [axis for axis in range(len(shape) - 1) if axis not in decisive]
        longest = min(_LONGEST_ROW, max(math.prod(job.tiling.block), _SHORTEST_ROW))
        across: list[int] = []
        for axis in (*decisive, *others):
            length = math.prod(shape) // math.prod(shape[one] for one in across)
            worthwhile = axis in decisive and length // shape[axis] >= _SHORTEST_ROW
            if worthwhile or length > longest or job.dimensions[axis] == "model":
                across.append(axis)
        return cls(job, shape, tuple(sorted(across)))

    def __len__(self) -> int:
        return math.prod(self.shape[axis] for axis in self.across)

    @property
    def within(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.across)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.within)

    def compute(self, rows: np.ndarray, variables: Sequence[str]) -> dict[str, Array]:
        """Each result broadcasts to `(len(rows), *row_shape)`. Each length of `rows` compiles."""
        job, fold = self.job, None
        if not job.program.on_numpy:
            moved = dict.fromkeys(self.across, 0) | {a: i for i, a in enumerate(self.within, 1)}
            axes = {name: job.axes.get(name, job.axes["status"]) for name in variables}
            depends = {name: {moved[axis] for axis in own} for name, own in axes.items()}
            fold = plan_fold((len(rows), *self.row_shape), depends)
        program = replace(job.program, variables=tuple(variables), fold=fold)
        return kernel(program)([self.take(a, rows) if a.ndim > 1 else a for a in job.packed])

    def take(self, array: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Some rows of an array whose last dimensions broadcast to the grid."""
        first = array.ndim - len(self.shape)
        order = [first + axis for axis in (*self.across, *self.within)]
        moved = array.transpose(*range(first), *order)
        index = [
            along if array.shape[first + axis] > 1 else np.zeros(1, int)
            for axis, along in zip(self.across, self._index(rows), strict=True)
        ]
        key: list[Any] = [slice(None)] * first
        key += index if index else [np.newaxis]
        return np.ascontiguousarray(moved[tuple(key)])

    def places(self, rows: np.ndarray, inside: Sequence[np.ndarray]) -> np.ndarray:
        """Flat indices in the grid, from each point's row and its indices within the row."""
        index = dict(zip((*self.across, *self.within), (*self._index(rows), *inside), strict=True))
        return np.ravel_multi_index([index[axis] for axis in sorted(index)], self.shape)

    def _index(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        lengths = [self.shape[axis] for axis in self.across]
        return np.unravel_index(rows, lengths) if lengths else ()
