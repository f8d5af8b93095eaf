"""`report`: one HTML file that explores a result with no network and no Python."""

import contextlib
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from sweep.api.export import export
from sweep.dataset.formula_variables import with_formulas
from sweep.dataset.labels import POINT
from sweep.dataset.stores import open_result
from sweep.dataset.traffic import HOUR, as_points, is_sizing
from sweep.errors import SweepError, SweepWarning
from sweep.grid.formulas import parse_derived
from sweep.grid.goals import Goal, Goals
from sweep.io import files
from sweep.io.outputs import output_path
from sweep.pareto.dataset_front import dataset_front
from sweep.pareto.dominance import spaced
from sweep.pareto.held_fronts import HeldPoints, held_points
from sweep.pareto.stored import Stored
from sweep.views.figures.view import View, default_view, recorded_grid
from sweep.views.report import columns
from sweep.views.report.explorer import Findings, explorer_data
from sweep.views.report.markup import EXPLORER, SIZING, render
from sweep.views.report.opening import opening_view, wanted_fronts
from sweep.views.report.sizing import shown_points, sizing_data

POINT_BYTES = 3_400_000  # 4.5 MB as text, beside plotly's 4.7 MB
MOST_POINTS = 35_000  # more would slow the page's filters
MOST_LAUNCHES = 100


def report(
    ds: xr.Dataset | str | PathLike[str],
    out: str | PathLike[str],
    *,
    derived: Mapping[str, Goal] | None = None,
) -> Path:
    """Write one offline HTML page that explores a result.

    The page opens on the grid's own goals. Every front that it draws equals `pareto`'s on the
    result; for a view that it has no room for, it gives the command instead. The page of a sizing
    has the day's load, the tails against the limits, and the bills.

    Args:
        ds: A result, a selection of one, a front or a sizing, as a dataset or a file. A file is
            read a block at a time.
        out: The page to write.
        derived: Further variables by name, each an expression or a function. The result's own
            derived results are on the page in any case.

    Returns:
        The path of the page.

    Raises:
        SweepError: If `ds` is not a result, or `out` is a folder or a result.

    Examples:
        >>> ds = sweep.run(model="Qwen3-8B", hardware=["h100-sxm", "b200"], batch=[1, 8, 64])
        >>> sweep.report(ds, "report.html").name
        'report.html'
    """
    path = output_path(out, ["HTML"])
    dataset = open_result(ds)
    try:
        if is_sizing(dataset) and HOUR in dataset.dims:
            sizing = as_points(dataset)
            launches = _launches(sizing, shown_points(sizing))
            page, data = SIZING, sizing_data(sizing, recorded_grid(sizing), launches)
        else:
            stored = Stored(with_formulas(dataset, Goals(), parse_derived(derived)))
            page, data = EXPLORER, _explorer(stored, whole_file=dataset is not ds and not derived)
        files.write_text(path, render(page, dataset, data))
    finally:
        if dataset is not ds:
            dataset.close()
    return path


def _explorer(stored: Stored, *, whole_file: bool) -> dict[str, Any]:
    ds = stored.dataset
    grid = recorded_grid(ds)
    view = opening_view(ds, default_view(ds, grid))
    room = POINT_BYTES // columns.bytes_a_point(ds, columns.column_names(ds, view))
    held = held_points(stored, view.goals, wanted_fronts(ds, view), min(room, MOST_POINTS))
    points = stored.points(held.places)
    if not points.dims:
        points = points.assign_coords({POINT: np.arange(len(held.places))})
    launches = _launches(points, _worth_launching(held)) if grid else {}
    found = Findings(held, points, _no_answer(ds, view, held), launches)
    return explorer_data(ds, grid, view, found, whole_file=whole_file)


def _no_answer(ds: xr.Dataset, view: View, held: HeldPoints) -> str:
    """The nearest miss, where the grid's own goals have no point. It takes a second pass."""
    passing = held.within_limits if held.on_own_front is None else held.on_own_front
    if passing.any() or not view.axes or "no_answer" in ds.attrs:
        return ds.attrs.get("no_answer", "")
    with warnings.catch_warnings(action="ignore", category=SweepWarning):
        goals = view.goals if view.goals.objectives else view.front_goals
        return dataset_front(ds, goals).attrs.get("no_answer", "")


def _worth_launching(held: HeldPoints) -> list[int]:
    """Every point of a small page, and otherwise a spread of the front of the grid's own goals."""
    chosen = np.arange(len(held.places))
    if len(chosen) > MOST_LAUNCHES and held.on_own_front is not None:
        chosen = chosen[held.on_own_front]
    return chosen[spaced(len(chosen), MOST_LAUNCHES)].tolist()


def _launches(points: xr.Dataset, chosen: list[int]) -> dict[int, str]:
    launches = {}
    for point in chosen:
        # The page gives `sweep export` for such a point, which then says what stops it.
        with contextlib.suppress(SweepError), warnings.catch_warnings(action="ignore"):
            launches[point] = export(points.isel({POINT: point}))
    return launches
