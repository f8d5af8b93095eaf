"""Rows from a DataFrame or a dict of columns."""

from collections.abc import Iterable, Mapping, Sized
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np
import pandas as pd

from sweep.errors import SweepError, quoted
from sweep.io.tables.headers import KnownHeaders
from sweep.io.tables.sheet import Sheet


def memory_sheet(source: object, known: KnownHeaders, most_rows: int) -> Sheet:
    if isinstance(source, pd.DataFrame):
        # A level of the index counts as a column if it has a known name of its own.
        names = [name for name in source.index.names if isinstance(name, str)]
        levels = [name for name in names if known.match(name) and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
    elif isinstance(source, Mapping):
        frame = _frame(source, most_rows)
    else:
        raise SweepError(
            f"a table cannot be of type {type(source).__name__}. "
            "Give a DataFrame, a dict of columns or the path of a file."
        )
    if frame.empty:
        raise SweepError("the table has no rows. Give it at least one.")
    return Sheet(frame.set_axis(range(1, len(frame) + 1)))


def _frame(columns: Mapping[Any, Any], most_rows: int) -> pd.DataFrame:
    """A single value stands for every row."""
    listed = {header: values for header, values in columns.items() if _is_list(header, values)}
    for header, values in listed.items():
        if (isinstance(values, range) and values[most_rows:]) or len(values) > most_rows:
            raise SweepError(
                f"column {quoted(header)} is longer than the limit of {most_rows:,} rows. Split it."
            )
    lengths = {header: len(values) for header, values in listed.items()}
    if len(set(lengths.values())) > 1:
        least, most = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
        raise SweepError(
            f"columns differ in length: {quoted(most)} has {lengths[most]:,} values and "
            f"{quoted(least)} has {lengths[least]:,}. Give each one value a row, or a single "
            "value without a list. For every combination, use sweep.run."
        )
    rows = max(lengths.values(), default=1)
    return pd.DataFrame(
        {
            header: (
                _series(values) if header in listed else _series([values]).repeat(rows)
            ).reset_index(drop=True)
            for header, values in columns.items()
        }
    )


def _is_list(header: object, values: Any) -> bool:
    dimensions = getattr(values, "ndim", 1)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable) or dimensions == 0:
        return False
    if isinstance(values, Mapping | AbstractSet) or not isinstance(values, Sized) or dimensions > 1:
        raise SweepError(
            f"column {quoted(header)} is {quoted(values)}. Give a single value, or a flat list."
        )
    return True


def _series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series | pd.Index | range):
        return pd.Series(values)
    if hasattr(values, "__array__"):
        return pd.Series(np.asarray(values))
    cells = [cell.item() if getattr(cell, "ndim", None) == 0 else cell for cell in values]
    return pd.Series(cells, dtype=object)
