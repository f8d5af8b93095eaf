"""Read users' files however they were saved, and write ours without damaging an earlier one."""

import codecs
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sweep.errors import SweepError

MAX_DOCUMENT_BYTES = 16 * 2**20
MAX_TABLE_BYTES = 256 * 2**20
MAX_NESTING = 32

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    """The file's text with plain newlines, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SweepError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if too_large or len(data) > limit:
        raise SweepError(
            f"{path}: larger than the limit of {limit // 2**20} MiB. "
            "Check that this is the right file, or split it."
        )
    text = _decode(data)
    if "\0" in text:
        raise SweepError(f"{path}: not a text file. Save it as plain text in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a")


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    # Without a mark, UTF-16 shows itself by the zero half of each ASCII character.
    for half, encoding in ((data[1:200:2], "utf-16-le"), (data[0:200:2], "utf-16-be")):
        if half and half.count(0) > 0.7 * len(half):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def parse_json(text: str, place: str) -> Any:
    """JSON as Python writes it, bare `Infinity` and `NaN` included."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        cause = _json_fault(text, error)
        raise SweepError(f"{place}, line {error.lineno}: not valid JSON: {cause}") from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise SweepError(f"{place}: holds a number too long to read. Mend it.") from None
    check_nesting(document, place)
    return document


def _json_fault(text: str, error: json.JSONDecodeError) -> str:
    before, after = text[: error.pos].rstrip(), text[error.pos :].lstrip()
    if not text.strip():
        return "the file is empty. Save it again."
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments. Remove this one."
    if after.startswith("```"):
        return "it is inside a Markdown fence. Remove the ``` lines."
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        return "a comma stands before a closing bracket. Remove it."
    if after.startswith(("'", "“", "”")):
        return 'text needs straight double quotes, as in "name".'
    return f"{error.msg}. Mend that line."


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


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
