"""`run`: the Cartesian product of a grid, in memory or streamed to a file."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.job import Job, plan_job
from sweep.dataset.labels import grid_dataset
from sweep.dataset.netcdf import open_result, write_chunks
from sweep.dataset.results import RESULTS
from sweep.grid.grid import Grid, load_grid
from sweep.grid.source import GridSource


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
    results are streamed to that NetCDF file, which is then opened lazily. `variables` limits what
    is computed and stored. `client` is a `dask.distributed.Client` to compute on.
    """
    loaded = load_grid(grid, settings)
    job = plan_job(loaded, variables)
    if out is None:
        return _in_memory(loaded, job)
    path = Path(out).expanduser()
    chunks = (c for block in range(len(job.tiling)) for c in job.chunks(block, job.launch(block)))
    write_chunks(path, loaded, job.storage, chunks)
    return open_result(path)


def _in_memory(grid: Grid, job: Job) -> xr.Dataset:
    arrays = {
        name: np.empty(job.along(name, job.tiling.shape), RESULTS[name].dtype) for name in job.axes
    }
    for block in range(len(job.tiling)):
        region = job.tiling.region(block)
        inside = tuple(slice(0, part.stop - part.start) for part in region)
        for name, values in job.owned(block, job.launch(block)).items():
            arrays[name][job.along(name, region)] = values[job.along(name, inside)]
    return grid_dataset(grid, arrays, {name: job.along(name, job.dimensions) for name in arrays})
