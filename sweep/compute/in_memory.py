"""Compute a whole grid into arrays."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute import capacity
from sweep.compute.execute import execute
from sweep.compute.job import Job
from sweep.compute.progress import progress
from sweep.compute.site import announce_start, device_attribute
from sweep.dataset.chunks import Chunk, decompress
from sweep.dataset.labels import grid_dataset
from sweep.dataset.results import result_dtype
from sweep.grid.grid import Grid
from sweep.io.numbers import byte_count


def run_in_memory(grid: Grid, job: Job, client: Any) -> xr.Dataset:
    capacity.check_memory(grid.size, job.nbytes)
    try:
        arrays = {
            name: np.empty(job.along(name, job.tiling.shape), result_dtype(name))
            for name in job.axes
        }
    except MemoryError:
        room = "this process may not have that much"
        raise capacity.too_large_for_memory(grid.size, job.nbytes, room) from None
    announce_start(grid, job, client, f"about {byte_count(job.nbytes)} in memory")

    def fill(block: int, _: None) -> None:
        _copy(job, block, job.owned(block, job.launch(block)), arrays)

    work = fill if client is None else partial(_compressed, job)
    with closing(execute(work, range(len(job.tiling)), client=client)) as finished:
        for block, chunks in progress(finished, len(job.tiling), "Computing"):
            if client is not None:
                _copy(job, block, _decompressed(job, chunks), arrays)
    result = grid_dataset(grid, arrays, {name: job.along(name, job.dimensions) for name in arrays})
    return result.assign_attrs(device_attribute(job, client))


def _copy(
    job: Job, block: int, results: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]
) -> None:
    region, inside = job.tiling.region(block), job.tiling.inside(block)
    for name, values in results.items():
        arrays[name][job.along(name, region)] = values[job.along(name, inside)]


def _compressed(job: Job, block: int, _: None) -> list[Chunk]:
    return job.chunks(block)


def _decompressed(job: Job, chunks: list[Chunk]) -> dict[str, np.ndarray]:
    return {
        chunk.variable: decompress(chunk, job.along(chunk.variable, job.tiling.block))
        for chunk in chunks
    }
