"""`run`: the Cartesian product of a grid, in memory or streamed to a file."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute import capacity
from sweep.compute.execute import BlockFunction, check_client, execute
from sweep.compute.job import Job, plan_job
from sweep.compute.journal import Journal
from sweep.compute.progress import announce, progress
from sweep.dataset.derived import with_variables
from sweep.dataset.labels import grid_dataset
from sweep.dataset.netcdf import decompress, open_result, pack_chunks, unpack_chunks, write_chunks
from sweep.dataset.results import result_dtype
from sweep.errors import SweepError, quoted
from sweep.grid.grid import Grid, load_grid
from sweep.grid.source import GridSource, is_netcdf

SAMPLED_BLOCKS = 16


def run(
    grid: GridSource = None,
    *,
    out: str | PathLike[str] | None = None,
    variables: str | Iterable[str] | None = None,
    client: Any = None,
    **settings: Any,
) -> xr.Dataset:
    """Every combination of the settings' values, as a labelled dataset.

    `grid` is a TOML file, an earlier result or a dict, and `settings` override it. With `out`,
    results are streamed to that NetCDF file, which is then opened lazily; if the run is cut short,
    the same call resumes it. `variables` limits what is computed and stored. `client` is a
    `dask.distributed.Client` to compute on.
    """
    check_client(client)
    path = None if out is None else output_path(out, grid)
    loaded, names = with_variables(load_grid(grid, settings), variables)
    job = plan_job(loaded, names)
    if path is None:
        return _in_memory(loaded, job, client)
    return _to_file(path, loaded, job, client)


def output_path(out: object, grid: GridSource) -> Path:
    if not isinstance(out, str | PathLike) or not str(out).strip() or "\0" in str(out):
        raise SweepError(f"out: {quoted(out)} will not do. Name a file, such as result.nc.")
    path = Path(out).expanduser()
    source = Path(grid).expanduser() if isinstance(grid, str | PathLike) else None
    if source and "\0" not in str(source) and _same_file(path, source) and not is_netcdf(path):
        raise SweepError(f"{path}: this is the grid itself. Name another file, such as result.nc.")
    return path


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _in_memory(grid: Grid, job: Job, client: Any) -> xr.Dataset:
    capacity.check_memory(grid.size, job.nbytes)
    try:
        arrays = {
            name: np.empty(job.along(name, job.tiling.shape), result_dtype(name))
            for name in job.axes
        }
    except MemoryError:
        room = "this process may not have that much"
        raise capacity.too_large_for_memory(grid.size, job.nbytes, room) from None
    announce(f"{_size(grid, job)} in memory.", points=grid.size)

    def fill(block: int, _: None) -> None:
        _copy(job, block, job.owned(block, job.launch(block)), arrays)

    work = fill if client is None else functools.partial(compressed_block, job)
    for block, payload in _finished(work, job, client):
        if client is not None:
            _copy(job, block, _decompressed(job, payload), arrays)
    return grid_dataset(grid, arrays, {name: job.along(name, job.dimensions) for name in arrays})


def _copy(
    job: Job, block: int, results: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]
) -> None:
    region, inside = job.tiling.region(block), job.tiling.inside(block)
    for name, values in results.items():
        arrays[name][job.along(name, region)] = values[job.along(name, inside)]


def _decompressed(job: Job, payload: bytes) -> dict[str, np.ndarray]:
    return {
        chunk.variable: decompress(chunk, job.along(chunk.variable, job.tiling.block))
        for chunk in unpack_chunks(payload)
    }


def _to_file(path: Path, grid: Grid, job: Job, client: Any) -> xr.Dataset:
    with Journal(path, job.fingerprint()) as journal:
        capacity.check_disk(path, job.nbytes, journal.nbytes, lambda: _compressed_size(job))
        announce(f"{_size(grid, job)} before compression, to {path}.", points=grid.size)
        work = functools.partial(compressed_block, job)
        for block, payload in _finished(work, job, client, journal.done.copy()):
            journal.append(block, payload)
        payloads = progress(journal.payloads(), len(job.tiling), "Writing")
        chunks = (chunk for payload in payloads for chunk in unpack_chunks(payload))
        with closing(payloads):
            write_chunks(path, grid, job.storage, chunks)
        journal.remove()
        return open_result(path)


def compressed_block(job: Job, block: int, _: None = None) -> bytes:
    return pack_chunks(job.chunks(block, job.launch(block)))


def _finished(
    work: BlockFunction, job: Job, client: Any, done: Collection[int] = ()
) -> Iterator[tuple[int, Any]]:
    blocks = (block for block in range(len(job.tiling)) if block not in done)
    with closing(execute(work, blocks, client=client)) as results:
        yield from progress(results, len(job.tiling) - len(done), "Computing")


def _size(grid: Grid, job: Job) -> str:
    plural = "s" * (grid.size != 1)
    return f"{grid.size:,} configuration{plural}: about {capacity.byte_count(job.nbytes)}"


def _compressed_size(job: Job) -> float:
    """Estimated from the first block, which has a chunk of every variable, and a few others."""
    count = len(job.tiling)
    others = np.random.default_rng(0).choice(count, min(count, SAMPLED_BLOCKS), replace=False)
    sizes = defaultdict(list)
    for block in {0, *others.tolist()}:
        for chunk in job.chunks(block, job.launch(block)):
            sizes[chunk.variable].append(len(chunk.data))
    return sum(
        float(np.mean(sizes[name])) * math.prod(job.along(name, job.tiling.counts))
        for name in sizes
    )
