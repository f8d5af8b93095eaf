"""Finished blocks, kept beside the output until it is whole, so that a run can resume.

The file is a signature, then one record for each block: its number, its length, a checksum of
those and the payload, and the payload. Records are only ever appended, so whatever ends a run
leaves at worst a torn last one.
"""

import glob
import hashlib
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Self

import filelock
from isal import isal_zlib

from sweep.compute.build import build
from sweep.compute.progress import announce
from sweep.dataset.netcdf import UNFINISHED
from sweep.errors import SweepError
from sweep.io import files

_MAGIC = b"sweep: blocks of an unfinished run, format 1\n"
_HEADER = struct.Struct("<QQI")


class Journal:
    """While it is open, no other run can write to `out`. It says so when it resumes."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self.out = out
        self.done: set[int] = set()
        self._target = Path(os.path.realpath(out))  # links to one file share one lock
        self.path = self._target.parent / f"{self._target.name}{UNFINISHED}"
        self._signature = _MAGIC + hashlib.sha256(f"{build()} {fingerprint}".encode()).digest()
        self._end = 0  # of the last sound record
        self._file: FileIO | None = None

    def __enter__(self) -> Self:
        with self._explaining_failure(), ExitStack() as stack:
            if self._target.exists() and not self._target.is_file():
                raise SweepError(f"{self.out}: not a file. Name a file, such as result.nc.")
            self._target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(self._locked())
            stack.callback(self._close)
            self._remove_leftovers()
            self._recover()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def nbytes(self) -> int:
        """The room on disk that it holds already."""
        return self.path.stat().st_size if self.path.exists() else 0

    def append(self, block: int, payload: bytes) -> None:
        """Once this returns, the block outlives the process."""
        header = _HEADER.pack(block, len(payload), _checksum(block, payload))
        with self._explaining_failure():
            if self._file is None:
                self._file = self._open()
            _write(self._file, header)
            _write(self._file, payload)
        self._end += len(header) + len(payload)
        self.done.add(block)

    def payloads(self) -> Iterator[bytes]:
        """Of every block in `done`, one at a time, in the order in which they were appended."""
        count = 0
        with self._explaining_failure():
            for _, payload, _ in self._records():
                count += 1
                yield payload
        if count < len(self.done):
            raise SweepError(
                f"{self.path}: damaged or removed during the run. "
                "Run the same command again to redo what is missing."
            )

    def remove(self) -> None:
        """Call this once the output is in place."""
        self._close()
        with self._explaining_failure():
            self.path.unlink(missing_ok=True)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise files.cannot_write(self.out, error) from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        path = self._target.parent / f".{self._target.name}.lock"
        lock = filelock.FileLock(path, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise SweepError(
                f"{self.out}: another run is writing it. Wait for that one, or choose another name."
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
            lock.release()

    def _remove_leftovers(self) -> None:
        """The scratch files of `files.replacing`, from runs that were killed as they wrote."""
        pattern = f".{glob.escape(self._target.name)}.{'[0-9a-f]' * 8}.tmp"
        for leftover in self._target.parent.glob(pattern):
            leftover.unlink(missing_ok=True)

    def _recover(self) -> None:
        if not self.nbytes:
            return
        with self.path.open("rb") as file:
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise SweepError(f"{self.path}: in the way, and not from a sweep. Move it.")
        for block, _, end in self._records():
            self.done.add(block)
            self._end = end
        if self.done:
            count = len(self.done)
            announce(f"Resuming {self.out}: {count:,} block{'s' * (count > 1)} already done.")
        else:
            announce(f"Starting {self.out} afresh: {self.path.name} holds no block of this sweep.")

    def _records(self) -> Iterator[tuple[int, bytes, int]]:
        """Each block, its payload and where it ends, up to the first that is torn or damaged."""
        if not (size := self.nbytes):
            return
        with self.path.open("rb") as file:
            if file.read(len(self._signature)) != self._signature:
                return
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                block, length, checksum = _HEADER.unpack(header)
                if length > size - file.tell():
                    return
                payload = file.read(length)
                if _checksum(block, payload) != checksum:
                    return
                yield block, payload, file.tell()

    def _open(self) -> FileIO:
        """Another sweep's blocks are dropped only now, so a run that is refused costs nothing."""
        file = FileIO(self.path, "a")
        file.truncate(self._end)
        if not self._end:
            _write(file, self._signature)
            self._end = len(self._signature)
        return file

    def _close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def _checksum(block: int, payload: bytes) -> int:
    return isal_zlib.crc32(payload, isal_zlib.crc32(struct.pack("<QQ", block, len(payload))))


def _write(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
