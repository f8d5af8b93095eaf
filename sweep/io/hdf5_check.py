"""Find damage in a NetCDF-4 file's metadata before the libraries that cannot survive it do.

The NetCDF library aborts the process over a damaged attribute, which h5py reports as an error.
HDF5 itself loops for ever on a global heap that holds zeros.
"""

import io
import os
import struct
from pathlib import Path
from typing import Any

import h5py

_HEAP_MARK = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<8xQ")  # the size of the heap
_OBJECT_HEADER = struct.Struct("<H6xQ")  # an object's number and size; number 0 is free space


def check_metadata(path: Path) -> None:
    with _CheckingHeaps(path) as stream, h5py.File(stream, "r") as file:
        for holder in (file, *file.values()):
            for name, value in holder.attrs.items():
                # Long text has no checksum, and the NetCDF library drops its zeros in silence.
                if isinstance(value, bytes) and bytes(16) in value:
                    raise OSError(f"zeros in the attribute {name}")


class _CheckingHeaps(io.FileIO):
    def readinto(self, buffer: Any) -> int | None:
        start, count = self.tell(), super().readinto(buffer)
        if bytes(buffer[: len(_HEAP_MARK)]) == _HEAP_MARK:
            self._check_heap(start)
        return count

    def _check_heap(self, start: int) -> None:
        self.seek(start)
        (length,) = _HEAP_HEADER.unpack(self.read(_HEAP_HEADER.size))
        heap = self.read(min(length, os.fstat(self.fileno()).st_size))[: length - _HEAP_HEADER.size]
        position = 0
        while position + _OBJECT_HEADER.size <= len(heap):
            number, size = _OBJECT_HEADER.unpack_from(heap, position)
            if not (number or size):
                raise OSError(f"zeros in the heap at byte {start:,}")
            position += _OBJECT_HEADER.size + -(-size // 8) * 8 if number else size
