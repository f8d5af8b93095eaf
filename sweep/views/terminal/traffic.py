"""A replay as a table of tails, and a sizing as its choice, the day's load and the bills."""

import json
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset import traffic
from sweep.dataset.labels import POINT, SUPPLIED_ATTRIBUTE
from sweep.dataset.results import RESULTS
from sweep.errors import listed
from sweep.grid.supplied import LENGTHS
from sweep.io.numbers import MISSING, amount, figure, percent, trimmed
from sweep.views.terminal.front import goals_of
from sweep.views.terminal.points import MOST_ROWS, PointTable, setting_column
from sweep.views.terminal.provenance import estimates_note
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import counted, paragraphs, screen

_TAILS = ("ttft_p50", "ttft_p99", "tpot_p95", "latency_p99")
_BILLS = {"fixed": "rented", "autoscaled": "scaled", "owned": "owned"}
_MOST_SIZED, _MOST_REASONS = 15, 4
_EIGHTHS, _CHART_LINES, _CHART_MARGIN = " ▁▂▃▄▅▆▇█", 4, 11


def _result_column(name: str, rows: pd.DataFrame, optional: bool = False) -> Column:
    result = RESULTS.get(name)
    unit, values = result.unit if result else "1", rows[name]
    if name.startswith("tpot"):
        unit, values = "ms", values * 1e3
    show = percent if result and result.share else trimmed if unit == "1" else figure
    header = name if unit == "1" else f"{name}\n{unit.replace('tokens', 'tok')}"
    return Column(header, list(map(show, values)), numeric=True, optional=optional)


def _limited(points: PointTable) -> list[str]:
    names = (limit.name for limit in goals_of(points.dataset).subject_to)
    return [name for name in dict.fromkeys(names) if name in points.dataset.data_vars]


def _heading(points: PointTable, besides: Sequence[str] = ()) -> list[str]:
    supplied = [name for name in LENGTHS if SUPPLIED_ATTRIBUTE in points.dataset[name].attrs]
    return [points.dataset.attrs.get("title", ""), points.shared_settings([*besides, *supplied])]


def replay_text(replay: xr.Dataset, width: int) -> str:
    """A line for each configuration."""
    points = PointTable(traffic.as_points(traffic.without_details(replay)))
    rows, limits = points.frame.head(MOST_ROWS), goals_of(replay).subject_to
    columns = [Column("#", list(map(str, rows[POINT])), numeric=True)]
    columns += [setting_column(name, rows) for name in points.varying]
    if (rows["status"] != "ok").any():
        columns.append(Column("status", list(map(str, rows["status"]))))
    needed = ["ttft_p99", "tpot_p95", "cost", *_limited(points), *["goodput"] * bool(limits)]
    seen = [name for name in ("cache_hit", "preemptions") if rows[name].any()]
    for name in dict.fromkeys([*_TAILS, *needed, *seen, "throughput"]):
        columns.append(_result_column(name, rows, optional=name not in needed))
    notes = [
        f"The first {len(rows)} of {len(points.frame):,} rows." * (len(rows) < len(points.frame)),
        f"goodput: the requests with {listed(map(_of_one_request, limits))}." * bool(limits),
        "throughput is that of one replica. Every percentile: add --format csv.",
        estimates_note(rows.to_dict("records"), points.records),
    ]
    return screen(
        paragraphs(_heading(points), width), table(columns, width), paragraphs(notes, width)
    )


def _of_one_request(limit: object) -> str:
    name, _, rest = str(limit).partition(" ")
    return f"{name.partition('_')[0]} {rest}"


def sizing_text(sizing: xr.Dataset, width: int, closing: Sequence[str] = ()) -> str:
    """The choice, its replicas through the day, and a line for each chip."""
    if not sizing.sizes[POINT]:
        return ""
    points, chosen = PointTable(traffic.without_details(sizing)), traffic.recommended(sizing)
    rows = points.frame[(points.frame.index < _MOST_SIZED) | (points.frame.index == chosen)]
    named = ("model", "hardware", "shard", "replicas")
    settings = [name for name in points.settings if name in (*points.varying, *named[1:])]
    settings = [name for name in settings if name != "request_rate"]
    columns = [Column("#", list(map(str, rows[POINT])), numeric=True)]
    columns += [setting_column(name, rows) for name in settings]
    if not rows["launchable"].all():
        columns.append(Column("launches", ["yes" if one else "no" for one in rows["launchable"]]))
    columns += [_result_column(name, rows, optional=True) for name in _limited(points)]
    columns.append(Column("headroom", [f"{one:.2f}×" for one in rows["headroom"]], numeric=True))
    for kind, header in _BILLS.items():
        cells = list(map(figure, rows[f"monthly_{kind}"]))
        columns.append(Column(f"{header}\n$/month", cells, numeric=True, optional=kind == "owned"))
    notes = [
        f"The cheapest {_MOST_SIZED} of {len(points.frame)}. --format csv gives them all."
        * (len(rows) < len(points.frame)),
        *sizing_notes(sizing),
        estimates_note(rows.to_dict("records"), points.records),
        *closing,
    ]
    return screen(
        paragraphs(_heading(points, [*settings, "request_rate"]), width),
        paragraphs([choice_text(sizing, chosen)], width),
        _day_chart(sizing["hourly_rate"].values, sizing["hourly_replicas"].values[chosen], width),
        table(columns, width),
        paragraphs(notes, width),
    )


