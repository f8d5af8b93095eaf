"""NetCDF-4 files, filled with chunks that were compressed elsewhere.

The chunks are shuffled and deflated exactly as HDF5's own filters would do it, only several times
faster, so every reader opens the file without a plugin.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib

from sweep import files
from sweep.dataset.labels import global_attributes, grid_coordinates, result_attributes
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError
from sweep.grid.grid import Grid
from sweep.grid.source import FORMAT, FORMAT_ATTRIBUTE, is_netcdf

DEFLATE_LEVEL = 1


class Storage(NamedTuple):
    dimensions: tuple[str, ...]
    chunk: tuple[int, ...]


class Chunk(NamedTuple):
    variable: str
    offset: tuple[int, ...]
    data: bytes


def compress(values: np.ndarray) -> bytes:
    """One whole chunk, even at an edge, where HDF5 ignores the part beyond the variable."""
    if values.ndim == 0:
        return values.tobytes()
    planes = np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8).T
    return isal_zlib.compress(np.ascontiguousarray(planes).data, DEFLATE_LEVEL)


def write_chunks(
    path: Path, grid: Grid, storage: Mapping[str, Storage], chunks: Iterable[Chunk]
) -> None:
    """Write beside `path` and rename, so that no failure can damage an earlier file."""
    with files.replacing(path) as scratch:
        try:
            _write_skeleton(scratch, grid, storage)
            with h5py.File(scratch, "r+") as file:
                variables = {name: file[name] for name in storage}
                for name, offset, data in chunks:
                    if offset:
                        variables[name].id.write_direct_chunk(offset, data)
                    else:
                        variables[name][()] = np.frombuffer(data, RESULTS[name].dtype)[0]
        except RuntimeError as error:
            # HDF5 reports a full disk this way.
            raise OSError(str(error).splitlines()[0]) from None


def _write_skeleton(path: Path, grid: Grid, storage: Mapping[str, Storage]) -> None:
    coordinates = grid_coordinates(grid)
    fixed = " ".join(name for name in coordinates if name not in grid.dimensions)
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(global_attributes(grid))
        for name, length in zip(grid.dimensions, grid.shape, strict=True):
            file.createDimension(name, length)
        for name, labels in coordinates.items():
            kind = str if labels.dtype.kind in "OUT" else labels.dtype
            variable = file.createVariable(name, kind, labels.dims)
            variable.setncatts(labels.attrs)
            variable[...] = labels.values
        for name, (dimensions, chunk) in storage.items():
            variable = file.createVariable(
                name,
                RESULTS[name].dtype,
                dimensions,
                compression="zlib",
                complevel=DEFLATE_LEVEL,
                shuffle=True,
                chunksizes=chunk or None,
                fill_value=False,
            )
            variable.setncatts(result_attributes(name) | {"coordinates": fixed})


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """For datasets that fit in memory, such as fronts."""
    with files.replacing(path) as scratch:
        try:
            dataset.to_netcdf(scratch, engine="netcdf4")
        except RuntimeError as error:
            raise OSError(str(error)) from None


def open_result(source: str | PathLike[str] | xr.Dataset) -> xr.Dataset:
    """Open a file lazily. A Dataset passes through."""
    if isinstance(source, xr.Dataset):
        return source
    if not isinstance(source, str | PathLike):
        raise SweepError(f"a {type(source).__name__} is not a result. Give a Dataset or a path.")
    path = Path(source).expanduser()
    if not is_netcdf(path):
        cause = "not a NetCDF-4 file" if path.exists() else "no such file"
        raise SweepError(f"{path}: {cause}. Give a result that `sweep run` wrote.")
    try:
        dataset = xr.open_dataset(path, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise SweepError(f"{path}: cannot be opened ({error}). Run its grid again.") from None
    if dataset.attrs.get(FORMAT_ATTRIBUTE, FORMAT) > FORMAT:
        raise SweepError(f"{path}: written by a later version of sweep. Upgrade this one.")
    return dataset
