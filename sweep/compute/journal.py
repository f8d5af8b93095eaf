"""A record of finished blocks, kept beside the output until it is whole, so that a run can resume.

The file is a signature, then records. Each has the count of its blocks, the length of its payload,
a checksum, the blocks' numbers and the payload. Records are only ever appended, so whatever ends
a run leaves at worst a torn last one.
"""

import glob
import hashlib
import os
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple, Self

import filelock
from isal import isal_zlib

from sweep.compute.build import build
from sweep.compute.progress import announce
from sweep.errors import SweepError
from sweep.io.outputs import writing
from sweep.io.stores import UNFINISHED

_MAGIC = b"sweep: blocks of an unfinished run, format "  # Every version's journals start so.
_HEADER = struct.Struct("<IQI")
_DIGEST = "[0-9a-f]" * 8


class Record(NamedTuple):
    blocks: tuple[int, ...]
    payload: bytes


class Journal:
    """While it is open, no other run can write to `out`."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self.out = out
        self.target = Path(os.path.realpath(out))  # links to one file share one lock
        self.path = self.target.parent / f"{self.target.name}{UNFINISHED}"
        digest = hashlib.sha256(f"{build()} {fingerprint}".encode())
        self.scratch = Path(f"{self.path}-{digest.hexdigest()[:8]}")
        """Where the output grows. Stray workers of another sweep cannot write there."""
        self._signature = _MAGIC + b"2\n" + digest.digest()
        self._announced = False
        self._end = 0  # of the last sound record
        self._file: FileIO | None = None

    def __enter__(self) -> Self:
        with writing(self.out), ExitStack() as stack:
            self.target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(self._locked())
            stack.callback(self._close)
            # The scratch files of `files.replacing`, from runs that were killed as they wrote.
            self._remove(f".{glob.escape(self.target.name)}.{_DIGEST}.tmp")
            self._check_that_it_is_ours()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def resume(self, take: Callable[[Record], bool]) -> set[int]:
        """Give `take` each record of an earlier run, in order, and return the blocks that are done.

        `take` says whether the record still holds. Call this before `append`.
        """
        done: set[int] = set()
        with writing(self.out):
            for record, end in self._records():
                self._end = end
                (done.update if take(record) else done.difference_update)(record.blocks)
        if not self._announced:
            self._announce(done)
        return done

    def _announce(self, done: set[int]) -> None:
        self._announced = True
        if done:
            announce(
                f"Resuming {self.out}: {len(done):,} block{'s' * (len(done) > 1)} already done."
            )
        elif self.path.exists():
            announce(f"Starting {self.out} afresh: {self.path.name} holds no block of this sweep.")

    @property
    def nbytes(self) -> int:
        """The room on disk that unfinished runs hold, and that this one takes over."""
        held = [self.path, *self.path.parent.glob(self._scratches)]
        return sum(file.stat().st_size for one in held for file in _files_in(one))

    def begin(self) -> FileIO:
        """Another sweep's blocks are dropped only now, so a run that is refused costs nothing."""
        with writing(self.out):
            if self._file is None:
                self._remove(self._scratches, keep=self.scratch if self._end else None)
                self._file = FileIO(self.path, "a")
                self._file.truncate(self._end)
                if not self._end:
                    self._write(self._file, self._signature)
        return self._file

    def append(self, blocks: Sequence[int], payload: bytes) -> None:
        """Once this returns, the record outlives the process."""
        body = struct.pack(f"<{len(blocks)}Q", *blocks) + payload
        header = _HEADER.pack(len(blocks), len(payload), _checksum(len(blocks), body))
        with writing(self.out):
            self._write(self.begin(), header + body)

    def remove(self) -> None:
        """Call this once the output is in place."""
        self._close()
        with writing(self.out):
            self._remove(self._scratches)
            self.path.unlink(missing_ok=True)

    @property
    def _scratches(self) -> str:
        return f"{glob.escape(self.path.name)}-{_DIGEST}"

    def _remove(self, pattern: str, keep: Path | None = None) -> None:
        for leftover in set(self.target.parent.glob(pattern)) - {keep}:
            if leftover.is_dir():
                shutil.rmtree(leftover, ignore_errors=True)
            else:
                leftover.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        path = self.target.parent / f".{self.target.name}.lock"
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

    def _check_that_it_is_ours(self) -> None:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise SweepError(f"{self.path}: in the way, and not from a sweep. Move it.")

    def _records(self) -> Iterator[tuple[Record, int]]:
        """Each record and where it ends, up to the first that is torn or damaged."""
        if not self.path.exists():
            return
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            if file.read(len(self._signature)) != self._signature:
                return
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                count, length, checksum = _HEADER.unpack(header)
                if 8 * count + length > size - file.tell():
                    return
                body = file.read(8 * count + length)
                if _checksum(count, body) != checksum:
                    return
                yield Record(struct.unpack_from(f"<{count}Q", body), body[8 * count :]), file.tell()

    def _write(self, file: FileIO, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(self._end)  # A torn record would hide any that follow it.
            raise
        self._end += len(data)

    def _close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def _checksum(count: int, body: bytes) -> int:
    return isal_zlib.crc32(body, isal_zlib.crc32(struct.pack("<QQ", count, len(body))))


def _files_in(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
