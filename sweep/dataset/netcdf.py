"""NetCDF-4 files, filled with chunks that were compressed elsewhere.

The chunks are shuffled and deflated exactly as HDF5's own filters would do it, only several times
faster, so every reader opens the file without a plugin.

Files are written with h5netcdf. The netCDF library gives text variables a fill value, over which
HDF5 crashes a process that opens a file twice (https://github.com/HDFGroup/hdf5/issues/5359).
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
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

UNFINISHED = ".partial"  # ends the name of the journal beside a file that is not yet whole
DEFLATE_LEVEL = 1
# For each variable. The library's own default comes to most of a gigabyte over a whole result.
CHUNK_CACHE_BYTES = 8 * 2**20


class Storage(NamedTuple):
    dimensions: tuple[str, ...]
    chunk: tuple[int, ...]


class Chunk(NamedTuple):
    variable: str
    offset: tuple[int, ...]
    data: bytes | memoryview


def compress(values: np.ndarray) -> bytes:
    """One whole chunk, even at an edge, where HDF5 ignores the part beyond the variable."""
    if values.ndim == 0:
        return values.tobytes()
    return isal_zlib.compress(_shuffled(values.ravel()).data, DEFLATE_LEVEL)


def _shuffled(values: np.ndarray) -> np.ndarray:
    """The first byte of every value, then the second of every value, and so on."""
    width, data = values.itemsize, values.view(np.uint8)
    if width == 1:
        return data
    planes = np.empty((width, len(values)), np.uint8)
    planes[:, -1] = data[-width:]
    for byte, plane in enumerate(planes):
        # A narrowing cast keeps each word's first byte, and is far quicker than a strided copy.
        plane[:-1] = data[byte : byte - width].view(f"<u{width}")
    return planes


def decompress(chunk: Chunk, shape: tuple[int, ...]) -> np.ndarray:
    dtype = np.dtype(RESULTS[chunk.variable].dtype)
    if not shape:
        return np.frombuffer(chunk.data, dtype).reshape(())
    planes = np.frombuffer(isal_zlib.decompress(chunk.data), np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(tuple(planes), axis=-1).view(dtype).reshape(shape)


def pack_chunks(chunks: Sequence[Chunk]) -> bytes:
    """A line of JSON that lists the chunks, then their data: the form that travels and is kept."""
    listing = json.dumps([(name, offset, len(data)) for name, offset, data in chunks])
    return b"".join([listing.encode(), b"\n", *(chunk.data for chunk in chunks)])


def unpack_chunks(payload: bytes) -> Iterator[Chunk]:
    start = payload.index(b"\n") + 1
    for name, offset, length in json.loads(payload[:start]):
        yield Chunk(name, tuple(offset), memoryview(payload)[start : start + length])
        start += length


def write_chunks(
    path: Path, grid: Grid, storage: Mapping[str, Storage], chunks: Iterable[Chunk]
) -> None:
    with _replacing(path) as scratch:
        _write_skeleton(scratch, grid, storage)
        with h5py.File(scratch, "r+", locking=False) as file:
            variables = {name: file[name] for name in storage}
            for name, offset, data in chunks:
                if offset:
                    variables[name].id.write_direct_chunk(offset, data)
                else:
                    variables[name][()] = np.frombuffer(data, RESULTS[name].dtype)[0]


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Write beside the file and rename, so that no failure can damage an earlier one."""
    with files.replacing(Path(os.path.realpath(path)) if path.is_symlink() else path) as scratch:
        try:
            yield scratch
        except (OSError, RuntimeError) as error:
            raise OSError(_cause(error, scratch)) from None


def _cause(error: Exception, scratch: Path) -> str:
    """The libraries report a full disk as "HDF error" or "Permission denied", so ask the system."""
    try:
        with scratch.open("ab") as file:
            file.write(bytes(2**20))
    except OSError as refusal:
        return str(refusal.strerror)
    return str(error).partition("\n")[0]


def _write_skeleton(path: Path, grid: Grid, storage: Mapping[str, Storage]) -> None:
    coordinates = grid_coordinates(grid)
    fixed = " ".join(name for name in coordinates if name not in grid.dimensions)
    filters = {"compression": "gzip", "compression_opts": DEFLATE_LEVEL, "shuffle": True}
    with h5netcdf.File(path, "w", locking=False) as file:
        file.attrs.update(_classic(global_attributes(grid)))
        file.dimensions = dict(zip(grid.dimensions, grid.shape, strict=True))
        for name, labels in coordinates.items():
            kind = h5py.string_dtype() if labels.dtype.kind in "OUT" else labels.dtype
            variable = file.create_variable(name, labels.dims, kind)
            variable.attrs.update(_classic(labels.attrs))
            variable[...] = labels.values.astype(kind)
        for name, (dimensions, chunk) in storage.items():
            options = {"chunks": chunk, **filters} if chunk else {}
            variable = file.create_variable(name, dimensions, RESULTS[name].dtype, **options)
            variable.attrs.update(_classic(result_attributes(name) | {"coordinates": fixed}))


def _classic(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Plain text as characters, which older tools read, and not as NetCDF-4 strings."""
    return {
        name: np.bytes_(value) if isinstance(value, str) and value and value.isascii() else value
        for name, value in attributes.items()
    }


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """For datasets that fit in memory, such as fronts."""
    with _replacing(path) as scratch:
        dataset.drop_encoding().to_netcdf(scratch, engine="h5netcdf")


def open_result(source: str | PathLike[str] | xr.Dataset) -> xr.Dataset:
    """Open a file lazily. A Dataset passes through."""
    if isinstance(source, xr.Dataset):
        return source
    if not isinstance(source, str | PathLike):
        raise SweepError(f"a {type(source).__name__} is not a result. Give a Dataset or a path.")
    path = Path(source).expanduser()
    if not is_netcdf(path):
        if path.suffix == UNFINISHED or Path(f"{path}{UNFINISHED}").exists():
            raise SweepError(f"{path}: its run has not finished. Run the same command to resume.")
        cause = "not a NetCDF-4 file" if path.exists() else "no such file"
        raise SweepError(f"{path}: {cause}. Give a result that `sweep run` wrote.")
    try:
        with _small_chunk_cache():
            dataset = xr.open_dataset(path, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise SweepError(f"{path}: cannot be opened ({error}). Run its grid again.") from None
    if dataset.attrs.get(FORMAT_ATTRIBUTE, FORMAT) > FORMAT:
        raise SweepError(f"{path}: written by a later version of sweep. Upgrade this one.")
    return dataset


@contextmanager
def _small_chunk_cache() -> Iterator[None]:
    """The setting belongs to the process, and a file keeps the one that it was opened under."""
    before = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(CHUNK_CACHE_BYTES)
    try:
        yield
    finally:
        netCDF4.set_chunk_cache(*before)
