"""`plot`: fronts, or predictions against measurements, as a plotly figure."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import xarray as xr

from sweep.dataset.formula_variables import with_formulas
from sweep.dataset.labels import POINT
from sweep.dataset.stores import open_result
from sweep.dataset.traffic import is_sizing
from sweep.errors import listed
from sweep.grid.formulas import parse_derived
from sweep.grid.goals import Goal, GoalArgument, Goals, parse_goals
from sweep.grid.recorded import recorded
from sweep.grid.settings import folded_key
from sweep.pareto.stored import Stored
from sweep.views.figures import style
from sweep.views.figures.accuracy import accuracy_figure, measured_results
from sweep.views.figures.style import Look, as_text
from sweep.views.figures.traffic import has_own_figure, replay_figure, sizing_figure
from sweep.views.figures.view import (
    View,
    chosen_view,
    default_view,
    fixed_settings,
    front,
    recorded_grid,
    varied_settings,
    with_axis,
)

MOST_POINTS = 20_000
FEW_POINTS = 20  # a longer front gets smaller markers


def plot(
    ds: xr.Dataset | str | PathLike[str],
    *,
    x: str | None = None,
    y: str | None = None,
    per: GoalArgument = None,
    subject_to: GoalArgument = None,
    derived: Mapping[str, Goal] | None = None,
) -> go.Figure:
    """Draw the fronts of a result, with each point's settings on hover.

    A list of points also shows, faintly, those off the fronts. A validation is drawn as predicted
    against measured. Unless axes or `per` are given, a sizing is drawn as its day and its bills,
    and a replay of up to 24 configurations as the percentiles of its times.

    Args:
        ds: A result, a front, a replay, a sizing or a validation, as a dataset or a file.
        x: The result, setting or expression to draw across. By default, speed.
        y: The one to draw upwards. By default, cost.
        per: The settings that get a front each: by default the chips and models, and `[]` for a
            single front.
        subject_to: Limits to use in place of those in the grid's goals.
        derived: Further variables by name, each an expression or a function.

    Returns:
        A plotly figure.

    Raises:
        SweepError: An axis or a limit is not valid, or names something that `ds` lacks.

    Examples:
        >>> ds = sweep.run(model="Qwen3-8B", hardware=["h100-sxm", "b200"], batch=[1, 8, 64])
        >>> figure = sweep.plot(ds, x="speed", y="throughput / power")
        >>> [trace.name for trace in figure.data]
        ['h100-sxm', 'b200']
    """
    ds = open_result(ds)
    if x is None and y is None and per is None and has_own_figure(ds):
        limits = parse_goals(recorded(ds).get("goals", {})).overridden(subject_to=subject_to)
        return (sizing_figure if is_sizing(ds) else replay_figure)(ds, limits.subject_to)
    asked = Goals().overridden(subject_to=subject_to, per=per)
    ds = with_formulas(Stored(ds).dataset, asked, parse_derived(derived))
    ds, x = with_axis(ds, x)
    ds, y = with_axis(ds, y)
    view = default_view(ds, recorded_grid(ds))
    if x is None and y is None and measured_results(ds):
        groups = [name for name in ("hardware",) if name in ds.coords] if per is None else per
        return accuracy_figure(ds, chosen_view(ds, view, (x, y), groups).per)
    view = chosen_view(ds, view, (x, y), per)
    view = replace(view, goals=view.goals.overridden(subject_to=subject_to))
    wanted = {"status", *style.ON_HOVER, *view.front_goals.names}
    unread = [name for name in ds.data_vars if folded_key(name) not in map(folded_key, wanted)]
    return _fronts_figure(ds.drop_vars(unread), view)


def _fronts_figure(ds: xr.Dataset, view: View) -> go.Figure:
    best = front(ds, view.front_goals)
    stride = -(-best.sizes[POINT] // MOST_POINTS)
    traces = [*_faint_traces(ds, best, view), *_front_traces(ds, best, view, stride)]
    figure = go.Figure(traces, style.LAYOUT)
    x, y = view.axes
    for name, letter in ((x, "x"), (y, "y")):
        drawn = np.concatenate([[], *(trace[letter] for trace in traces)])
        axis = style.axis_scale(name, drawn) | {"visible": bool(traces)}
        figure.update_layout({f"{letter}axis": style.axis_layout(ds[name]) | axis})
    if not best.sizes[POINT]:
        reason = ds.attrs.get("no_answer") or best.attrs.get("no_answer", "No point to draw.")
        figure.add_annotation(style.NOTICE, text=_wrapped(reason, 80))
    title = as_text(style.label_text(ds.attrs.get("title") or f"{x.capitalize()} and {y}"))
    heading = style.title_layout(title, _subtitle(ds, view, stride))
    return figure.update_layout(heading, height=600, showlegend=bool(view.per))


def _wrapped(text: str, width: int) -> str:
    return "<br>".join(map(as_text, textwrap.wrap(text, width)))


def _subtitle(ds: xr.Dataset, view: View, stride: int) -> str:
    fixed = fixed_settings(ds)
    free = [name for name in varied_settings(ds) if name not in (*view.per, *view.axes)]
    lengths = {"input_tokens": "tokens in", "output_tokens": "tokens out"}
    parts = [
        " on ".join(fixed[name] for name in ("model", "hardware") if name in fixed),
        ", ".join(f"{fixed[name]} {words}" for name, words in lengths.items() if name in fixed),
        listed([str(limit) for limit in view.goals.subject_to]),
        f"best over {listed(free)}" if free else "",
        f"one point in {stride} drawn" if stride > 1 else "",
    ]
    return _wrapped(" · ".join(filter(None, parts)), 130)


def _series(
    ds: xr.Dataset, points: xr.Dataset, view: View
) -> Iterator[tuple[str, Look, xr.Dataset]]:
    """Each group's name, look and points. Looks follow the order of the settings in `ds`."""
    if not points.sizes[POINT]:
        return
    columns = [points[name].broadcast_like(points[view.axes[0]]) for name in view.per]
    orders = [
        pd.unique((ds if name in ds.coords else points)[name].values.ravel()) for name in view.per
    ]
    positions = [pd.Index(o).get_indexer(c.values) for o, c in zip(orders, columns, strict=True)]
    keys = np.column_stack([*positions[::-1], np.zeros(points.sizes[POINT], int)])
    groups, group_of = np.unique(keys, axis=0, return_inverse=True)
    for number in range(len(groups)):
        members = np.flatnonzero(group_of == number)
        name = " · ".join(style.series_word(column[members[:1]]) for column in columns)
        look = style.series_look([own[members[0]] for own in positions], list(map(len, orders)))
        yield name, look, points.isel({POINT: members})


