"""The one reader of users' tables: delimited files, DataFrames and dicts of columns."""

from sweep.io.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
