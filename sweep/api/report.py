"""`report`: one HTML file that explores a result with no network and no Python."""

import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.labels import POINT
from sweep.dataset.netcdf import open_result
from sweep.errors import SweepError, listed, quoted
from sweep.grid.goals import Goals
from sweep.grid.source import is_netcdf
from sweep.io import files
from sweep.pareto.stored import Stored
from sweep.version import __version__
from sweep.views.figures import style
from sweep.views.figures.view import View, default_view, recorded_grid, varied_settings
from sweep.views.report import columns
from sweep.views.report.failures import BOTTLENECKS, failure_notes
from sweep.views.report.markup import render
from sweep.views.report.notes import Note, basis_notes
from sweep.views.report.report_points import Survey, criteria_for, survey

MOST_CELLS = 700_000  # 3.7 MB, beside plotly's 4.7 MB
MOST_GROUPS = 256
MOST_SHOWN_AT_FIRST = 500  # up to here, the points behind the fronts start out drawn

# After the chip and the model, the settings that readers most often filter by.
_SPLIT_BY = ("input_tokens", "output_tokens", "precision", "decoding", "batching", "engine")


def report(ds: xr.Dataset | str | PathLike[str], out: str | PathLike[str]) -> Path:
    """Write one offline HTML file that explores a result, and return its path.

    It has the fronts, a choice of axes, filters, a table, what limits each point, why the rest
    cannot run, and the prices and estimates behind it all. A file is read a block at a time. Of a
    large result the page holds only the fronts, and says so.
    """
    path = _destination(out)
    dataset = open_result(ds)
    try:
        title = style.label_text(dataset.attrs.get("title") or "Speed and cost of inference")
        files.write_text(path, render(title, _contents(Stored(dataset).dataset)))
    finally:
        if dataset is not ds:
            dataset.close()
    return path


def _destination(out: object) -> Path:
    if not isinstance(out, str | PathLike):
        raise SweepError(f"out: {quoted(out)} is not a path. Give one, such as report.html.")
    path = Path(out).expanduser()
    if path.is_dir() or is_netcdf(path):
        kind = "a folder" if path.is_dir() else "a result, which the report would replace"
        raise SweepError(f"{path}: is {kind}. Give a name such as report.html.")
    return path


def _contents(ds: xr.Dataset) -> dict[str, Any]:
    grid = recorded_grid(ds)
    view = default_view(ds, grid)
    names = [*columns.shown_settings(ds, view), *columns.shown_results(ds, view)]
    split = _split(ds, view)
    found = survey(Stored(ds), _wanted_fronts(view, split), MOST_CELLS // max(len(names) + 1, 20))
    points = _points(ds, names, found.places)
    totals = np.asarray(ds.attrs.get("status_counts", found.counts.sum()))
    notes = [*failure_notes(totals, found.counts), *basis_notes(ds, grid, points)]
    if reason := ds.attrs.get("no_answer"):
        notes.insert(0, Note("No answer", reason))
    x, y = view.axes or (None, None)
    return {
        "summary": _summary(ds, found),
        "fixed": columns.notable_settings(ds),
        "columns": [columns.column(points, name, view, _labels(ds, name)) for name in names],
        "limits": listed([str(limit) for limit in view.goals.subject_to]),
        "within_limits": columns.packed(_within_limits(points, view)),
        "view": {"x": x, "y": y, "per": view.per, "behind": _starts_with_all(ds, found)},
        "held": {
            "complete": found.complete,
            "axes": () if found.thinning else view.axes,
            "settings": split,
            "note": _holdings(ds, found, view, split),
        },
        "notes": [note.document() for note in notes],
        "bottlenecks": BOTTLENECKS,
        "style": {
            **{"colours": style.COLOURS, "dashes": style.DASHES, "symbols": style.SYMBOLS},
            **{"layout": style.LAYOUT, "notice": style.NOTICE},
        },
        "footer": f"Computed by sweep {ds.attrs.get('sweep_version', __version__)}. "
        "Drawn with plotly.",
    }


def _points(ds: xr.Dataset, names: list[str], places: np.ndarray) -> xr.Dataset:
    stored = Stored(ds)
    # Only after its shape is known, since a variable may take a dimension with it.
    stored.dataset = ds.drop_vars([name for name in ds.data_vars if name not in names])
    points = stored.points(places)
    return points.assign_coords({POINT: np.arange(len(places))}) if not points.dims else points


def _labels(ds: xr.Dataset, name: str) -> np.ndarray:
    return pd.unique(ds[name].values.ravel()) if name in ds.coords else np.zeros(0)


def _split(ds: xr.Dataset, view: View) -> tuple[str, ...]:
    """The settings whose every value keeps its own front, so that filters on them stay exact."""
    varied = varied_settings(ds)
    split = [*view.per, *(name for name in ("hardware", "model") if name in varied)]
    for name in _SPLIT_BY:
        groups = math.prod(varied.get(each, 1) for each in {*split, name})
        if name in varied and groups <= MOST_GROUPS:
            split.append(name)
    return tuple(dict.fromkeys(split))


def _wanted_fronts(view: View, split: tuple[str, ...]) -> list[Goals]:
    drawn = replace(view.front_goals, per=split)
    wanted = dict.fromkeys([drawn, replace(drawn, subject_to=()), *_own_front(view)])
    return [goals for goals in wanted if goals.objectives]


def _own_front(view: View) -> list[Goals]:
    """The grid's goals, unless the drawn fronts already hold their answer."""
    return [view.goals] if set(view.goals.objectives) - set(view.axes) else []


def _within_limits(points: xr.Dataset, view: View) -> np.ndarray:
    within = np.ones(points.sizes[POINT], bool)
    if within.size:
        criteria, numbers = criteria_for(points, Goals(subject_to=view.goals.subject_to))
        for limit in criteria.limits:
            within &= limit.holds(numbers[limit.name].values)
    return within


def _starts_with_all(ds: xr.Dataset, found: Survey) -> bool:
    return found.complete and (POINT in ds.dims or len(found.places) <= MOST_SHOWN_AT_FIRST)


def _summary(ds: xr.Dataset, found: Survey) -> str:
    total, running = found.counts.to_numpy().sum(), found.counts[0].sum()
    if "configurations" not in ds.attrs:
        return f"{running:,} of {total:,} configurations can run."
    summary = f"A front of {total:,} out of {ds.attrs['configurations']:,} configurations."
    if skipped := ds.attrs.get("skipped"):
        summary += f" The search ruled out {skipped:,} without computing them."
    return summary


def _holdings(ds: xr.Dataset, found: Survey, view: View, split: tuple[str, ...]) -> str:
    held, running = len(found.places), found.counts[0].sum()
    if found.complete and "configurations" in ds.attrs:
        return "They are drawn from the points of one front, not from all that were searched."
    if found.complete:
        return f"The page holds every point that runs ({held:,})."
    opening = f"The page holds {held:,} of the {running:,} points that run"
    if not view.axes:
        return f"{opening}."
    which = [f"the front of {listed(view.axes)}{f' for each {listed(split)}' if split else ''}"]
    which += [f"the grid's own front of {listed(own.objectives)}" for own in _own_front(view)]
    thinned = f" To fit, points within {found.thinning:.1%} of each other were thinned to one."
    return f"{opening}: {', and '.join(which)}.{thinned if found.thinning else ''}"
