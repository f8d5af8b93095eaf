"""Open a stored result lazily, such that a read gives that result's values or a clear error.

Xarray reopens a file by its path whenever it needs to. Left alone, it would show a later run's
values under the earlier run's labels, and a damaged chunk would surface as a library's error.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint, CachingFileManager, NetCDF4DataStore
from xarray.core import indexing

from sweep.errors import SweepError, extra_module
from sweep.io.hdf5_check import check_metadata
from sweep.io.stores import zarr_marker

# For each variable. The library's own default comes to most of a gigabyte over a whole result.
CHUNK_CACHE_BYTES = 8 * 2**20


def open_store(path: Path) -> xr.Dataset:
    marker = zarr_marker(path)
    with _explaining_damage(path):
        watched = (marker or path).absolute()
        origin = _Origin(path, watched, _version(watched), is_zarr=marker is not None)
        dataset = xr.open_dataset(path.absolute(), engine=_CheckedBackend, origin=origin)
    dataset.encoding["source"] = str(path.absolute())
    return dataset


class _Version(NamedTuple):
    inode: int
    modified: int


def _version(path: Path) -> _Version | None:
    with suppress(OSError):
        status = path.stat()
        return _Version(status.st_ino, status.st_mtime_ns)
    return None


class _Origin(NamedTuple):
    """The store that a dataset was opened on."""

    path: Path  # as the user named it
    watched: Path  # the file that every new result replaces
    version: _Version | None
    is_zarr: bool

    def check(self, *, held_open: bool) -> None:
        """An open file stays readable after another has taken its name."""
        now = _version(self.watched)
        renamed_over = now is None or self.version is None or now.inode != self.version.inode
        if now != self.version and not (held_open and renamed_over):
            raise SweepError(
                f"{self.path}: replaced or removed since this dataset was opened. Open it again; "
                "or, to keep a result through a rerun, call its load() first."
            )


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (SweepError, MemoryError, Warning):
        raise
    except Exception as error:  # HDF5, zlib and the decoders each fail in ways of their own.
        raise SweepError(
            f"{path}: damaged, and cannot be opened or read ({error}). "
            "Copy it afresh, or run its grid again."
        ) from None


class _CheckedArray(BackendArray):
    def __init__(self, variable: xr.Variable, origin: _Origin) -> None:
        self.variable, self.origin = variable, origin
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        with _explaining_damage(self.origin.path):
            try:
                return self.variable[key].values
            finally:
                self.origin.check(held_open=not self.origin.is_zarr)


class _CheckedBackend(BackendEntrypoint):
    def open_dataset(  # type: ignore[override]
        self, filename_or_obj: Any, *, drop_variables: Any = None, origin: _Origin
    ) -> xr.Dataset:
        if origin.is_zarr:
            extra_module("zarr", "cluster", "a Zarr store needs")
            from sweep.io.zarr_reader import open_zarr

            dataset = open_zarr(Path(filename_or_obj))
        else:
            check_metadata(origin.watched)
            file: CachingFileManager[Any] = CachingFileManager(_open_netcdf, origin, mode="r")
            dataset = xr.open_dataset(NetCDF4DataStore(file, mode="r"), engine="store", cache=False)
        for name, variable in dataset.variables.items():
            if name in dataset.coords and variable.ndim <= 1:
                variable.load()
            else:
                lazy = _CheckedArray(variable.copy(deep=False), origin)
                variable.data = indexing.LazilyIndexedArray(lazy)  # type: ignore[assignment]
        return dataset


def _open_netcdf(origin: _Origin, mode: str) -> netCDF4.Dataset:
    origin.check(held_open=False)
    # The setting belongs to the process, and a file keeps the one that it was opened under.
    before = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(CHUNK_CACHE_BYTES)
    try:
        return netCDF4.Dataset(origin.watched, "r")
    finally:
        netCDF4.set_chunk_cache(*before)
