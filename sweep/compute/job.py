"""A grid reduced to numbers: all that is needed to compute any block, here or on a worker."""

import functools
import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import jax
import numpy as np

from sweep.compute.block_size import cpu_block_points
from sweep.compute.folding import plan_fold
from sweep.compute.kernel import Program, kernel, pack, plan_packing, result_shapes
from sweep.compute.tiling import Tiling
from sweep.dataset.chunks import Chunk, Storage, compress
from sweep.dataset.derived import derived_configuration, derived_results
from sweep.dataset.results import NEED_A_RUN, chosen_results, result_dtype
from sweep.grid.columns import crossed_columns
from sweep.grid.grid import Grid
from sweep.physics.arrays import Array
from sweep.physics.records.configuration import Configuration
from sweep.version import __version__

NUMPY_POINTS = 2_000_000
"""Up to this many, NumPy finishes in about the time that loading a cached kernel takes."""

QUEUE_WEIGHT = 4
"""A point with a queue counts as this many: it is far slower to compute, and slower to compile."""

BLOCK_POINTS = 400_000
"""The most on a CPU, and in a chunk of a store."""


@dataclass(frozen=True)
class Job:
    program: Program
    packed: tuple[np.ndarray, ...]
    tiling: Tiling  # a dimension on which no result depends has length 1 here
    dimensions: tuple[str, ...]
    axes: dict[str, tuple[int, ...]]  # by variable: the positions of the dimensions that it has

    @functools.cached_property
    def has_queue(self) -> bool:
        return self.program.configuration(self.packed).traffic.request_rate is not None

    def inputs(self, block: int) -> tuple[np.ndarray, ...]:
        return tuple(
            array if array.ndim == 1 else self.tiling.cut(array, block) for array in self.packed
        )

    def launch(self, block: int) -> dict[str, Array]:
        """Start a block. Each result broadcasts to `tiling.block`, and may not be ready yet."""
        return kernel(self.program)(self.inputs(block))

    def along(self, variable: str, per_dimension: tuple) -> tuple:  # type: ignore[type-arg]
        """The entries of `per_dimension` for the dimensions that `variable` has."""
        return tuple(per_dimension[axis] for axis in self.axes[variable])

    def owned(self, block: int, results: dict[str, Array]) -> dict[str, np.ndarray]:
        """The results that no earlier block gave, each with only its own dimensions."""
        moved = {axis for axis, start in enumerate(self.tiling.offset(block)) if start}
        kept = {name: result for name, result in results.items() if moved <= set(self.axes[name])}
        # This starts every copy from an accelerator before it waits for the first.
        return {
            name: np.reshape(values, self.along(name, self.tiling.block))
            for name, values in jax.device_get(kept).items()
        }

    def chunks(self, block: int) -> list[Chunk]:
        offset, inside = self.tiling.offset(block), self.tiling.inside(block)
        return [
            Chunk(name, self.along(name, offset), compress(_only(values, self.along(name, inside))))
            for name, values in self.owned(block, self.launch(block)).items()
        ]

    @property
    def storage(self) -> dict[str, Storage]:
        return {
            name: Storage(self.along(name, self.dimensions), self.along(name, self.tiling.block))
            for name in self.axes
        }

    @property
    def nbytes(self) -> int:
        """Of all the results, before compression."""
        return sum(
            math.prod(self.along(name, self.tiling.shape)) * np.dtype(result_dtype(name)).itemsize
            for name in self.axes
        )

    def fingerprint(self) -> str:
        """Equal for two jobs only if their blocks are interchangeable."""
        digest = hashlib.sha256(repr((__version__, self.program, self.tiling, self.axes)).encode())
        for array in self.packed:
            digest.update(array.tobytes())
        return digest.hexdigest()


def weighted_size(grid: Grid, *, has_queue: bool) -> int:
    """The points of a grid, for weighing the time to compute them against that to compile."""
    return grid.size * (QUEUE_WEIGHT if has_queue else 1)


def needs_compiling(points: int) -> bool:
    return points > NUMPY_POINTS


def _only(values: np.ndarray, inside: tuple[slice, ...]) -> np.ndarray:
    """Zeros in place of an edge block's padding, which then compresses to nothing."""
    if values[inside].shape == values.shape:
        return values
    cleared = np.zeros_like(values)
    cleared[inside] = values[inside]
    return cleared


def _configuration(grid: Grid, *, probe: bool) -> Configuration:
    return derived_configuration(grid, crossed_columns(grid.axes, probe=probe))


def plan_job(
    grid: Grid, variables: Collection[str] | None = None, block_points: int | None = None
) -> Job:
    grid.check_runnable()
    probe = _configuration(grid, probe=True)
    program = plan_packing(probe)
    shapes = result_shapes(program, tuple(array.shape for array in pack(program, probe)))
    depends = {
        name: {axis for axis, length in enumerate(shape) if length > 1}
        for name, shape in shapes.items()
    }
    # A list of one keeps its dimension, even where it names the default and compiles to nothing.
    unused = set(range(len(grid.shape))).difference(*depends.values())
    lone = {axis for axis in unused if grid.shape[axis] == 1}
    names = chosen_results(variables, shapes, derived_results(grid))
    axes = {
        name: tuple(
            sorted(
                depends[name] | (lone if name in (*NEED_A_RUN, "status", "bottleneck") else set())
            )
        )
        for name in names
    }
    needed = set().union(*axes.values())
    shape = tuple(length if axis in needed else 1 for axis, length in enumerate(grid.shape))
    queued = probe.traffic.request_rate is not None
    on_numpy = not needs_compiling(weighted_size(grid, has_queue=queued))
    usual = min(BLOCK_POINTS, cpu_block_points(probe, on_numpy=on_numpy))
    tiling = Tiling.of(shape, block_points or usual)
    fold = None if on_numpy else plan_fold(tiling.block, depends)
    return Job(
        program=replace(program, variables=names, fold=fold, on_numpy=on_numpy),
        packed=pack(program, _configuration(grid, probe=False)),
        tiling=tiling,
        dimensions=grid.dimensions,
        axes=axes,
    )
