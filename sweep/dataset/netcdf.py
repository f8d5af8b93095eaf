"""NetCDF-4 files, filled with chunks that were compressed elsewhere.

The chunks are shuffled and deflated exactly as HDF5's own filters would do it, only several times
faster, so every reader opens the file without a plugin.

Labels are arrays of UTF-8 characters, not NetCDF-4 strings. Xarray reads those at a fixed width,
and cuts longer labels when files are joined and saved again. They can also crash a process that
opens a file twice (https://github.com/HDFGroup/hdf5/issues/5359).
"""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib
from xarray.backends import CachingFileManager, NetCDF4DataStore
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from sweep.dataset.labels import global_attributes, grid_coordinates, result_attributes
from sweep.dataset.results import result_dtype
from sweep.errors import SweepError
from sweep.grid.grid import Grid
from sweep.grid.source import FORMAT, FORMAT_ATTRIBUTE, is_netcdf
from sweep.io import files

UNFINISHED = ".partial"  # ends the name of the journal beside a file that is not yet whole
DEFLATE_LEVEL = 2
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
    dtype = np.dtype(result_dtype(chunk.variable))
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
        scratch.write_bytes(_skeleton(grid, storage))
        with _DeferringErrors(scratch, "r+") as stream, h5py.File(stream, "r+") as file:
            variables = {name: file[name] for name in storage}
            for name, offset, data in chunks:
                if offset:
                    variables[name].id.write_direct_chunk(offset, data)
                else:
                    variables[name][()] = np.frombuffer(data, result_dtype(name))[0]
                if stream.failure:
                    break


def _replacing(path: Path) -> AbstractContextManager[Path]:
    """Write beside the file and rename, so that no failure can damage an earlier one."""
    return files.replacing(Path(os.path.realpath(path)) if path.is_symlink() else path)


class _DeferringErrors(io.FileIO):
    """Raises only once it is closed: HDF5 cannot close a file on a full disk, and later crashes."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure:
            raise self.failure


def _skeleton(grid: Grid, storage: Mapping[str, Storage]) -> bytes:
    """The file with its labels and no results, built in memory."""
    labels = xr.Dataset(grid_coordinates(grid), attrs=global_attributes(grid))
    fixed = " ".join(map(str, labels.data_vars))
    filters = {"compression": "gzip", "compression_opts": DEFLATE_LEVEL, "shuffle": True}
    memory = _in_memory(labels)
    with h5netcdf.File(memory, "a") as file:
        for name, (dimensions, chunk) in storage.items():
            options = {"chunks": chunk, **filters} if chunk else {}
            variable = file.create_variable(name, dimensions, result_dtype(name), **options)
            variable.attrs.update(_classic(result_attributes(name, grid) | {"coordinates": fixed}))
    return memory.getvalue()


def _in_memory(dataset: xr.Dataset) -> io.BytesIO:
    plain = dataset.drop_encoding()
    for name, variable in dataset.variables.items():
        if variable.dtype.kind in "OUT":
            text = np.array(variable.values.tolist(), str).reshape(variable.shape)
            plain[name] = xr.Variable(variable.dims, text, variable.attrs, {"dtype": "S1"})
        elif name in dataset.dims:
            plain[name].encoding["_FillValue"] = None  # CF allows an axis none
    memory = io.BytesIO()
    plain.to_netcdf(memory, engine="h5netcdf")
    memory.seek(0)
    with h5netcdf.File(memory, "a") as file:
        for holder in (file, *file.variables.values()):
            holder.attrs.update(_classic(holder.attrs))
    return memory


def _classic(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Plain text as characters, which older tools read, and not as NetCDF-4 strings."""
    return {
        name: np.bytes_(value) if isinstance(value, str) and value and value.isascii() else value
        for name, value in attributes.items()
    }


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """For datasets that fit in memory, such as fronts."""
    memory = _in_memory(dataset)
    with _replacing(path) as scratch:
        scratch.write_bytes(memory.getbuffer())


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
        dataset = _open_afresh(str(path.absolute()))
    except (OSError, ValueError) as error:
        raise SweepError(f"{path}: cannot be opened ({error}). Run its grid again.") from None
    if dataset.attrs.get(FORMAT_ATTRIBUTE, FORMAT) > FORMAT:
        raise SweepError(f"{path}: written by a later version of sweep. Upgrade this one.")
    return dataset


def _open_afresh(path: str) -> xr.Dataset:
    """With a handle of its own: xarray shares them by path, and a rerun replaces the file."""
    handle: CachingFileManager[Any]
    handle = CachingFileManager(netCDF4.Dataset, path, mode="r", lock=NETCDF4_PYTHON_LOCK)
    with _small_chunk_cache():
        dataset = xr.open_dataset(NetCDF4DataStore(handle, mode="r"), engine="store")
    dataset.encoding["source"] = path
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