def sizing_notes(sizing: xr.Dataset) -> list[str]:
    """The hosted API's bill, the chips that cannot serve, and how the answer was found."""
    frame = PointTable(traffic.without_details(sizing)).frame
    return [*_api_notes(sizing, frame), *_unserved_notes(sizing), _method_note(sizing)]


def choice_text(sizing: xr.Dataset, place: int) -> str:
    frame = PointTable(traffic.without_details(sizing)).frame
    return _choice(sizing.isel({POINT: place}), frame.loc[[place]])


def _choice(point: xr.Dataset, row: pd.DataFrame) -> str:
    one = row.iloc[0]
    layout = setting_column("shard", row).cells[0].removeprefix("auto=")
    limits = listed(map(str, goals_of(point).subject_to))
    peak = "peak" if point.sizes[traffic.HOUR] > 1 else "rate"
    text = (
        f"For {limits} at a {peak} of {trimmed(float(point['hourly_rate'].max()))} requests a "
        f"second: {counted(int(one['replicas']), 'replica')} of {layout} on {one['hardware']}, "
        f"{counted(round(one['replicas'] * one['chips']), 'chip')} in all, at "
        f"{amount(one['monthly_fixed'], '$')} a month"
    )
    saves = bool(one["monthly_autoscaled"] < 0.995 * one["monthly_fixed"])
    return text + f", or {amount(one['monthly_autoscaled'], '$')} scaled by the hour" * saves + "."


def _day_chart(rates: np.ndarray, replicas: np.ndarray, width: int) -> str:
    """Bars of the load, over the replicas that it takes. Hours share a column if they must."""
    if len(rates) < 2:
        return ""
    cell = max(len(str(replicas.max())), len(str(len(rates) - 1))) + 1
    starts = np.arange(0, len(rates), math.ceil(len(rates) / ((width - _CHART_MARGIN) // cell)))
    rates, replicas = (np.maximum.reduceat(values, starts) for values in (rates, replicas))
    heights = np.ceil(rates / rates.max() * 8 * _CHART_LINES).astype(int)
    lines = []
    for line in reversed(range(_CHART_LINES)):
        label = amount(rates.max(), "1/s") if line == _CHART_LINES - 1 else ""
        bars = [_EIGHTHS[np.clip(height - 8 * line, 0, 8)] * (cell - 1) for height in heights]
        lines.append((label, bars))
    lines += [("hour", list(map(str, starts))), ("replicas", list(map(str, replicas)))]
    return "\n".join(
        (f"{label:>{_CHART_MARGIN - 1}} " + "".join(one.rjust(cell) for one in cells)).rstrip()
        for label, cells in lines
    )


def _api_notes(sizing: xr.Dataset, rows: pd.DataFrame) -> list[str]:
    prices = json.loads(sizing.attrs.get(traffic.API_PRICES, "{}"))
    if not prices:
        return ["No hosted API lists this model. To compare one, set api_input_price and "
                "api_output_price."]  # fmt: skip
    bills = rows.groupby("model", sort=False)["monthly_api"].first()
    return [
        f"A hosted API{f' for {model}' * (len(bills) > 1)} would cost {amount(bill, '$')} a month "
        f"({_whose(prices[model]['host'])}: ${trimmed(prices[model]['input'])} in and "
        f"${trimmed(prices[model]['output'])} out a million tokens)."
        for model, bill in bills.head(_MOST_REASONS).items()
        if model in prices and figure(bill) != MISSING
    ]


def _whose(host: str) -> str:
    return f"{host}, the middle of its hosts" if host else "your price"


def _unserved_notes(sizing: xr.Dataset) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for chip, reason in json.loads(sizing.attrs.get(traffic.UNSERVED, "{}")).items():
        by_reason.setdefault(reason, []).append(chip)
    groups = list(by_reason.items())
    notes = [f"Not on {listed(chips, 4)}: {reason}." for reason, chips in groups[:_MOST_REASONS]]
    if others := [chip for _, chips in groups[_MOST_REASONS:] for chip in chips]:
        notes.append(f"Nor on {listed(others)}: attrs['{traffic.UNSERVED}'] has each reason.")
    return notes


def _method_note(sizing: xr.Dataset) -> str:
    attrs = sizing.attrs
    return (
        f"Screened {counted(int(attrs['configurations']), 'configuration')} and replayed "
        f"{attrs['replayed']:,}. The limits hold with {percent(attrs[traffic.CONFIDENCE])} "
        "confidence. headroom is the multiple of the traffic at which one breaks."
    )
