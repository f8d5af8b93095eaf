"""A replay as the tails of its times, and a sizing as the day's load and the month's bills."""

import textwrap
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
import xarray as xr
from plotly.subplots import make_subplots

from sweep.dataset import traffic
from sweep.dataset.labels import POINT
from sweep.dataset.provenance import without_tags
from sweep.errors import listed
from sweep.grid.goals import Constraint
from sweep.replay.summary import PERCENTILES, STATISTICS
from sweep.views.figures import style
from sweep.views.figures.style import as_text
from sweep.views.figures.view import fixed_settings

MOST_CURVES = len(style.COLOURS) * 2
MOST_BILLS = 15
_LONGEST_BILL = 4

_TIMES = {"ttft": "First token (s)", "tpot": "Each later token (s)", "latency": "Whole request (s)"}
BILLS = {
    "monthly_fixed": "Rented for the peak",
    "monthly_autoscaled": "Rented by the hour",
    "monthly_owned": "Owned",
}
_FINE_LEVELS = 100 - np.geomspace(95, 0.1, 60)  # where each request's time is kept
_AXIS = {"gridcolor": style.RULE, "linecolor": "#aab3c2", "showline": True, "zeroline": False}
_AXIS |= {"automargin": True, "tickfont": {"size": 13, "color": style.SOFT_INK}}


def has_own_figure(ds: xr.Dataset) -> bool:
    """A sizing has, and a replay of few configurations. Many are better drawn as a front."""
    if traffic.is_sizing(ds):
        return traffic.HOUR in ds.dims
    return traffic.is_replay(ds) and ds["preemptions"].size <= MOST_CURVES


def _finished(figure: go.Figure, ds: xr.Dataset, title: str, notes: Sequence[str]) -> go.Figure:
    fixed = fixed_settings(ds)
    setup = " on ".join(fixed[name] for name in ("model", "hardware") if name in fixed)
    subtitle = " · ".join(filter(None, [setup, fixed.get("workload"), *notes]))
    heading = style.title_layout(
        as_text(style.label_text(ds.attrs.get("title") or title)), _wrapped(subtitle, 130)
    )
    return _styled(figure).update_layout(heading)


def _styled(figure: go.Figure) -> go.Figure:
    figure.update_layout(style.LAYOUT, template="none")
    return figure.update_xaxes(_AXIS).update_yaxes(_AXIS)


def _wrapped(text: str, width: int) -> str:
    return "<br>".join(map(as_text, textwrap.wrap(text, width)))


def _varying(points: xr.Dataset) -> list[str]:
    along = (name for name, values in without_tags(points).coords.items() if POINT in values.dims)
    return [str(name) for name in along if len(set(map(str, points[name].values))) > 1]


