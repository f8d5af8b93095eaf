"""Find the header of a delimited file, and let pandas read the rows below it."""

import csv
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from sweep.errors import SweepError, quoted
from sweep.io.tables.cells import clean, is_gap
from sweep.io.tables.headers import KnownHeaders, is_unit
from sweep.io.tables.sheet import Sheet

MAX_COLUMNS = 16_384
HEADER_WITHIN = 200  # lines

# Tabs come first so that a lone column keeps the commas in its cells.
_DELIMITERS = "\t,;|"
_PART_BYTES = 4 * 2**20
_COMMENT = r"\s*#(?:$|[^A-Z]|[A-Z/0]*(?:$|[^A-Z/0!?]))"  # but not a spreadsheet's #REF!
_RULE = r"\s*(?::?[-=]{3,}:?|```\w*|\x1a)\s*"
_SUMMARY = r"(?i)\s*(?:totals?|grand total|sum|average):?\s*"
_OPEN_QUOTE = 'a quote (") is never closed. Close it, or double it to make it part of the text.'


class _Record(NamedTuple):
    delimiter: str
    line: int
    last_line: int  # a quoted cell may span several
    cells: list[str]


def delimited_sheets(file: IO[str], path: Path, known: KnownHeaders) -> Iterator[Sheet]:
    """The rows below the header, a few megabytes at a time."""
    head = list(itertools.islice(file, HEADER_WITHIN))
    header, below = _find_header(head, path, known)
    if below and _holds_units(below[0], header, known):
        header = _with_units(header, below.pop(0), known)
    width = max(len(record.cells) for record in (header, *below))
    if width > MAX_COLUMNS:
        raise SweepError(f"{path}: past the limit of {MAX_COLUMNS:,} columns. Split it.")
    file.seek(0)
    for _ in range(header.last_line):
        file.readline()
    line, rows = header.last_line + 1, 0
    try:
        for part in pd.read_csv(
            file,
            sep=header.delimiter,
            names=range(width + 1),  # a spare column shows the rows that are too long
            dtype=dict.fromkeys(_text_columns(header, below, known), "string[pyarrow]"),
            chunksize=max(_PART_BYTES * len(head) // sum(map(len, head)), HEADER_WITHIN),
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        ):
            line = _number_by_line(part, line, path)
            cells = _fitted(_data_rows(part, header), header, path)
            rows += len(cells)
            if len(cells):
                yield Sheet(cells, f"{path}, line", f"{path}, line {header.line}", header.delimiter)
    except pd.errors.ParserError as error:
        raise _parser_error(str(error), header, path) from None
    if not rows:
        raise SweepError(f"{path}: no rows below the header on line {header.line}. Add some.")


def _is_comment(text: str) -> bool:
    return bool(re.match(_COMMENT, text)) and not is_gap(text.strip())


def _find_header(head: list[str], path: Path, known: KnownHeaders) -> tuple[_Record, list[_Record]]:
    """The row, under any delimiter, with the most known names; and the rows of `head` below it."""

    def rank(record: _Record) -> tuple[bool, int, bool, int]:
        names = sum(known.match(cell) is not None for cell in record.cells[:MAX_COLUMNS])
        is_plain = not _is_comment(record.cells[0])
        return names > 0 and is_plain, names, is_plain, sum(map(bool, record.cells))

    # A quote in a comment opens nothing.
    lines = [line.replace('"', "") if _is_comment(line) else line for line in head]
    records = [record for delimiter in _DELIMITERS for record in _records(lines, delimiter)]
    if not records:
        raise SweepError(f"{path}: is empty. Write a header, then the rows.")
    header = max(records, key=rank)
    return header, [r for r in records if r.delimiter == header.delimiter and r.line > header.line]


def _records(lines: list[str], delimiter: str) -> Iterator[_Record]:
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):  # a cell too long for a header
        for cells in reader:
            if any(text and not re.fullmatch(_RULE, text) for text in map(clean, cells)):
                yield _Record(delimiter, start, reader.line_num, cells)
            start = reader.line_num + 1


def _holds_units(row: _Record, header: _Record, known: KnownHeaders) -> bool:
    """Whether the row has only units, or has them in all the known columns of numbers."""
    matches, cells = map(known.match, header.cells), list(map(clean, row.cells))
    of_numbers = [
        cell
        for match, cell in zip(matches, cells, strict=False)
        if match and match.name not in known.text
    ]
    has_some = not all(map(is_gap, of_numbers))
    return all(map(is_unit, cells)) or (has_some and all(map(is_unit, of_numbers)))


