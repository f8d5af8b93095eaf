"""`evaluate`: results for the rows of a table."""

from typing import Any

import xarray as xr

from sweep.compute.points import TableSource, read_rows, row_results
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import point_dataset
from sweep.dataset.results import chosen_results
from sweep.grid.source import GridSource


def evaluate(table: TableSource, *, grid: GridSource = None, **settings: Any) -> xr.Dataset:
    """Compute one result for each row of a table.

    Args:
        table: A DataFrame, a dict of columns, a file such as a CSV, or a list of points such as
            a front. Its columns are settings, and an empty cell takes the default.
        **settings: They hold for every row, and replace columns of the same name.
        grid: A grid or a result. It supplies models and chips that it defines, and values for
            what the table leaves out. A list of points brings its own.

    Returns:
        Every result along the dimension `point`, with the rows' settings as coordinates.

    Raises:
        SweepError: A cell or a setting cannot be read, the table is empty, or the points come
            from a join that has lost a model's or a chip's record.

    Examples:
        >>> rows = {"hardware": ["h100-sxm", "b200"], "batch": [1, 16]}
        >>> result = sweep.evaluate(rows, model="Qwen3-32B")
        >>> result.sizes["point"], result.status.values.tolist()
        (2, [0, 0])
    """
    rows, _ = read_rows(table, grid, settings)
    results = row_results(rows)
    names = chosen_results(None, results, derived_results(rows.grid))
    return point_dataset(rows, {name: results[name] for name in names})
