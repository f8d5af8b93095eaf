"""Turn a sheet's columns into numbers, settling which decimal mark each one has."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweep.errors import SweepError, quoted
from sweep.io.tables.cells import COMMA, POINT, TextColumn, clean
from sweep.io.tables.headers import KnownHeaders, Match
from sweep.io.tables.sheet import Sheet

_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "empty")


def column_values(
    sheet: Sheet, matches: Sequence[Match | None], known: KnownHeaders, *, read_unknown: bool
) -> list[np.ndarray]:
    columns = [
        _read(series, match, known) if match or read_unknown else np.empty(0)
        for (_, series), match in zip(sheet.cells.items(), matches, strict=True)
    ]
    marks = _file_marks(columns, matches, sheet.delimiter)
    # Beside decimal points in a comma-separated file, "1,2" is a list rather than a number.
    only_points = not sheet.delimiter or (sheet.delimiter == COMMA and POINT in marks)

    def values(at: int, text: TextColumn) -> np.ndarray:
        mark = POINT if only_points else _decimal_mark(text, marks, sheet.delimiter)
        if matches[at] and mark is None and (ambiguous := text.first_ambiguous()):
            row, readings = ambiguous
            raise SweepError(
                f"{sheet.prefix} {sheet.cells.index[row]}: {quoted(sheet.cells.iat[row, at])} "
                f"under {quoted(sheet.cells.columns[at])} could be {readings[POINT]} or "
                f"{readings[COMMA]}. Remove the thousands separator, or add a 0 after the decimals."
            )
        return text.values(mark, strict=only_points)

    return [values(at, c) if isinstance(c, TextColumn) else c for at, c in enumerate(columns)]


def _read(series: pd.Series, match: Match | None, known: KnownHeaders) -> np.ndarray | TextColumn:
    """Finished values, or text that waits for its decimal mark."""
    if match and match.name in known.text:
        return _names(series)
    if series.dtype.kind in "iuf" or pd.api.types.infer_dtype(series) in _NUMERIC_OBJECTS:
        try:
            return series.to_numpy(dtype=float, na_value=np.nan)
        except OverflowError:
            raise SweepError("the table holds a number too large to read. Mend it.") from None
    if match and match.name in known.rich and series.notna().any():
        first = series.iloc[int(series.notna().argmax())]
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            return series.dt.tz_convert(None).to_numpy()
        if not isinstance(first, str | float | int) or re.search(r"\d:\d\d|^\[", str(first)):
            return series.to_numpy()
    return TextColumn(series.map(str, na_action="ignore"))


def _names(series: pd.Series) -> np.ndarray:
    if series.dtype.kind == "f":  # whole numbers, among gaps
        series = series.map("{:.17g}".format, na_action="ignore")
    elif series.dtype == object and pd.api.types.infer_dtype(series) != "string":
        series = series.map(str, na_action="ignore")
    text = series.astype("string[pyarrow]")
    names = text.to_numpy(object, na_value=None, copy=True)
    # A log may have millions of names, of which few need cleaning.
    is_clean = text.str.fullmatch(r"[0-9A-Za-z](?:[ -~]*[!-~])?").to_numpy(bool, na_value=True)
    names[~is_clean] = [clean(name) or None for name in names[~is_clean]]
    return names


def _file_marks(
    columns: Sequence[np.ndarray | TextColumn], matches: Sequence[Match | None], delimiter: str
) -> set[str]:
    """The decimal marks that the file proves.

    Unknown columns hold versions and lists, so they only confirm what semicolons suggest.
    """
    marks: set[str] = set()
    hinted = {COMMA} if delimiter == ";" else set()
    for column, match in zip(columns, matches, strict=True):
        if isinstance(column, TextColumn):
            marks |= column.marks() & ({POINT, COMMA} if match else hinted)
    return marks


def _decimal_mark(text: TextColumn, file_marks: set[str], delimiter: str) -> str | None:
    """Settle `1.234` by its column, then by the file, then by the delimiter."""
    if marks := text.marks() or file_marks:
        return next(iter(marks)) if len(marks) == 1 else None
    if delimiter == COMMA:
        return POINT
    return POINT if delimiter != ";" and not text.has_commas() else None
