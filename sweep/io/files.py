"""Read users' files however they were saved, and write ours without damaging an earlier one."""

import gzip
import io
import json
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from sweep.errors import SweepError, quoted

MAX_DOCUMENT_BYTES = 16 * 2**20
MAX_TABLE_BYTES = 256 * 2**20
MAX_NESTING = 32

_ENCODINGS = [
    "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"
]  # fmt: skip
_SAMPLE_BYTES = 2**20


@contextmanager
def open_bytes(path: Path, limit: int) -> Iterator[IO[bytes]]:
    """The file, unpacked if it ends in .gz, and able to seek even if it is a pipe."""
    try:
        with ExitStack() as opened:
            if "\0" in str(path):
                raise FileNotFoundError("no such file")
            file: Any = opened.enter_context(path.open("rb"))
            if not path.is_file():
                file = io.BytesIO(file.read((limit := min(limit, MAX_TABLE_BYTES)) + 1))
            if file.seek(0, os.SEEK_END) > limit:
                raise too_large(path, limit)
            file.seek(0)
            if path.suffix.lower() == ".gz":
                file = opened.enter_context(gzip.open(file))
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SweepError(f"{path}: cannot be read ({cause}). Check the path and file.") from None


@contextmanager
def open_text(path: Path, limit: int) -> Iterator[IO[str]]:
    """The file as text with plain newlines, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    with open_bytes(path, limit) as file:
        sample = file.read(_SAMPLE_BYTES)
        while len(sample) > _SAMPLE_BYTES // 2 and sample[-1] > 127:
            sample = sample[:-4]  # so that it does not end inside a character
        best = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        if best is None or "\0" in str(best):
            raise SweepError(f"{path}: not a text file. Save it as plain text in UTF-8.")
        file.seek(0)
        encoding = "utf_8_sig" if best.encoding == "utf_8" else best.encoding
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            yield text


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    with open_text(path, limit) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise too_large(path, limit)
    return text.lstrip("\ufeff").rstrip("\x1a")


def too_large(path: Path, limit: int) -> SweepError:
    return SweepError(
        f"{path}: larger than the limit of {limit // 2**20:,} MiB. "
        "Check that this is the right file, or split it."
    )


def parse_json(text: str, place: str, first_line: int = 1) -> Any:
    """JSON as Python writes it, bare `Infinity` and `NaN` included."""
    with _json_errors(place, first_line):
        document = json.loads(text)
    check_nesting(document, place)
    return document


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def read_json_values(path: Path, limit: int) -> list[tuple[int, Any]]:
    """Each of the JSON values that follow one another in a file, after its line's number."""
    text, decoder, start = read_text(path, limit), json.JSONDecoder(), re.compile(r"\S")
    values, line, counted, end = [], 1, 0, 0
    while found := start.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        with _json_errors(str(path), 1):
            value, end = decoder.raw_decode(text, found.start())
        values.append((line, value))
    return values


@contextmanager
def _json_errors(place: str, first_line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        near = quoted(error.doc[error.pos : error.pos + 30].partition("\n")[0])
        raise SweepError(
            f"{place}, line {first_line + error.lineno - 1}: not valid JSON: {error.msg}, at "
            f'{near}. JSON has straight "double quotes", closes every bracket, and has no '
            "comments, no Markdown fence and no comma before a closing bracket."
        ) from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise SweepError(f"{place}: holds a number too long to read. Mend it.") from None


def too_deep(place: str) -> SweepError:
    return SweepError(f"{place}: nested deeper than the limit of {MAX_NESTING}. Flatten it.")


def check_nesting(document: object, place: str) -> None:
    level = [document]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise too_deep(place)


def cannot_write(path: Path, error: OSError) -> SweepError:
    return SweepError(
        f"{path}: cannot be written ({error.strerror or error}). Any earlier file is intact. "
        "Free some space or choose another place, then run the same command again."
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and rename it into place once it is whole."""
    scratch = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
