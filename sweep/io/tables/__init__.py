"""The one reader of users' tables: CSV and its kin, workbooks, Parquet, JSON Lines and frames."""

from sweep.io.tables.cells import is_gap, is_unset
from sweep.io.tables.headers import KnownHeaders
from sweep.io.tables.table import Table, read_parts, read_table

__all__ = ["KnownHeaders", "Table", "is_gap", "is_unset", "read_parts", "read_table"]