def _trace(name: str, look: Look, points: xr.Dataset, view: View) -> go.Scatter:
    x, y = xr.broadcast(*(points[axis] for axis in view.axes))
    return go.Scatter(
        x=x.values,
        y=y.values,
        name=as_text(name),
        legendgroup=as_text(name) or "all",
        marker={"color": look.colour, "symbol": look.symbol},
        hovertext=style.hover_texts(points, view.axes, style.ON_HOVER),
        hoverinfo="text",
        hoverlabel_bordercolor=look.colour,
    )


def _front_traces(
    ds: xr.Dataset, best: xr.Dataset, view: View, stride: int
) -> Iterator[go.Scatter]:
    for name, look, points in _series(ds, best, view):
        order = np.argsort(points[view.axes[0]].values, kind="stable")
        kept = np.append(order[:-1:stride], order[-1])
        yield _trace(name, look, points.isel({POINT: kept}), view).update(
            mode="lines+markers",
            line={"color": look.colour, "dash": look.dash, "width": 2.25},
            marker_size=7 if len(kept) <= FEW_POINTS else 4.5,
        )


def _faint_traces(ds: xr.Dataset, best: xr.Dataset, view: View) -> Iterator[go.Scatter]:
    """Whoever lists points wants to see them all, such as a front of three objectives."""
    if tuple(ds.dims) != (POINT,) or ds.sizes[POINT] > MOST_POINTS:
        return
    x, y = (ds[name].broadcast_like(ds).values for name in view.axes)
    on_front = np.isin(x + 1j * y, best[view.axes[0]].values + 1j * best[view.axes[1]].values)
    others = ds.isel({POINT: np.isfinite(x) & np.isfinite(y) & ~on_front})
    named = {name for name, _, _ in _series(ds, best, view)}
    for name, look, points in _series(ds, others, view):
        yield _trace(name, look, points, view).update(
            mode="markers", marker={"size": 6, "opacity": 0.3}, showlegend=name not in named
        )
