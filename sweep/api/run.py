"""`run`: the Cartesian product of a grid, in memory or streamed to a store."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import xarray as xr

from sweep.compute.execute import check_client
from sweep.compute.in_memory import run_in_memory
from sweep.compute.job import plan_job
from sweep.compute.site import chunk_points, device_block_points
from sweep.compute.to_store import run_to_store
from sweep.dataset.derived import with_variables
from sweep.grid.grid import load_grid
from sweep.grid.settings import SETTINGS
from sweep.grid.source import GridSource
from sweep.io.outputs import STORES, output_path


def run(
    grid: GridSource = None,
    *,
    out: str | PathLike[str] | None = None,
    variables: str | Iterable[str] | None = None,
    client: Any = None,
    **settings: Any,
) -> xr.Dataset:
    """Compute every combination of the settings' values.

    Args:
        grid: A TOML file, a dict of the same form, or an earlier result to repeat.
        **settings: They override the grid. `model` and `hardware` are needed; the usual others
            are `precision`, `shard`, `batch`, `input_tokens`, `output_tokens`, `request_rate` and
            `workload`. A list or a range, such as `{"min": 1, "max": 64, "count": 7}`, makes a
            dimension. `calibration` names a file from `calibrate`, and `derived` gives formulas
            by name. `help(sweep.run)` and `sweep list settings` show every setting.
        out: A NetCDF file (`.nc`) or a Zarr store (`.zarr`) to stream the results to, so that
            they need not fit in memory. If the run is cut short, the same call resumes it.
        variables: The only results to compute and keep, such as `["speed", "cost"]`.
        client: A `dask.distributed.Client` to compute on.

    Returns:
        A variable for each result, over the dimensions that it depends on. Where a configuration
        cannot run, `status` says why, and its times and costs are NaN. With `out`, the dataset
        reads the store lazily.

    Raises:
        SweepError: A setting is unknown or out of range, the results would not fit in memory or
            on disk, or `out` names another format or a file that would be lost.

    Examples:
        >>> result = sweep.run(model="Qwen3-32B", hardware=["h100-sxm", "b200"], batch=[1, 4, 16])
        >>> result.speed.dims
        ('hardware', 'batch')
        >>> str(result.speed.sel(batch=1).idxmax().item())
        'b200'
    """
    check_client(client)
    path = None if out is None else output_path(out, STORES, source=grid)
    loaded, names = with_variables(load_grid(grid, settings), variables)
    if path is not None:
        job = plan_job(loaded, names, chunk_points(loaded, client))
        return run_to_store(path, loaded, job, client)
    job = plan_job(loaded, names, device_block_points(loaded, client))
    return run_in_memory(loaded, job, client)


run.__doc__ = f"{run.__doc__}\n    Settings:\n" + "".join(
    f"        {name}: {setting.help}\n" for name, setting in SETTINGS.items()
)
