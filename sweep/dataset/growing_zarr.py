"""A Zarr store whose chunks are files, each written by whoever computed it."""

import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from sweep.dataset import zarr_store
from sweep.dataset.chunks import DEFLATE_LEVEL, Chunk, Entry, Listing, Storage, start_flushing
from sweep.dataset.growing import Outline
from sweep.dataset.results import result_dtype

_STORE = "store"  # within the scratch folder, which also holds the chunks that are half written


class GrowingZarr:
    needs_addresses: ClassVar[bool] = False

    def __init__(self, scratch: Path, outline: Outline) -> None:
        zarr_store.require_zarr()
        self._scratch, self._outline = scratch, outline
        self._chunked = [name for name, storage in outline.storage.items() if storage.chunk]
        self._scalars: dict[str, float] = {}

    def begin(self) -> None:
        self._scratch.mkdir(exist_ok=True)
        for name in self._chunked:
            (self._scratch / _STORE / name).mkdir(parents=True, exist_ok=True)

    def register(self, listing: Listing) -> list[int]:
        self._scalars |= listing.scalars
        return []

    def recover(self, listing: Listing) -> bool:
        self.register(listing)
        paths = (_path(self._scratch, self._outline.storage, one) for one in listing.entries)
        return all(
            path.exists() and entry.matches(path.read_bytes())
            for entry, path in zip(listing.entries, paths, strict=True)
        )

    @staticmethod
    def write(
        scratch: Path, storage: Mapping[str, Storage], chunks: Sequence[Chunk], addresses: list[int]
    ) -> None:
        """By way of a rename, since a worker that was given up for lost may still be writing."""
        unfinished = scratch / uuid.uuid4().hex
        for chunk in chunks:
            with unfinished.open("wb") as file:
                file.write(chunk.data)
                start_flushing(file, 0, len(chunk.data))
            unfinished.replace(_path(scratch, storage, chunk))

    def finish(self, attributes: Mapping[str, Any], target: Path) -> None:
        folder, outline = self._scratch / _STORE, self._outline
        for name in self._chunked:
            for chunk in os.scandir(folder / name):
                with open(chunk, "r+b", buffering=0) as file:  # noqa: PTH123
                    os.fsync(file.fileno())
        scalars = {
            name: xr.Variable((), np.array(value, result_dtype(name)), outline.attributes[name])
            for name, value in self._scalars.items()
        }
        dataset = outline.labels.assign(scalars).drop_attrs(deep=False).assign_attrs(attributes)
        zarr_store.save(dataset, folder, {name: self._described(name) for name in self._chunked})
        zarr_store.put_in_place(folder, target)

    def _described(self, name: str) -> dict[str, Any]:
        """The arguments of `zarr.create_array` for the chunks of `chunks.compress`."""
        import numcodecs  # comes with zarr

        dimensions, chunk = self._outline.storage[name]
        dtype = np.dtype(result_dtype(name))
        attributes = self._outline.variable_attributes(name) | {"_ARRAY_DIMENSIONS": dimensions}
        return {
            "shape": [self._outline.labels.sizes[dimension] for dimension in dimensions],
            "chunks": chunk,
            "dtype": dtype,
            "fill_value": None,
            "filters": [numcodecs.Shuffle(dtype.itemsize)],
            "compressors": numcodecs.Zlib(DEFLATE_LEVEL),
            "attributes": {key: np.asarray(value).tolist() for key, value in attributes.items()},
        }

    def close(self) -> None:
        """Nothing is held open."""


def _path(scratch: Path, storage: Mapping[str, Storage], chunk: Chunk | Entry) -> Path:
    sides = storage[chunk.variable].chunk
    key = ".".join(str(start // side) for start, side in zip(chunk.offset, sides, strict=True))
    return scratch / _STORE / chunk.variable / key
