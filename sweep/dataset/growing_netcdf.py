"""A NetCDF file whose chunks are written once, straight to their places, by whoever has them.

Only one process may run HDF5 on a file, and a kill leaves its index unusable. So HDF5 here works
on a stand-in in memory. Given a placeholder of a chunk's size, it allots an address and indexes
it, and the real bytes go to that address in the real file. The index joins them at the end. A run
that resumes allots the same addresses again, from its journal.
"""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, ClassVar

import h5netcdf
import h5py

from sweep.dataset import netcdf_store
from sweep.dataset.chunks import DEFLATE_LEVEL, Chunk, Listing, Storage, start_flushing
from sweep.dataset.growing import Outline
from sweep.dataset.results import result_dtype

# From HDF5 1.10 on, the index of chunks has checksums. Without them, damage can read as zeros.
_HDF5_FORMAT = ("v110", "v110")
_MAKING = os.O_CREAT | os.O_TRUNC
_PLACEHOLDER_MARK = b"\0a chunk"  # No metadata starts so, and no chunk is shorter.


class GrowingNetcdf:
    needs_addresses: ClassVar[bool] = True

    def __init__(self, scratch: Path, outline: Outline) -> None:
        self._scratch = scratch
        self._stand_in = _StandIn(_skeleton(outline))
        self._file = h5py.File(self._stand_in, "r+", libver=_HDF5_FORMAT)
        self._variables = {name: self._file[name] for name in outline.storage}
        self._placeholder = _PLACEHOLDER_MARK

    def begin(self) -> None:
        self._scratch.touch()

    def register(self, listing: Listing) -> list[int]:
        addresses = self._allot(listing)
        # An NFS client that writes past the end of a file may zero the rest of that page.
        if self._scratch.stat().st_size < self._stand_in.size:
            os.truncate(self._scratch, self._stand_in.size)
        return addresses

    def recover(self, listing: Listing) -> bool:
        addresses = self._allot(listing)
        if not self._scratch.exists():
            return False
        with self._scratch.open("rb") as file:
            return all(
                file.seek(address) == address and entry.matches(file.read(entry.size))
                for entry, address in zip(listing.entries, addresses, strict=True)
            )

    def _allot(self, listing: Listing) -> list[int]:
        addresses = []
        for name, offset, size, _ in listing.entries:
            self._placeholder = self._placeholder.ljust(size, b"\0")
            placeholder = memoryview(self._placeholder)[:size]
            self._variables[name].id.write_direct_chunk(offset, placeholder)
            addresses.append(self._stand_in.addresses.pop())
        for name, value in listing.scalars.items():
            self._variables[name][()] = value
        return addresses

    @staticmethod
    def write(
        scratch: Path, storage: Mapping[str, Storage], chunks: Sequence[Chunk], addresses: list[int]
    ) -> None:
        with _opened(scratch) as file:
            for chunk, address in zip(chunks, addresses, strict=True):
                file.seek(address)
                file.write(chunk.data)
            if addresses:
                start_flushing(file, min(addresses), sum(len(chunk.data) for chunk in chunks))

    def finish(self, attributes: Mapping[str, Any], target: Path) -> None:
        self._file.attrs.update(netcdf_store.classic(attributes))
        self._file.close()
        with _opened(self._scratch) as file:
            for address, data in self._stand_in.pieces():
                file.seek(address)
                file.write(data)
            file.truncate(self._stand_in.size)
            file.flush()
            os.fsync(file.fileno())
        self._scratch.replace(target)

    def close(self) -> None:
        self._file.close()


def _opened(path: Path) -> IO[bytes]:
    """For writing in place: neither made anew nor read, which on NFS would cache stale pages."""
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags & ~_MAKING))


def _skeleton(outline: Outline) -> bytes:
    """The file with its labels and variables, but no values and no global attributes."""
    memory = netcdf_store.in_memory(outline.labels.reset_coords().drop_attrs(deep=False))
    filters = {"compression": "gzip", "compression_opts": DEFLATE_LEVEL, "shuffle": True}
    with h5netcdf.File(memory, "a", libver=_HDF5_FORMAT) as file:
        for name, (dimensions, chunk) in outline.storage.items():
            options = {"chunks": chunk, **filters} if chunk else {}
            variable = file.create_variable(name, dimensions, result_dtype(name), **options)
            variable.attrs.update(netcdf_store.classic(outline.variable_attributes(name)))
        others = [str(name) for name in outline.labels.coords if name not in outline.labels.dims]
        file.attrs.update(netcdf_store.classic({"coordinates": " ".join(others)}))
    return memory.getvalue()


class _StandIn(io.RawIOBase):
    """The file as HDF5 sees it: a skeleton, later pieces of metadata, and holes for the chunks."""

    def __init__(self, skeleton: bytes) -> None:
        self.size = len(skeleton)
        self.addresses: list[int] = []  # at which HDF5 has put a placeholder
        self._skeleton = bytearray(skeleton)
        self._later: dict[int, bytes] = {}  # HDF5 reads a piece back from where it starts
        self._position = 0

    def pieces(self) -> list[tuple[int, bytes]]:
        """In the order of writing, since a later piece may take the place of one that was freed."""
        return [(0, bytes(self._skeleton)), *self._later.items()]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self.size if whence == os.SEEK_END else 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size

    def readinto(self, buffer: Any) -> int:
        start, length = self._position, len(buffer)
        data = self._later.get(start) or self._skeleton[start : start + length]
        memoryview(buffer)[:] = bytes(data[:length]).ljust(length, b"\0")
        return length

    def write(self, data: Any) -> int:
        start, end = self._position, self._position + len(data)
        if bytes(data[: len(_PLACEHOLDER_MARK)]) == _PLACEHOLDER_MARK:
            self.addresses.append(start)
        elif end <= len(self._skeleton):
            self._skeleton[start:end] = data
        else:
            self._later.pop(start, None)
            self._later[start] = bytes(data)
        self._position, self.size = end, max(self.size, end)
        return end - start
