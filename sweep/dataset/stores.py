"""Open and save whole datasets, as NetCDF files or Zarr stores."""

from os import PathLike
from pathlib import Path

import xarray as xr

from sweep.dataset import netcdf_store, zarr_store
from sweep.errors import SweepError
from sweep.grid.recorded import stored_document
from sweep.io.lazy_store import open_store
from sweep.io.outputs import STORES, format_of, output_path
from sweep.io.stores import UNFINISHED, is_store


def open_result(source: str | PathLike[str] | xr.Dataset) -> xr.Dataset:
    """Open a stored result lazily. A Dataset passes through."""
    if isinstance(source, xr.Dataset):
        return source
    if not isinstance(source, str | PathLike):
        raise SweepError(f"a {type(source).__name__} is not a result. Give a Dataset or a path.")
    path = Path(source).expanduser()
    if not is_store(path):
        if path.suffix == UNFINISHED or Path(f"{path}{UNFINISHED}").exists():
            raise SweepError(f"{path}: its run has not finished. Run the same command to resume.")
        cause = "not a NetCDF-4 file or a Zarr store" if path.exists() else "no such file"
        raise SweepError(f"{path}: {cause}. Give a result that `sweep run` wrote.")
    dataset = open_store(path)
    stored_document(dataset.attrs, str(path))  # Refuse a later format, or a broken record.
    return dataset


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """For a dataset that fits in memory, such as a front. The suffix chooses the store."""
    is_zarr = format_of(output_path(path, STORES), STORES) == "Zarr"
    (zarr_store if is_zarr else netcdf_store).write_whole(dataset, path)
