"""`evaluate`: results for the rows of a table."""

from typing import Any

import xarray as xr

from sweep.compute.points import TableSource, read_rows, row_results
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import point_dataset
from sweep.dataset.results import chosen_results
from sweep.grid.source import GridSource


def evaluate(table: TableSource, *, grid: GridSource = None, **settings: Any) -> xr.Dataset:
    """One result for each row of `table`, along the dimension `point`.

    `table` is a DataFrame, a dict of columns, a CSV file, or a front. An empty cell is the
    default. `settings` hold for every row, and replace columns of the same name. `grid` supplies
    records, and values for what the table leaves out.
    """
    rows, _ = read_rows(table, grid, settings)
    results = row_results(rows)
    names = chosen_results(None, results, derived_results(rows.grid))
    return point_dataset(rows, {name: results[name] for name in names})
