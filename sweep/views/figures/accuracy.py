"""Predicted against measured, a panel for each thing that was measured."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import xarray as xr
from plotly.subplots import make_subplots

from sweep.dataset.results import RESULTS
from sweep.views.figures import style
from sweep.views.figures.style import as_text

MEASURED = "measured_"
PANELS_ACROSS = 3


def measured_results(ds: xr.Dataset) -> list[str]:
    """The results with both a prediction and a measurement at some point."""
    paired = [name for name in RESULTS if name in ds and MEASURED + name in ds]
    return sorted((name for name in paired if _pairs(ds, name).any()), key=lambda n: n != "tpot")


def _pairs(ds: xr.Dataset, name: str) -> np.ndarray:
    return ((ds[name] > 0) & (ds[MEASURED + name] > 0)).values


def accuracy_figure(ds: xr.Dataset, per: tuple[str, ...]) -> go.Figure:
    names = measured_results(ds)
    across = min(len(names), PANELS_ACROSS)
    down = -(-len(names) // across)
    figure = make_subplots(
        down,
        across,
        subplot_titles=[_panel_title(ds, name) for name in names],
        horizontal_spacing=0.12,
        vertical_spacing=0.16,
    )
    columns = [
        style.value_texts(ds[name].broadcast_like(ds[names[0]]), setting=True) for name in per
    ]
    groups = pd.Categorical([" · ".join(words) for words in zip(*columns, strict=True)])
    for panel, name in enumerate(names):
        place = {"row": panel // across + 1, "col": panel % across + 1}
        _draw_panel(figure, place, ds, name, groups)
    named: set[str] = set()
    for trace in figure.select_traces({"mode": "markers"}):
        trace.showlegend = bool(per) and trace.name not in named
        named.add(trace.name)
    title = style.title_layout("Predicted against measured", _subtitle(ds))
    figure.update_layout(style.LAYOUT).update_layout(title, height=170 + 380 * down)
    figure.update_layout(margin_t=90 + 30 * down, legend_itemsizing="constant")
    return figure.update_annotations(font_size=13, yshift=4)


def _subtitle(ds: xr.Dataset) -> str:
    refused = int((ds["status"] != 0).sum()) if "status" in ds else 0
    left_out = f" · rows left out because the model says that they cannot run: {refused:,}"
    return f"the dotted line is exact agreement{left_out if refused else ''}"


def _panel_title(ds: xr.Dataset, name: str) -> str:
    errors = abs(ds[name] / ds[MEASURED + name] - 1).values[_pairs(ds, name)]
    return as_text(f"{name}: median error {np.median(errors):.0%}, n = {errors.size:,}")


def _draw_panel(
    figure: go.Figure, place: dict[str, int], ds: xr.Dataset, name: str, groups: pd.Categorical
) -> None:
    pairs = _pairs(ds, name)
    both = np.concatenate([ds[name].values[pairs], ds[MEASURED + name].values[pairs]])
    ends = [both.min() / 1.3, both.max() * 1.3]
    line = {"color": style.SOFT_INK, "width": 1, "dash": "dot"}
    agreement = go.Scatter(x=ends, y=ends, mode="lines", line=line, hoverinfo="skip")
    figure.add_trace(agreement.update(showlegend=False), **place)
    for position, label in enumerate(groups.categories if len(groups) else [""]):
        members = pairs & (groups.codes == position) if len(groups) else pairs
        if members.any():
            figure.add_trace(_markers(ds.isel(point=members), name, label, position), **place)
    unit = style.unit_of(ds[name])
    scale = {"type": "log", "dtick": 1 if ends[1] > 30 * ends[0] else "D2"}
    for update, kind in ((figure.update_xaxes, "Measured"), (figure.update_yaxes, "Predicted")):
        update(style.axis_layout(ds[name]) | scale, range=np.log10(ends), **place)
        update(title_text=as_text(f"{kind} ({unit})" if unit else kind), **place)


def _markers(points: xr.Dataset, name: str, label: str, position: int) -> go.Scatter:
    colour, _, symbol = style.look(position)
    return go.Scatter(
        x=points[MEASURED + name].values,
        y=points[name].values,
        name=as_text(label),
        legendgroup=str(position),
        legendrank=position,
        mode="markers",
        marker={"color": colour, "symbol": symbol, "size": 5, "opacity": 0.6},
        hovertext=style.hover_texts(points, (name, MEASURED + name), ("uncertainty",)),
        hoverinfo="text",
    )
