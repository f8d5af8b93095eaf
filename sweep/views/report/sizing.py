"""All that the page of a sizing needs, as plain data for its script."""

import json
from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go
import xarray as xr

from sweep.dataset import traffic
from sweep.dataset.labels import POINT
from sweep.errors import listed
from sweep.grid.grid import Grid
from sweep.io.numbers import amount
from sweep.views.figures import traffic as figures
from sweep.views.report.columns import notable_settings
from sweep.views.report.notes import Note, basis_notes
from sweep.views.terminal.front import goals_of
from sweep.views.terminal.traffic import choice_text, sizing_notes


def shown_points(sizing: xr.Dataset) -> list[int]:
    """The cheapest few, and the recommended one."""
    if not sizing.sizes[POINT]:
        return []
    cheapest = range(min(sizing.sizes[POINT], figures.MOST_BILLS))
    return sorted({*cheapest, traffic.recommended(sizing)})


def sizing_data(
    sizing: xr.Dataset, grid: Grid | None, launches: Mapping[int, str]
) -> dict[str, Any]:
    """`launches` holds the commands of some points, by their position in `sizing`."""
    limits, places = goals_of(sizing).subject_to, shown_points(sizing)
    data: dict[str, Any] = {
        "summary": f"The cheapest deployments that hold {listed(map(str, limits))}.",
        "fixed": notable_settings(sizing),
        "no_answer": sizing.attrs.get("no_answer", ""),
        "notes": [],
        "deployments": [],
    }
    if not places:
        return data
    shown, labels = sizing.isel({POINT: places}), figures.fleet_labels(sizing)
    for place in places:
        point = sizing.isel({POINT: [place]})
        charts = {"day": figures.day_figure(point), **figures.tail_figures(point, limits)}
        data["deployments"].append(
            {
                "point": place,
                "label": labels[place],
                "text": f"{choice_text(sizing, place)} A limit breaks at "
                f"{point['headroom'].item():.2f} times this traffic.",
                "launch": launches.get(place),
                "charts": {name: _plain(chart) for name, chart in charts.items()},
            }
        )
    points = traffic.without_details(shown)
    notes = [
        _bills(points, [labels[place] for place in places]),
        *basis_notes(points, grid, points),
    ]
    notes.insert(1, Note("Method", " ".join(sizing_notes(sizing))))
    return data | {
        "recommended": traffic.recommended(sizing),
        "bills": _plain(figures.bills_figure(shown)),
        "notes": [note.document() for note in notes],
    }


def _bills(points: xr.Dataset, labels: list[str]) -> Note:
    bills = figures.BILLS | {"monthly_api": "Hosted API"}
    cells = ([amount(value, "$") for value in points[name].values] for name in bills)
    rows = list(zip(labels, *cells, strict=True))
    return Note("The bills in figures", "Dollars a month.", ("Deployment", *bills.values()), rows)


def _plain(figure: go.Figure) -> dict[str, Any]:
    return json.loads(figure.to_json())
