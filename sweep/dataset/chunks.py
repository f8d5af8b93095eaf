"""Chunks of results, compressed where they were computed.

They are shuffled and deflated exactly as the standard filters of HDF5 and Zarr would do it, only
several times faster, so every reader opens the store without a plugin.
"""

import json
import os
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
from isal import isal_zlib

from sweep.dataset.results import result_dtype

DEFLATE_LEVEL = 2


class Storage(NamedTuple):
    """How one variable is cut into chunks. A variable without dimensions has none."""

    dimensions: tuple[str, ...]
    chunk: tuple[int, ...]


class Chunk(NamedTuple):
    variable: str
    offset: tuple[int, ...]
    data: bytes


class Entry(NamedTuple):
    """A chunk without its data."""

    variable: str
    offset: tuple[int, ...]
    size: int
    checksum: int

    def matches(self, data: bytes) -> bool:
        return len(data) == self.size and isal_zlib.crc32(data) == self.checksum


class Listing(NamedTuple):
    """What some blocks add to a store: all that the coordinator and its journal need to know."""

    blocks: tuple[int, ...]
    entries: list[Entry]
    scalars: dict[str, float]

    @classmethod
    def of(cls, blocks: Sequence[int], chunks: Sequence[Chunk]) -> "Listing":
        entries = [
            Entry(name, offset, len(data), isal_zlib.crc32(data))
            for name, offset, data in chunks
            if offset
        ]
        scalars = {one.variable: decompress(one, ()).item() for one in chunks if not one.offset}
        return cls(tuple(blocks), entries, scalars)

    def to_bytes(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def from_bytes(cls, text: bytes) -> "Listing":
        blocks, entries, scalars = json.loads(text)
        rows = [Entry(name, tuple(offset), size, crc) for name, offset, size, crc in entries]
        return cls(tuple(blocks), rows, scalars)


def compress(values: np.ndarray) -> bytes:
    """One whole chunk, even at an edge, where readers ignore the part beyond the variable."""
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


def start_flushing(file: IO[bytes], start: int, length: int) -> None:
    """Have the disk write this part now, beside the computing, and not all at the end."""
    file.flush()
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), start, length, os.POSIX_FADV_DONTNEED)
