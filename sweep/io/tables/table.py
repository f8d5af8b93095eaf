"""A `Table`: a sheet's columns under the names that a caller knows, as numbers or text."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.errors import SweepError, listed, quoted
from sweep.io.files import MAX_TABLE_BYTES
from sweep.io.tables.cells import clean
from sweep.io.tables.columns import column_values
from sweep.io.tables.formats import file_sheets
from sweep.io.tables.headers import KnownHeaders, Match
from sweep.io.tables.in_memory import memory_sheet
from sweep.io.tables.sheet import Sheet

MAX_ROWS = 10_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length.

    A column of plain numbers is float64, with NaN for an empty cell. Any other holds `str`,
    `float` and `None`. `units` has the unit of each known column whose header gave one.
    """

    columns: dict[str, np.ndarray]
    units: dict[str, str]
    rows: int
    headers: dict[str, str] = field(default_factory=dict)  # of the known columns, as typed
    prefix: str = "row"
    numbers: Sequence[object] | np.ndarray = ()  # by which a user finds each row, after `prefix`

    def place(self, row: int) -> str:
        """Where a user finds the row of this index: both lines and rows count from 1."""
        return f"{self.prefix} {self.numbers[row] if len(self.numbers) else row + 1}".strip()

    def take(self, rows: np.ndarray) -> "Table":
        """These rows, which keep their places. Columns that were not read stay empty."""
        columns = {
            name: cells[rows] if len(cells) else cells for name, cells in self.columns.items()
        }
        numbers = np.asarray(self.numbers)[rows] if len(self.numbers) else rows + 1
        return replace(self, columns=columns, rows=len(rows), numbers=numbers)

    def usage(self, used: Sequence[str]) -> str:
        """Sentences that say which columns were read as which of `used`, and which were not."""
        headers = {name: self.headers[name] for name in used if name in self.headers}
        read = [
            name if typed == name else f"{typed!r} as {name}" for name, typed in headers.items()
        ]
        others = [quoted(self.headers.get(key, key)) for key in self.columns if key not in used]
        return f"Read {listed(read, 40)}." + bool(others) * f" Passed over {listed(others, 20)}."


def read_table(source: object, known: KnownHeaders, most_rows: int = MAX_ROWS) -> Table:
    """A file, a DataFrame or a dict of columns, whole."""
    first, *others = _sheets(source, known, most_rows, MAX_TABLE_BYTES)
    if others:
        first = replace(first, cells=pd.concat([first.cells, *(sheet.cells for sheet in others)]))
    return _table(first, known, read_unknown=True)


def read_parts(
    source: object, known: KnownHeaders, most_rows: int, most_bytes: int
) -> Iterator[Table]:
    """A table too large to hold as text, part by part. Unknown columns come back empty."""
    for sheet in _sheets(source, known, most_rows, most_bytes):
        yield _table(sheet, known, read_unknown=False)


def _sheets(source: object, known: KnownHeaders, most_rows: int, limit: int) -> Iterator[Sheet]:
    sheets: Iterator[Sheet]
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (never raises)
        sheets = file_sheets(path, known, most_rows, limit)
    else:
        sheet = source if isinstance(source, Sheet) else memory_sheet(source, known, most_rows)
        sheets = iter([sheet])
    rows = 0
    for sheet in sheets:
        if (rows := rows + len(sheet.cells)) > most_rows:
            raise SweepError(
                f"{sheet.header_place}: more than the limit of {most_rows:,} rows. "
                "Give a sample of them, or split the table."
            )
        yield sheet
    if not rows:
        raise SweepError(f"{source}: has no rows. Add some.")


def _table(sheet: Sheet, known: KnownHeaders, *, read_unknown: bool) -> Table:
    typed = [clean(str(header)) for header in sheet.cells.columns]
    matches = _best_matches(sheet, [known.match(header) for header in typed])
    columns: dict[str, np.ndarray] = {}
    units: dict[str, str] = {}
    headers: dict[str, str] = {}
    all_values = column_values(sheet, matches, known, read_unknown=read_unknown)
    for number, (header, match, values) in enumerate(
        zip(typed, matches, all_values, strict=True), start=1
    ):
        name, unit = (match.name, match.unit) if match else (header, "")
        if (not name or name in columns) and pd.isna(values).all():
            continue
        if name in columns and not pd.isna(columns[name]).all():
            if units.get(name, "") == unit and pd.Series(values).equals(pd.Series(columns[name])):
                continue
            if match and name in headers:
                raise SweepError(
                    f"{sheet.header_place}: column {number}, {quoted(header)}, gives {name} a "
                    "second time, with other values. Remove or rename one of the two."
                )
            name = f"{name} (column {number})"
        columns[name or f"column {number}"] = values
        if match:
            units[name], headers[name] = unit, header
    units = {name: unit for name, unit in units.items() if unit}
    lines = sheet.cells.index.to_numpy()
    return Table(columns, units, len(lines), headers, sheet.prefix, lines)


def _best_matches(sheet: Sheet, matches: list[Match | None]) -> list[Match | None]:
    """An alias gives way to a better name of the same column, unless that one is empty."""
    best: dict[str, int] = {}
    for at, match in enumerate(matches):
        if match and sheet.cells.iloc[:, at].notna().any():
            best[match.name] = min(match.rank, best.get(match.name, match.rank))
    return [m if m and m.rank == best.get(m.name, m.rank) else None for m in matches]