def _nines(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """Percentiles on an axis that gives each further nine the same room."""
    return -np.log10(1 - np.asarray(levels) / 100)


def replay_figure(replay: xr.Dataset, limits: Sequence[Constraint]) -> go.Figure:
    """Each time against its percentile, with a line for each configuration that runs."""
    points = traffic.as_points(replay)
    names, ran = _varying(points), np.flatnonzero(np.isfinite(points["ttft"].values))
    figure = make_subplots(1, len(_TIMES), horizontal_spacing=0.08)
    for number, place in enumerate(ran):
        point = points.isel({POINT: [place]})
        label = as_text(
            " · ".join(style.series_word(point[name]) for name in names if name != POINT)
        )
        for column, time in enumerate(_TIMES, 1):
            named = {"name": label, "showlegend": column == 1 and bool(label)}
            figure.add_trace(_tail_trace(point, time, number).update(named), 1, column)
    for column, time in enumerate(_TIMES, 1):
        _finish_tail_panel(figure, column, time, limits)
    if not len(ran):
        figure.add_annotation(style.NOTICE, text="No configuration runs: see status.")
    absent = points.sizes[POINT] - len(ran)
    notes = [listed(map(str, limits)), f"{absent} cannot run" * (absent > 0)]
    figure = _finished(figure, replay, "How long requests take", notes)
    return figure.update_layout(height=520, legend={"orientation": "h", "y": -0.12})


def tail_figures(point: xr.Dataset, limits: Sequence[Constraint]) -> dict[str, go.Figure]:
    """For one point, a figure of each time against its percentile, with the limits on it."""
    figures = {}
    for time in _TIMES:
        figure = make_subplots().add_trace(_tail_trace(point, time, 0), 1, 1)
        _finish_tail_panel(figure, 1, time, limits)
        figures[time] = _styled(figure).update_layout(showlegend=False)
    return figures


def _tail_trace(point: xr.Dataset, time: str, number: int) -> go.Scatter:
    (levels, seconds), look = _percentiles(point, time), style.look(number)
    return go.Scatter(
        x=_nines(levels),
        y=seconds,
        customdata=levels,
        legendgroup=str(number),
        mode="lines+markers" if len(levels) == len(PERCENTILES) else "lines",
        line={"color": look.colour, "width": 2.25},
        marker_symbol=look.symbol,
        hovertemplate="p%{customdata:.3~g}: %{y:.3~r} s",
    )


def _finish_tail_panel(
    figure: go.Figure, column: int, time: str, limits: Sequence[Constraint]
) -> None:
    _mark_limits(figure, column, [one for one in limits if one.name.startswith(time)])
    drawn = np.concatenate([[], *(trace.y for trace in figure.select_traces(col=column, row=1))])
    scale = style.axis_scale(time, drawn[np.isfinite(drawn)])
    figure.update_yaxes(scale, title_text=_TIMES[time], tickformat="~r", row=1, col=column)
    ticks = (50, 90, 99, 99.9)
    figure.update_xaxes(tickvals=_nines(ticks), ticktext=[f"p{tick}" for tick in ticks])


def _percentiles(point: xr.Dataset, time: str) -> tuple[np.ndarray, np.ndarray]:
    if f"request_{time}" in point:
        return _FINE_LEVELS, np.nanpercentile(point[f"request_{time}"].values, _FINE_LEVELS)
    return np.array(PERCENTILES), np.array([point[f"{time}_p{at}"].item() for at in PERCENTILES])


def _mark_limits(figure: go.Figure, column: int, limits: Sequence[Constraint]) -> None:
    """A limit on a percentile is a point to pass below. One on a mean is drawn across."""
    for limit in (one for one in limits if one.name in STATISTICS):
        level = STATISTICS[limit.name][1]
        levels = [level] if level else [PERCENTILES[0], PERCENTILES[-1]]
        trace = go.Scatter(
            x=_nines(levels),
            y=[limit.limit("s")] * len(levels),
            mode="markers" if level else "lines",
            marker={"symbol": "triangle-down", "size": 13, "color": style.INK},
            line={"dash": "dot", "color": style.INK},
            hovertext=as_text(limit),
            hoverinfo="text",
            showlegend=False,
        )
        figure.add_trace(trace, 1, column)


def sizing_figure(sizing: xr.Dataset, limits: Sequence[Constraint]) -> go.Figure:
    """Above, the load and the chosen deployment's replicas by hour. Below, each point's bills."""
    sizing = traffic.as_points(sizing)
    notes, title = [listed(map(str, limits))], "What serves this traffic, and at what price"
    if not sizing.sizes[POINT]:
        reason = _wrapped(sizing.attrs.get("no_answer", "No point to draw."), 80)
        empty = go.Figure().add_annotation(style.NOTICE, text=reason)
        figure = _finished(empty, sizing, title, notes)
        return figure.update_xaxes(visible=False).update_yaxes(visible=False)
    shown = sizing.isel({POINT: slice(MOST_BILLS)})
    heights = [70 + 46 * shown.sizes[POINT]]
    if sizing.sizes[traffic.HOUR] > 1:
        heights.insert(0, 230)
    rows, gap = len(heights), 120
    specs = [[{"secondary_y": row < rows - 1}] for row in range(rows)]
    spacing = gap / (sum(heights) + gap)
    figure = make_subplots(rows, 1, row_heights=heights, specs=specs, vertical_spacing=spacing)
    if rows > 1:
        _draw_day(figure, sizing.isel({POINT: [traffic.recommended(sizing)]}))
    _draw_bills(figure, shown, rows)
    notes.append(f"the cheapest {MOST_BILLS}" * (sizing.sizes[POINT] > MOST_BILLS))
    figure = _finished(figure, sizing, title, notes)
    return figure.update_layout(height=sum(heights) + gap * rows + 60, bargap=0.25)


def day_figure(point: xr.Dataset) -> go.Figure:
    """The load, and one point's replicas, by hour."""
    figure = make_subplots(specs=[[{"secondary_y": True}]])
    _draw_day(figure, point)
    return _styled(figure)


def bills_figure(points: xr.Dataset) -> go.Figure:
    figure = make_subplots()
    _draw_bills(figure, points, 1)
    return _styled(figure).update_layout(bargap=0.25)


def fleet_labels(points: xr.Dataset) -> list[str]:
    def texts(name: str) -> list[str]:
        return style.value_texts(points[name].broadcast_like(points["headroom"]), setting=True)

    fleets = zip(texts("replicas"), texts("hardware"), texts("shard"), strict=True)
    labels = [f"{count} × {chip} {shard}" for count, chip, shard in fleets]
    for name in (one for one in ("model", "precision") if one in _varying(points)):
        labels = [f"{label} · {own}" for label, own in zip(labels, texts(name), strict=True)]
    marks = ("" if one else " (cannot be launched)" for one in points["launchable"].values)
    return [label + mark for label, mark in zip(labels, marks, strict=True)]


def _draw_day(figure: go.Figure, point: xr.Dataset) -> None:
    hours, replicas = point[traffic.HOUR].values, point["hourly_replicas"].values[0]
    rates = point["hourly_rate"].values.ravel()
    load = go.Bar(x=hours + 0.5, y=rates, name="Load", marker_color="rgba(130, 150, 180, 0.45)")
    figure.add_trace(load.update(hovertemplate="%{y:.3~r} requests a second<extra></extra>"), 1, 1)
    steps = go.Scatter(
        x=np.append(hours, hours[-1] + 1),
        y=np.append(replicas, replicas[-1]),
        name=f"Replicas, of {as_text(fleet_labels(point)[0])}",
        mode="lines",
        line={"shape": "hv", "color": style.DARKEST, "width": 2.25},
        hovertemplate="%{y} replicas<extra></extra>",
    )
    figure.add_trace(steps, 1, 1, secondary_y=True)
    figure.update_xaxes(title_text="Hours since the first request", showgrid=False, row=1, col=1)
    figure.update_yaxes(title_text="Requests a second", row=1, col=1, secondary_y=False)
    counts = {"title_text": "Replicas", "range": [0, replicas.max() * 1.05], "showgrid": False}
    ticks = {"dtick": int(replicas.max() // 6 + 1), "tickmode": "linear"}
    figure.update_yaxes(**counts, **ticks, row=1, col=1, secondary_y=True)


def _draw_bills(figure: go.Figure, points: xr.Dataset, row: int) -> None:
    places = np.arange(points.sizes[POINT])
    hover = style.hover_texts(
        points, ("monthly_fixed",), (*BILLS, "headroom", "ttft_p99", "tpot_p95")
    )
    for colour, (name, meaning) in zip(style.COLOURS, BILLS.items(), strict=False):
        bars = go.Bar(y=places, x=points[name].values, name=meaning, orientation="h")
        figure.add_trace(
            bars.update(marker_color=colour, hovertext=hover, hoverinfo="text"), row, 1
        )
    if np.isfinite(hosted := points["monthly_api"].values).any():
        line = go.Scatter(
            x=np.repeat(hosted, 2),
            y=np.add.outer(places, [-0.5, 0.5]).ravel(),
            name="Hosted API",
            mode="lines",
            line={"dash": "dot", "color": style.INK},
            hovertemplate="%{x:,.3r} dollars a month<extra>Hosted API</extra>",
        )
        figure.add_trace(line, row, 1)
    labels = list(map(as_text, fleet_labels(points)))
    ticks = {"tickvals": places, "ticktext": labels, "showgrid": False}
    figure.update_yaxes(**ticks, range=[len(places) - 0.5, -0.5], row=row, col=1)
    figure.update_xaxes(title_text="Dollars a month", tickformat="~s", row=row, col=1)
    # One very dear deployment would leave no room to compare the likely ones.
    longest = _LONGEST_BILL * float(points["monthly_fixed"].min())
    if points["monthly_fixed"].max() > longest:
        title = f"Dollars a month, cut at {_LONGEST_BILL}× the cheapest"
        figure.update_xaxes(title_text=title, range=[0, longest], row=row, col=1)
