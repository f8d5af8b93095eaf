"""Rows as a library read them, before their headers and cells are given a meaning."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` has the headers as typed, and as its index the number by which a user finds a row."""

    cells: pd.DataFrame
    prefix: str = "row"  # what goes before that number, such as "runs.csv, line"
    header_place: str = "the table"
    delimiter: str = ""  # of a text file, whose numbers may have either decimal mark
