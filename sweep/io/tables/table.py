"""Build a `Table` from a file or from columns in memory."""

import os
from collections.abc import Collection, Iterable, Mapping, Sized
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep.errors import SweepError, at, quoted
from sweep.io.tables.cells import COMMA, POINT, TextColumn, clean
from sweep.io.tables.delimited import MAX_CELLS, Sheet, read_sheet
from sweep.io.tables.headers import KnownHeaders

_NUMERIC_OBJECTS = {"floating", "integer", "mixed-integer-float"}


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length.

    A column of plain numbers is float64, with NaN for an empty cell. Any other holds `str`,
    `float` and `None`. `units` has the unit of each known column whose header gave one.
    """

    columns: dict[str, np.ndarray]
    units: dict[str, str]
    rows: int
    path: Path | None = None
    lines: tuple[int, ...] = ()

    def place(self, row: int) -> str:
        """Where a user finds the row of this index: both lines and rows count from 1."""
        return f"{self.path}, line {self.lines[row]}" if self.path else f"row {row + 1}"


def read_table(source: str | os.PathLike | pd.DataFrame | Mapping, known: Collection[str]) -> Table:
    """Read a table, with headers renamed to the `known` names that they spell."""
    names = KnownHeaders(known)
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(os.path.expanduser(source)), names)  # noqa: PTH111 (never raises)
    if isinstance(source, pd.DataFrame):
        return _from_columns(_frame_columns(source, names), names)
    if isinstance(source, Mapping):
        return _from_columns(list(source.items()), names)
    raise SweepError(
        f"a table cannot be of type {type(source).__name__}. "
        "Give a DataFrame, a dict of columns or the path of a CSV file."
    )


def _from_file(path: Path, names: KnownHeaders) -> Table:
    sheet = read_sheet(path, names)
    if not sheet.rows:
        raise SweepError(f"{path}: no rows below the header on line {sheet.header.line}. Add some.")
    texts = [TextColumn(cells) for cells in zip(*(row.cells for row in sheet.rows), strict=True)]
    is_known = [names.match(header) is not None for header in sheet.header.cells]
    file_marks = _file_marks(sheet.delimiter, texts, is_known)
    # Beside decimal points in a comma-separated file, "1,2" is a list rather than a number.
    only_points = sheet.delimiter == COMMA and POINT in file_marks
    columns: list[np.ndarray] = []
    for text, known in zip(texts, is_known, strict=True):
        mark = POINT if only_points else _decimal_mark(text, file_marks, sheet.delimiter)
        if known and mark is None:
            _refuse_ambiguous(path, sheet, len(columns), text)
        columns.append(text.values(mark, strict=only_points))
    with at(f"{path}, line {sheet.header.line}"):
        named, units = _named(zip(sheet.header.cells, columns, strict=True), names)
    return Table(named, units, len(sheet.rows), path, tuple(row.line for row in sheet.rows))


def _file_marks(delimiter: str, texts: list[TextColumn], is_known: list[bool]) -> set[str]:
    """The decimal marks that the file proves.

    Other columns hold versions and lists, so they only confirm what semicolons suggest.
    """
    trusted = {POINT, COMMA}
    hinted = {COMMA} if delimiter == ";" else set()
    return {
        mark
        for text, known in zip(texts, is_known, strict=True)
        for mark in text.marks() & (trusted if known else hinted)
    }


def _decimal_mark(text: TextColumn, file_marks: set[str], delimiter: str) -> str | None:
    """Settle `1.234` by its column, then by the file, then by the delimiter."""
    if marks := text.marks() or file_marks:
        return next(iter(marks)) if len(marks) == 1 else None
    if delimiter == COMMA:
        return POINT
    return POINT if delimiter != ";" and not text.has_commas() else None


def _refuse_ambiguous(path: Path, sheet: Sheet, index: int, text: TextColumn) -> None:
    if ambiguous := text.first_ambiguous():
        row, readings = sheet.rows[ambiguous[0]], ambiguous[1]
        raise SweepError(
            f"{path}, line {row.line}: {quoted(row.cells[index])} under "
            f"{quoted(sheet.header.cells[index])} could be {readings[POINT]} or {readings[COMMA]}. "
            "Remove the thousands separator, or add a 0 after the decimals."
        )


def _frame_columns(frame: pd.DataFrame, names: KnownHeaders) -> list[tuple[Any, Any]]:
    """The columns, after any level of the index that has a known name of its own."""
    levels = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if isinstance(name, str) and names.match(name) and name not in frame.columns
    ]
    return [*levels, *frame.items()]


def _from_columns(given: list[tuple[Any, Any]], names: KnownHeaders) -> Table:
    lengths = {header: _length(header, values) for header, values in given}
    sized = {header: length for header, length in lengths.items() if length is not None}
    if len(set(sized.values())) > 1:
        shortest, longest = min(sized, key=sized.__getitem__), max(sized, key=sized.__getitem__)
        raise SweepError(
            f"columns differ in length: {quoted(longest)} has {sized[longest]:,} values and "
            f"{quoted(shortest)} has {sized[shortest]:,}. Give each one value a row, or a single "
            "value without a list. For every combination, use sweep.run."
        )
    rows = max(sized.values(), default=1)
    if not given or not rows:
        raise SweepError("the table has no rows. Give it at least one.")
    columns = [
        (str(header), _column(values) if header in sized else np.repeat(_column([values]), rows))
        for header, values in given
    ]
    return Table(*_named(columns, names), rows)


def _length(header: object, values: Any) -> int | None:
    """How many values a column has, or None for a single one."""
    dimensions = getattr(values, "ndim", 1)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable) or dimensions == 0:
        return None
    if isinstance(values, Mapping | AbstractSet) or not isinstance(values, Sized) or dimensions > 1:
        raise SweepError(
            f"column {quoted(header)} is {quoted(values)}. Give a single value, or a flat list."
        )
    if (isinstance(values, range) and values[MAX_CELLS:]) or len(values) > MAX_CELLS:
        raise SweepError(
            f"column {quoted(header)} is longer than the limit of {MAX_CELLS:,}. Split the table."
        )
    return len(values)


def _column(values: Any) -> np.ndarray:
    series = _series(values)
    if series.dtype.kind in "iuf":
        return series.to_numpy(dtype=float, na_value=np.nan)
    kind = pd.api.types.infer_dtype(series)
    if kind in _NUMERIC_OBJECTS:
        try:
            return series.to_numpy(dtype=float, na_value=np.nan)
        except OverflowError:
            raise SweepError("the table holds a number too large to read. Mend it.") from None
    if kind != "string":
        series = series.map(str, na_action="ignore")
    return TextColumn(series).values(POINT, strict=True)


def _series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series | pd.Index | range | np.ndarray):
        return pd.Series(values)
    if hasattr(values, "__array__"):
        return pd.Series(np.asarray(values))
    cells = [cell.item() if getattr(cell, "ndim", None) == 0 else cell for cell in values]
    return pd.Series(cells, dtype=object)


def _named(
    columns: Iterable[tuple[str, np.ndarray]], names: KnownHeaders
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Name the columns, and merge those that repeat one another."""
    named: dict[str, np.ndarray] = {}
    units: dict[str, str] = {}
    for number, (header, values) in enumerate(columns, start=1):
        match = names.match(header)
        name, unit = match or (clean(header), "")
        if (not name or name in named) and pd.isna(values).all():
            continue
        if name in named and not pd.isna(named[name]).all():
            if units.get(name, "") == unit and pd.Series(values).equals(pd.Series(named[name])):
                continue
            if match:
                raise SweepError(
                    f"column {number}, {quoted(header)}, gives {name} a second time, with other "
                    "values. Remove or rename one of the two."
                )
            name = f"{name} (column {number})"
        name = name or f"column {number}"
        named[name], units[name] = values, unit
    return named, {name: unit for name, unit in units.items() if unit}
