"""All that the page of a result needs, as plain data for its script."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.labels import POINT
from sweep.errors import listed
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.grid.recorded import stored_document
from sweep.pareto.held_fronts import WITHIN_LIMITS, HeldPoints
from sweep.views.figures.view import View
from sweep.views.report import columns
from sweep.views.report.failures import BOTTLENECKS, failure_notes
from sweep.views.report.notes import basis_notes
from sweep.views.report.opening import goals_drawn

MOST_SHOWN_AT_FIRST = 500  # up to here, the points behind the fronts start out drawn


@dataclass(frozen=True)
class Findings:
    """What was computed for the page."""

    held: HeldPoints
    points: xr.Dataset  # every variable at the held places
    no_answer: str  # why the grid's own goals have no point, if they have none
    launches: Mapping[int, str]  # the commands of some points, by position in `points`


def explorer_data(
    ds: xr.Dataset, grid: Grid | None, view: View, found: Findings, *, whole_file: bool
) -> dict[str, Any]:
    held, points = found.held, found.points
    totals = np.asarray(ds.attrs.get("status_counts", held.counts.sum()))
    notes = [*failure_notes(totals, held.counts), *basis_notes(ds, grid, points)]
    x, y = view.axes or (None, None)
    few = POINT in ds.dims or len(held.places) <= MOST_SHOWN_AT_FIRST
    return {
        "summary": _summary(ds, held),
        "fixed": columns.notable_settings(ds),
        "no_answer": found.no_answer,
        "columns": [
            columns.column(ds, points, name, view) for name in columns.column_names(ds, view)
        ],
        "limits": [str(limit) for limit in view.goals.subject_to],
        "within_limits": columns.packed(held.within_limits, "uint8"),
        "own_front": _own_front(ds, view, held),
        "view": {"x": x, "y": y, "per": view.per, "behind": held.complete and few},
        "held": {
            "complete": held.complete,
            "fronts": [{"objectives": one.objectives, "keys": one.per} for one in held.fronts],
            "limits_key": WITHIN_LIMITS,
        },
        "source": _source(ds, held, whole_file),
        "launches": _deduplicated(found.launches),
        "notes": [note.document() for note in notes],
        "bottlenecks": BOTTLENECKS,
    }


def _own_front(ds: xr.Dataset, view: View, held: HeldPoints) -> dict[str, Any] | None:
    """The front of the grid's own goals, where the opening axes cannot show it."""
    own, drawn = view.goals, goals_drawn(ds, view)
    same = set(own.objectives) == set(drawn.objectives) and set(own.per) == set(drawn.per)
    if same or held.on_own_front is None or not held.on_own_front.any():
        return None
    return {"goals": _in_words(own), "members": columns.packed(held.on_own_front, "uint8")}


def _in_words(goals: Goals) -> str:
    return listed(goals.aims) + (f" for each {listed(goals.per)}" if goals.per else "")


def _summary(ds: xr.Dataset, held: HeldPoints) -> str:
    total, running = held.counts.to_numpy().sum(), held.counts[0].sum()
    if "configurations" not in ds.attrs:
        return f"{running:,} of {total:,} configurations can run."
    summary = f"A front of {total:,} out of {ds.attrs['configurations']:,} configurations."
    return f"{summary} Every view is of these {total:,}." if total > 1 else summary


def _source(ds: xr.Dataset, held: HeldPoints, whole_file: bool) -> dict[str, Any]:
    """What a command needs to reach the same points in the result's file."""
    selection = {}
    for name, labels in stored_document(ds.attrs).get("settings", {}).items():
        if isinstance(labels, list) and name in ds.coords and not whole_file:
            kept = pd.unique(ds[name].values.ravel())
            if len(kept) < len(labels):
                selection[name] = list(map(columns.typed, kept))
    return {
        "file": Path(ds.encoding.get("source", "RESULT.nc")).name,
        "selection": selection,
        "is_grid": POINT not in ds.dims,
        "places": held.places.tolist() if POINT in ds.dims and whole_file else None,
    }


def _deduplicated(launches: Mapping[int, str]) -> dict[str, Any]:
    """Commands share most of their lines, so each line is stored once."""
    split = {point: text.split("\n") for point, text in launches.items()}
    lines = pd.Index(list(dict.fromkeys(line for own in split.values() for line in own)))
    return {
        "lines": lines.tolist(),
        "points": {point: lines.get_indexer(own).tolist() for point, own in split.items()},
    }