def _with_units(header: _Record, units: _Record, known: KnownHeaders) -> _Record:
    """Move a row of units into the known headers that have none."""
    cells = list(header.cells)
    for at, (name, cell) in enumerate(zip(header.cells, units.cells, strict=False)):
        if (match := known.match(name)) and not match.unit and match.name not in known.text:
            cells[at] = f"{name} ({unit})" if (unit := clean(cell).strip("()[]-")) else name
    return header._replace(cells=cells, last_line=units.last_line)


def _text_columns(header: _Record, below: list[_Record], known: KnownHeaders) -> list[int]:
    """pandas parses the others as numbers, unless the file may have decimal commas."""
    has_commas = any(re.search(r"\d,\d", cell) for row in below for cell in row.cells)
    return [
        at
        for at, match in enumerate(map(known.match, header.cells))
        if has_commas or header.delimiter == ";" or not match or match.name in known.text
    ]


def _words(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").fillna("")


def _number_by_line(part: pd.DataFrame, first: int, path: Path) -> int:
    """Index the rows by the line on which each starts, and give the line after them."""
    texts = [_words(column) for _, column in part.select_dtypes(exclude="number").items()]
    texts = [text for text in texts if text.str.contains("\n", regex=False).any()]
    spans = sum((text.str.count("\n").to_numpy(int) for text in texts), np.ones(len(part), int))
    part.index = pd.Index(first + np.cumsum(spans) - spans)
    for text in texts:
        # A stray quote swallows the rows down to the next quoted cell, and keeps its last quote.
        if (stray := text.str.fullmatch(r'[^"]*\n[^"]*"').to_numpy(bool)).any():
            raise SweepError(f"{path}, line {part.index[stray][0]}: {_OPEN_QUOTE}")
    return first + int(spans.sum())


def _data_rows(part: pd.DataFrame, header: _Record) -> pd.DataFrame:
    """Without empty rows, comments, rules, repeats of the header, and closing totals."""
    part = part.dropna(how="all")
    if part.empty or (part[0].dtype.kind in "iuf" and part[0].notna().all()):
        return part
    first = _words(part[0])
    if first.str.match("[0-9]").all():
        return part
    label = first.where(first != "", _words(part[1]))
    comment = first.str.match(_COMMENT) & (first.str.strip() != "#N/A")
    if comment.all():  # then "#1" is a row's number
        comment = ~label.str.fullmatch(r"#\d+")
    dropped = comment | label.str.fullmatch(_RULE)
    for line in label.index[label.isin([*header.cells[:2], "\xa0"]) | (label.str.strip() == "")]:
        cells = [clean(text) for text in _words(part.loc[line])]
        dropped[line] |= not any(cells) or all(map(str.startswith, header.cells, cells))
    summary = label[~dropped].str.fullmatch(_SUMMARY).to_numpy(bool)
    closing = 0 if summary[:1].all() else int(np.argmin(summary[::-1]))
    return part[~dropped].iloc[: len(summary) - closing]


def _fitted(part: pd.DataFrame, header: _Record, path: Path) -> pd.DataFrame:
    """A row that is longer than the header has lost its alignment, so it is refused."""
    width = len(header.cells)
    for line, row in part.iloc[:, width:].dropna(how="all").iterrows():
        if extra := [cell for cell in row.dropna().map(str) if clean(cell)]:
            surplus = extra[0].removesuffix(".0")
            raise _too_long(f"{path}, line {line}", width + len(extra), width, quoted(surplus))
    return part.iloc[:, :width].set_axis(header.cells, axis=1)


def _too_long(place: str, cells: int, width: int, surplus: str) -> SweepError:
    return SweepError(
        f"{place}: {cells} cells under {width} headers, so {surplus} has no column. Add a header, "
        'or put quotes round a value that holds the delimiter, as in "1,024".'
    )


def _parser_error(message: str, header: _Record, path: Path) -> SweepError:
    """pandas counts from the row below the header."""
    if found := re.search(r"in line (\d+), saw (\d+)", message):
        place = f"{path}, line {header.last_line + int(found[1])}"
        return _too_long(place, int(found[2]), len(header.cells), "the last")
    if found := re.search(r"inside string starting at row (\d+)", message):
        return SweepError(f"{path}, line {header.last_line + int(found[1]) + 1}: {_OPEN_QUOTE}")
    return SweepError(f"{path}: cannot be read as a table ({message.strip()}). Save it as CSV.")
