"""Answers with several parts: the roles of a composed task, and the tiers of a fleet."""

import pandas as pd
import xarray as xr

from sweep.dataset.provenance import is_set
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import MISSING, amount, figure, percent, trimmed
from sweep.views.terminal.front import chosen_rows, counts_note, goals_of, plot, summary
from sweep.views.terminal.points import PointTable, setting_column
from sweep.views.terminal.provenance import Point, estimates_note
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import counted, paragraph, paragraphs, screen

_LINES, _LEAST_TEAMS = 20, 4
_ALWAYS_NAMED = ("model", "hardware", "shard", "batch")


def _telling_settings(rows: pd.DataFrame, always: tuple[str, ...]) -> list[str]:
    present = (name for name in SETTINGS if name in rows)
    return [name for name in present if name in always or rows[name].nunique(dropna=False) > 1]


def composed_text(front: xr.Dataset, width: int) -> str:
    """A line for each role of each point."""
    points, goals = PointTable(front), goals_of(front)
    if points.frame.empty:
        return paragraph(counts_note(front), width)
    roles = [name[: -len("_success")] for name in points.frame if name.endswith("_success")]
    roles = [role for role in roles if f"{role}_model" in points.frame]
    shown = chosen_rows(points.frame, goals, max(_LINES // len(roles), _LEAST_TEAMS))
    teams = shown.to_dict("records")
    # What a role keeps the same throughout is in the grid, and little of it bears repeating.
    names = [
        name
        for name in SETTINGS
        if name in _ALWAYS_NAMED or any(f"{role}_{name}" in points.varying for role in roles)
    ]
    lines = pd.DataFrame(
        {"role": role} | {name: team.get(f"{role}_{name}") for name in names}
        for team in teams
        for role in roles
    )

    def whole(header: str, cells: list[str]) -> Column:
        padded = [text for cell in cells for text in (cell, *[""] * (len(roles) - 1))]
        return Column(header, padded, numeric=True)

    columns = [
        whole("#", [str(team["point"]) for team in teams]),
        whole("success", [percent(team["task_success"], decimals=1) for team in teams]),
        whole("time\ns", [figure(team["task_time"]) for team in teams]),
        whole("cost\n$", [figure(team["task_cost"]) for team in teams]),
        *(setting_column(name, lines) for name in lines),
    ]
    return screen(
        paragraphs([front.attrs.get("title", ""), summary(points.frame, shown, goals)], width),
        table(columns, width),
        plot(points, ("task_time", "task_cost"), (), width),
        paragraphs([counts_note(front), "Every point and figure: add --format csv."], width),
    )


def fleet_text(fleet: xr.Dataset, width: int) -> str:
    """A line for each tier and configuration."""
    points = PointTable(fleet)
    rows, attrs = points.frame, fleet.attrs
    if rows.empty:
        return ""

    def figures(header: str, name: str, optional: bool = False) -> Column:
        cells = map(trimmed if name in ("replicas", "chips", "demand") else figure, rows[name])
        return Column(header, list(cells), numeric=True, optional=optional)

    chosen = rows.drop(columns=["request_rate", "replicas"])
    settings = _telling_settings(chosen, ("hardware", "shard", "batch"))
    columns = [
        *(setting_column(name, rows) for name in ("tier", *settings)),
        figures("replicas", "replicas"),
        figures("chips", "chips", optional=True),
        figures("demand\n/s", "demand"),
        figures("speed\ntok/s", "speed"),
        figures("ttft_p95\ns", "ttft_p95", optional=True),
        figures("price\n$/h", "dollars_an_hour"),
        figures("cost\n$/Mtok", "cost"),
        Column("±", list(map(percent, rows["uncertainty"])), numeric=True, optional=True),
    ]
    total = (
        f"In all: {counted(attrs['total_chips'], 'chip')}, {figure(attrs['total_kilowatts'])} kW, "
        f"{amount(attrs['total_dollars_an_hour'], '$/h')}."
    )
    busiest = rows.loc[rows.groupby("tier", sort=False)["demand"].idxmax()]
    tiers = map(_tier_note, busiest.to_dict("records"))
    notes = [
        total,
        *tiers,
        attrs.get("traffic", ""),
        estimates_note(rows.to_dict("records"), points.records),
    ]
    return screen(
        paragraphs([attrs.get("title", ""), points.shared_settings(besides=settings)], width),
        table(columns, width),
        paragraphs(notes, width),
    )


def _tier_note(row: Point) -> str:
    multiple = trimmed(row["cost_multiple"])
    price = f"{multiple} times the cheapest tier's cost a token"
    price = "the cheapest tier a token" if multiple in ("1", MISSING) else price
    if not is_set(row["best_other"]):
        return f"{row['tier']}: {price}; no other chip serves it."
    difference = f"{amount(abs(row['saving']), '$/h')} {'more' if row['saving'] >= 0 else 'less'}"
    return f"{row['tier']}: {price}; on {row['best_other']} it would cost {difference}."
