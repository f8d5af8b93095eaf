"""Rows from a file of any format."""

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

from sweep.errors import SweepError
from sweep.io import files
from sweep.io.tables.delimited import HEADER_WITHIN, delimited_sheets
from sweep.io.tables.headers import KnownHeaders
from sweep.io.tables.sheet import Sheet

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
_PARQUET_ROWS = 2**17
_OPENING = 2**17
_JSON_BYTES = 8 * 2**20


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_json(path: Path) -> bool:
    """By its suffix, or else by how it opens."""
    is_named = _suffix(path) in (".json", ".jsonl", ".ndjson")
    return is_named or bool(re.match(r"\s*(\{|\[\s*[{\]])", opening(path)))


def opening(path: Path) -> str:
    """The start of a text file. It is empty for a pipe, since looking into one would use it up."""
    try:
        if _suffix(path) in _WORKBOOKS + _PARQUET or not path.is_file():
            return ""
        with files.open_text(path, path.stat().st_size) as file:
            return file.read(_OPENING)
    except (SweepError, OSError):
        return ""


def file_sheets(path: Path, known: KnownHeaders, rows: int, limit: int) -> Iterator[Sheet]:
    """The rows of a file of at most `limit` bytes, in parts. They may stop after `rows`."""
    if _suffix(path) in _OTHER_WORKBOOKS:
        raise SweepError(f"{path}: this kind of workbook is not read. Save it as .xlsx or as CSV.")
    if _suffix(path) in _WORKBOOKS + _PARQUET:
        with files.open_bytes(path, limit) as data:
            if _suffix(path) in _PARQUET:
                yield from _parquet_sheets(data, path, known)
            else:
                yield from delimited_sheets(_as_csv(data, path, known, rows), path, known)
        return
    read = _json_sheets if is_json(path) else delimited_sheets
    with files.open_text(path, limit) as text:
        yield from read(text, path, known)


@contextmanager
def _damage_named(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries raise a dozen kinds on a damaged file
        cause = str(error).partition("\n")[0]
        raise SweepError(f"{path}: not a whole {kind} ({cause}). Save it again.") from None


def _as_csv(data: IO[bytes], path: Path, known: KnownHeaders, rows: int) -> IO[str]:
    """The worksheet with the most known headers, with each row on the line of its number."""

    def known_headers(name: Any) -> int:
        top = read(name, HEADER_WITHIN).to_numpy()
        return len({match.name for cell in top.flat if (match := known.match(cell))})

    def read(name: Any, count: int) -> pd.DataFrame:
        cells = pd.read_excel(book, name, header=None, nrows=count, dtype=str, na_filter=False)
        return cells.fillna("#ERROR!")  # only a formula that failed comes as NaN

    with _damage_named(path, "workbook"), pd.ExcelFile(data, engine="openpyxl") as book:
        name = max(book.sheet_names, key=known_headers)
        cells = read(name, rows + 2 * HEADER_WITHIN)
    return io.StringIO(cells.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False))


def _parquet_sheets(data: IO[bytes], path: Path, known: KnownHeaders) -> Iterator[Sheet]:
    import pyarrow
    from pyarrow import parquet

    first = 1
    with _damage_named(path, "Parquet file"):
        for batch in parquet.ParquetFile(data).iter_batches(_PARQUET_ROWS):
            cells = _flattened(pyarrow.Table.from_batches([batch]), known)
            yield Sheet(cells.set_axis(range(first, first + len(cells))), f"{path}, row", str(path))
            first += len(cells)


def _json_sheets(file: IO[str], path: Path, known: KnownHeaders) -> Iterator[Sheet]:
    """One JSON object a line."""
    import pyarrow.json

    counter = itertools.count(1)
    while lines := file.readlines(_JSON_BYTES):
        numbers = [number for line, number in zip(lines, counter, strict=False) if line.strip()]
        if not (lines := [line for line in lines if line.strip()]):
            continue
        try:
            cells = _flattened(pyarrow.json.read_json(io.BytesIO("".join(lines).encode())), known)
        except pyarrow.ArrowException:
            cells = pd.DataFrame()
        if len(cells) != len(lines):
            # Python's parser is ten times slower, but takes mixed types and names a bad line.
            values = map(files.parse_json, lines, itertools.repeat(str(path)), numbers)
            cells = records_frame(list(values), known)
        yield Sheet(cells.set_axis(numbers), f"{path}, line", str(path))


def records_frame(records: list[Any], known: KnownHeaders) -> pd.DataFrame:
    """JSON objects as rows. Anything else among them is an empty row."""
    frame = pd.json_normalize([record if isinstance(record, dict) else {} for record in records])
    return _by_last_name(frame, known).reindex(range(len(records)))


def _flattened(table: Any, known: KnownHeaders) -> pd.DataFrame:
    while (flat := table.flatten()).column_names != table.column_names:
        table = flat
    return _by_last_name(table.to_pandas(ignore_metadata=True), known)


def _by_last_name(frame: pd.DataFrame, known: KnownHeaders) -> pd.DataFrame:
    """A nested field, such as `usage.prompt_tokens`, goes by its last name if that is known."""
    names: dict[str, str] = {}
    for field in sorted(frame.columns, key=lambda field: field.count(".")):
        last = field.removesuffix(".value").rpartition(".")[2]
        names[field] = last if known.match(last) and last not in names.values() else field
    return frame.rename(columns=names)
