"""Colours, layout and wording. The report's script takes its own from here."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sweep.dataset.provenance import without_tags
from sweep.dataset.results import RESULTS
from sweep.views.terminal.points import setting_text

DARKEST = "#30343f"
# Okabe and Ito's colours for colour-blind readers, without the yellow, and five more.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *(DARKEST, "#7b52c9", "#8c5a2b", "#8a9a1b", "#c1123b", "#8d97a8"),
)
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star")
INK, SOFT_INK, RULE = "#1c2433", "#5b6577", "#e6eaf0"

LAYOUT: dict[str, Any] = {
    "font": {"family": "Inter, Segoe UI, Helvetica, Arial, sans-serif", "size": 14, "color": INK},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "margin": {"l": 70, "r": 20, "t": 30, "b": 60},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "align": "left", "font": {"color": INK, "size": 12}},
    "legend": {"font": {"size": 13}, "tracegroupgap": 2, "itemwidth": 40},
}
NOTICE = {
    **{"xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5, "showarrow": False},
    "font": {"size": 16, "color": SOFT_INK},
}

SHARES = tuple(name for name, result in RESULTS.items() if result.share)
ON_HOVER = ("speed", "cost", "quality", "uncertainty", "ttft", "chips", "bottleneck")
MOST_LABEL_LETTERS = 200

_TITLES = {
    "speed": "Speed for one user (tokens/s)",
    "cost": "Cost ($ per million output tokens)",
    "ttft": "Time to the first token (s)",
    "tpot": "Time of each later token (s)",
}


class Look(NamedTuple):
    colour: str
    dash: str
    symbol: str


def series_look(positions: Sequence[int], counts: Sequence[int]) -> Look:
    """For a series at these `positions` among the `counts` of values of each grouping.

    The first grouping that varies sets the colour, and the rest together set dash and symbol.
    """
    varied = [pair for pair in zip(positions, counts, strict=True) if pair[1] > 1]
    second = 0
    for position, count in varied[1:]:
        second = second * count + position
    return look(varied[0][0] if varied else 0, second)


def look(first: int, second: int = 0) -> Look:
    lap, colour = divmod(first, len(COLOURS))
    return Look(
        COLOURS[colour], DASHES[second % len(DASHES)], SYMBOLS[(second + lap) % len(SYMBOLS)]
    )


def as_text(text: object) -> str:
    """Plotly reads tags, entities, %{templates} and $TeX$ in any text that is not escaped."""
    return re.sub(r"[&<>%$]", lambda match: f"&#{ord(match[0])};", str(text))


def unit_of(variable: xr.DataArray) -> str:
    unit = str(variable.attrs.get("units", ""))
    return "" if unit == "1" else unit


def axis_layout(variable: xr.DataArray) -> dict[str, Any]:
    name, unit = str(variable.name), unit_of(variable)
    title = _TITLES.get(name, f"{name} ({unit})" if unit else name)
    prefixed = unit.startswith(("bytes", "FLOP")) or name.endswith("parameters")
    return {
        "title": {"text": as_text(title), "standoff": 12},
        "tickformat": ".3~%" if name in SHARES else "~s" if prefixed else ",~r",
        "tickfont": {"size": 13, "color": SOFT_INK},
        "ticklabelstandoff": 5,
        "gridcolor": RULE,
        "linecolor": "#aab3c2",
        "showline": True,
        "zeroline": False,
        "automargin": True,
    }


def axis_scale(name: str, values: np.ndarray) -> dict[str, Any]:
    if name in SHARES or not values.size or np.any(values <= 0):
        return {"type": "linear"}
    # Left alone, plotly labels every digit of a decade, and the labels collide.
    # It gives a lone value two decades.
    decades = np.log10(values.max() / values.min())
    return {"type": "log", "dtick": None if 0 < decades < 0.8 else "D2" if decades < 3.5 else 1}


def title_layout(text: str, subtitle: str) -> dict[str, Any]:
    """Both are markup already."""
    title = {
        "text": text,
        "subtitle": {"text": subtitle, "font": {"color": SOFT_INK, "size": 14}},
        "font": {"size": 22, "weight": 600},
        **{"x": 0.02, "yref": "container", "y": 0.95},
    }
    return {"title": title, "template": "none", "margin": {"t": 105 + 18 * subtitle.count("<br>")}}


def flag_names(variable: xr.DataArray) -> list[str]:
    """The meanings of a flag's codes; empty for any other variable."""
    return str(variable.attrs.get("flag_meanings", "")).split()


def is_number(variable: xr.DataArray) -> bool:
    return variable.dtype.kind in "fiu" and not flag_names(variable)


def label_text(label: object) -> str:
    """A setting's value, as it would be typed."""
    if isinstance(label, float | np.floating):
        return "none" if math.isnan(label) else f"{label:.7g}"
    text = str(label)
    return text if len(text) <= MOST_LABEL_LETTERS else f"{text[:MOST_LABEL_LETTERS]}..."


def setting_label(name: str, label: object) -> str:
    """A setting's value for a reader: a number is rounded, and sizes and times get a unit."""
    is_amount = isinstance(label, float | int | np.number) and math.isfinite(label)
    return setting_text(name, label) if is_amount else label_text(label)


def value_texts(variable: xr.DataArray, *, setting: bool) -> list[str]:
    """Each value along `point` in words, with its unit. Results keep three digits."""
    if names := flag_names(variable):
        return [names[int(code)] for code in np.nan_to_num(variable.values)]
    unit = unit_of(variable)
    if setting or variable.dtype.kind not in "fiu":
        return [f"{label_text(label)} {unit}".strip() for label in variable.values]
    scale, suffix = (100, "%") if variable.name in SHARES else (1, f" {unit}".rstrip())
    return [
        f"{float(f'{scale * value:.3g}'):,.12g}{suffix}" if math.isfinite(value) else "unknown"
        for value in variable.values.tolist()
    ]


def series_word(first: xr.DataArray) -> str:
    """A group's label, from its first point. A number means little without its name."""
    text = value_texts(first, setting=True)[0]
    return f"{first.name} {text}" if is_number(first) else text


def hover_texts(points: xr.Dataset, axes: Sequence[str], results: Sequence[str]) -> list[str]:
    """For each point: the axes in bold, then `results`, then the settings that have a dimension."""
    settings = [str(name) for name in without_tags(points).coords if points[name].ndim]
    columns = []
    for name in dict.fromkeys([*axes, *(name for name in results if name in points), *settings]):
        variable = points[name].broadcast_like(points[axes[0]])
        line = "<b>{}: {}</b>" if name in axes else "{}: {}"
        texts = value_texts(variable, setting=name in points.coords)
        columns.append([line.format(as_text(name), as_text(text)) for text in texts])
    return ["<br>".join(lines) for lines in zip(*columns, strict=True)]
