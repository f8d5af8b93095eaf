"""Find the header and the rows in a delimited text file."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweep.errors import SweepError, quoted
from sweep.io import files
from sweep.io.tables.cells import clean
from sweep.io.tables.headers import KnownHeaders, is_unit

MAX_COLUMNS = 16_384
MAX_CELLS = 100_000_000

# Tabs come first so that a lone column keeps the commas in its cells.
_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 200
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\w\n])"?[,;\s]*', re.I)
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #N/A or #REF!
_RULE = re.compile(r":?[-=]{3,}:?|```\w*")
_SUMMARIES = {"total", "totals", "grand total", "sum", "average"}
_BINARY_FORMATS = {
    b"PK\x03\x04": "a workbook (.xlsx, .ods) or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "a compressed file",
}


class Record(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool


@dataclass(frozen=True)
class Sheet:
    """A file's header, and its rows at the header's width."""

    delimiter: str
    header: Record
    rows: list[Record]


def read_sheet(path: Path, names: KnownHeaders) -> Sheet:
    lines = [f"{line}\n" for line in _read_text(path).split("\n")]
    delimiters = _DELIMITERS
    if declared := _DECLARED_DELIMITER.fullmatch(lines[0]):
        delimiters, lines[0] = declared[1], "\n"
    delimiter, header = _find_header(path, lines, delimiters, names)
    if len(header.cells) > MAX_COLUMNS or len(header.cells) * len(lines) > MAX_CELLS:
        raise SweepError(
            f"{path}: past the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Split it."
        )
    below = [
        record
        for record in _records(path, lines, delimiter)
        if record.line > header.line and record.cells != header.cells
    ]
    # Where every row starts with "#", that is a row number.
    rows = [row for row in below if not row.is_comment] or [
        row for row in below if re.fullmatch(r"#\d+", row.cells[0])
    ]
    rows = [_fitted(path, row, len(header.cells)) for row in rows]
    if rows and _holds_units(rows[0]):
        header = _with_units(header, rows.pop(0), names)
    while rows and _is_summary(rows[-1], rows[0]):
        rows.pop()
    return Sheet(delimiter, header, rows)


def _holds_units(row: Record) -> bool:
    filled = [text for text in map(clean, row.cells) if text not in ("", "-")]
    return bool(filled) and all(map(is_unit, filled))


def _with_units(header: Record, units: Record, names: KnownHeaders) -> Record:
    """Move a row of units into the known headers that have none."""
    cells = []
    for name, cell in zip(header.cells, units.cells, strict=True):
        match, unit = names.match(name), clean(cell).strip("()[]-")
        cells.append(f"{name} ({unit})" if match and unit and not match[1] else name)
    return header._replace(cells=cells)


def _is_summary(row: Record, first: Record) -> bool:
    """A spreadsheet's closing `Total` or `Average`, unless such words are the column's data."""
    label, first_label = (clean(each.cells[0]).rstrip(":").casefold() for each in (row, first))
    return label in _SUMMARIES and first_label not in _SUMMARIES


def _read_text(path: Path) -> str:
    try:
        return files.read_text(path, files.MAX_TABLE_BYTES)
    except SweepError:
        if kind := _binary_format(path):
            raise SweepError(f"{path}: this is {kind}. Save the table as CSV.") from None
        raise


def _binary_format(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(4)
    except OSError:
        return None
    return next((kind for mark, kind in _BINARY_FORMATS.items() if start.startswith(mark)), None)


def _find_header(
    path: Path, lines: list[str], delimiters: str, names: KnownHeaders
) -> tuple[str, Record]:
    """The delimiter and the row that show the most known names, or else the most cells."""

    def rank(candidate: tuple[str, Record]) -> tuple[bool, int, bool, int]:
        _, (_, cells, is_comment) = candidate
        known = sum(names.match(cell) is not None for cell in cells[:MAX_COLUMNS])
        return known > 0 and not is_comment, known, not is_comment, sum(map(bool, cells))

    candidates, errors = [], []
    for delimiter in delimiters:
        try:
            for record in itertools.islice(_records(path, lines, delimiter), _HEADER_WITHIN):
                candidates.append((delimiter, record))
        except SweepError as error:
            errors.append(error)
    best = max(candidates, key=rank, default=None)
    if errors and (best is None or not rank(best)[1]):
        raise errors[0]
    if best is None:
        raise SweepError(f"{path}: is empty. Write a header, then one row a configuration.")
    return best


def _records(path: Path, lines: list[str], delimiter: str) -> Iterator[Record]:
    """Each row that holds something, with the line on which it starts."""
    start = 0

    def feed() -> Iterator[str]:
        for index, line in enumerate(lines):
            # A quote in a comment opens nothing.
            yield line.replace('"', "") if index == start and _COMMENT.match(line) else line
        yield "\n"

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > start + 1:
                # A stray quote would swallow the rows below it; strict parsing notices.
                spanned = lines[start : reader.line_num]
                list(csv.reader(spanned, delimiter=delimiter, skipinitialspace=True, strict=True))
            if any(text and not _RULE.fullmatch(text) for text in map(clean, cells)):
                yield Record(start + 1, cells, bool(_COMMENT.match(lines[start])))
            start = reader.line_num
    except csv.Error:
        raise SweepError(
            f'{path}, line {start + 1}: a quote (") is never closed, or a cell is longer than '
            f"{csv.field_size_limit():,} characters. Close the quote or shorten the cell."
        ) from None


def _fitted(path: Path, row: Record, width: int) -> Record:
    """Pad a short row; a long one has lost its alignment, so refuse it."""
    if len(row.cells) == width:
        return row
    if extra := [cell for cell in row.cells[width:] if clean(cell)]:
        raise SweepError(
            f"{path}, line {row.line}: {len(row.cells)} cells under {width} headers, so "
            f"{quoted(extra[0])} has no column. Add a header, or put quotes round a value that "
            'holds the delimiter, as in "1,024".'
        )
    return row._replace(cells=row.cells[:width] + [""] * (width - len(row.cells)))
