"""Results for the rows of a table."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd
import xarray as xr

from sweep.compute.job import needs_compiling
from sweep.compute.kernel import kernel, pack, plan_packing
from sweep.dataset.derived import derived_configuration
from sweep.dataset.labels import POINT, held_settings
from sweep.dataset.results import RESULTS
from sweep.dataset.stores import open_result
from sweep.dataset.traffic import without_details
from sweep.errors import SweepError
from sweep.grid.grid import load_grid
from sweep.grid.recorded import TAGS, repeatable
from sweep.grid.rows import NAMED, Rows, table_rows, warn_of_slips
from sweep.grid.settings import SETTINGS, folded_key
from sweep.grid.source import GridSource
from sweep.io.stores import is_store
from sweep.io.tables import KnownHeaders, Table, read_table
from sweep.physics.records.configuration import Configuration

TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame | xr.Dataset | dict[str, Any]

_TRIED_RATES = 40  # about as many as a search for the highest rate tries
LARGEST_PIECE = 8192


def read_rows(
    source: TableSource, grid: GridSource, settings: dict[str, Any]
) -> tuple[Rows, Table]:
    if isinstance(source, str | PathLike) and is_store(source):
        with open_result(source) as points:
            return read_rows(points, grid, settings)
    if isinstance(source, xr.Dataset):
        source = without_details(source)
        if set(source.dims) - {POINT}:
            raise SweepError("the dataset is a grid, not a list of points. Use `run` to repeat it.")
        grid = repeatable(source) if grid is None else grid
        source = {name: source[name].values[()] for name in held_settings(source, settings)}
    table = read_table(source, KnownHeaders([*SETTINGS, *RESULTS, "chip_watts"], text=NAMED))
    warn_of_slips(table, harmless=(*RESULTS, *TAGS))
    overridden = {folded_key(key) for key, value in settings.items() if value is not None}
    return table_rows(table, load_grid(grid, settings), overridden), table


def row_configuration(rows: Rows) -> Configuration:
    return derived_configuration(rows.grid, rows.columns())


def row_results(
    rows: Rows,
    variables: Iterable[str] | None = None,
    *,
    masked: bool = True,
) -> dict[str, np.ndarray]:
    if rows.count == 0:
        raise SweepError("the table has no rows. Add at least one below the header.")
    compiled, pieces = needs_compiling(rows.count), []
    for start in range(0, rows.count, LARGEST_PIECE):
        which = np.arange(start, min(start + LARGEST_PIECE, rows.count))
        config = row_configuration(rows.take(which))
        pieces.append(
            compute_points(config, len(which), variables, masked=masked, compiled=compiled)
        )
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def results_by_rate(rows: Rows) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """The results of up to `LARGEST_PIECE` rows, as a function of each one's `request_rate`.

    It is for trying many rates, so the rows are assembled only once.
    """
    config = row_configuration(rows.with_values("request_rate", [1.0] * rows.count))
    compiled = needs_compiling(_TRIED_RATES * rows.grid.size)

    def results(rates: np.ndarray) -> dict[str, np.ndarray]:
        loaded = config._replace(traffic=config.traffic._replace(request_rate=rates))
        return compute_points(loaded, rows.count, compiled=compiled)

    return results


def compute_points(
    config: Configuration,
    count: int,
    variables: Iterable[str] | None = None,
    *,
    masked: bool = True,
    compiled: bool = False,
) -> dict[str, np.ndarray]:
    """The results of a configuration whose every number is one value, or `count` of them.

    Compiling repays only many calls, each of up to `LARGEST_PIECE` points.
    """
    length = LARGEST_PIECE if compiled else count
    if compiled:  # Every number is spread to one length, so that only features tell kernels apart.
        which = np.arange(length).clip(max=count - 1)
        config = jax.tree.map(lambda leaf: np.broadcast_to(leaf, count)[which], config)
    wanted = None if variables is None else tuple(variables)
    program = replace(plan_packing(config), variables=wanted, masked=masked, on_numpy=not compiled)
    results = kernel(program)(pack(program, config))
    return {name: np.broadcast_to(result, length)[:count] for name, result in results.items()}
