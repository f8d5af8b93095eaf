"""The prices, scores and estimates that a result rests on, as tables for the page."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from sweep.catalog.architecture import Architecture
from sweep.catalog.scores import published_score
from sweep.dataset.prices import Price, mixed_kinds, prices_used
from sweep.errors import listed
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.grid.values import label
from sweep.views.figures.style import label_text, setting_label

MOST_ROWS = 500
MOST_LISTED_VALUES = 6

_PRICE_BASES = {
    "given": "hardware_price in the grid",
    "owned": "the chip's cost of ownership",
    "estimated": "fitted to the data sheet of each design",
}


class Note(NamedTuple):
    title: str
    text: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str | int | list[str]]] = ()

    def document(self) -> dict[str, Any]:
        cut = f" The first {MOST_ROWS} of {len(self.rows):,} rows are shown."
        text = self.text + (cut if len(self.rows) > MOST_ROWS else "")
        return self._replace(text=text, rows=self.rows[:MOST_ROWS])._asdict()


def basis_notes(ds: xr.Dataset, grid: Grid | None, points: xr.Dataset) -> Iterator[Note]:
    if grid is None or "hardware" not in grid.axes:
        yield Note("Prices", "This dataset records no grid, so its prices and sources are unknown.")
        return
    yield _prices(ds)
    if "quality" in ds and (scores := _scores(ds, grid)).rows:
        yield scores
    yield _estimates(grid, points)


def _in_use(ds: xr.Dataset, grid: Grid, name: str) -> list[Any]:
    """A setting's values in the grid, less those that a selection left out."""
    values = grid.axes[name].values if name in grid.axes else ()
    kept = set(ds[name].values.ravel()) if name in ds.coords else set()
    return [value for value in values if not kept or label(value) in kept]


def _overrides(ds: xr.Dataset, record: str) -> dict[str, str]:
    """The settings that replace a field of `record`, with their values in words."""
    words = {}
    for name, setting in SETTINGS.items():
        if setting.record == record and name in ds.coords:
            labels = [setting_label(name, value) for value in pd.unique(ds[name].values.ravel())]
            few = len(labels) <= MOST_LISTED_VALUES
            words[name] = ", ".join(labels) if few else f"{len(labels):,} values"
    return words


def _prices(ds: xr.Dataset) -> Note:
    prices = prices_used(ds)
    text = "Cost is these prices over the tokens made."
    overrides = _overrides(ds, "hardware")
    overrides.pop("hardware_price", None)
    if overrides:
        changes = listed([f"{name} ({values})" for name, values in overrides.items()])
        text += f" The grid changes the chips' own figures with {changes}."
    if mixed_kinds(prices):
        text += " Rented and owned prices are mixed here, which flatters the owned chips."
    headings = ("Chip", "A chip-hour", "Kind", "Basis", "Date", "Estimated figures", "Sources")
    return Note("Prices and chips", text, headings, list(map(_price_row, prices)))


def _price_row(price: Price) -> Sequence[str | list[str]]:
    chip, dollars = price.chip, price.dollars
    shown = f"${dollars:,.2f}" if dollars >= 0.1 else f"${dollars:.2g}"
    basis = _PRICE_BASES.get(price.kind, "")
    listed_price = price.field == "price"
    if listed_price:
        scaled = "" if price.setting in ("none", "1x") else f"{price.setting} of: "
        basis = scaled + chip.price_basis
    estimated = [name for name in chip.estimated if name == price.field or "price" not in name]
    date = chip.price_date.replace("-", "\N{NON-BREAKING HYPHEN}") if listed_price else ""
    return (
        label_text(chip.id),
        "varies" if np.isnan(dollars) else shown,
        price.kind,
        basis,
        date or "undated",
        ", ".join(estimated) or "none",
        list(chip.sources),
    )


def _scores(ds: xr.Dataset, grid: Grid) -> Note:
    settings = (_in_use(ds, grid, name) for name in ("model", "benchmark", "reasoning"))
    rows = [
        (label_text(model.label), benchmark, *_score(grid, model, benchmark, reasoning))
        for model, benchmark, reasoning in product(*settings)
    ]
    text = "Quality starts from these scores. What quantisation and strategy change is modelled."
    if given := _overrides(ds, "model").get("model_quality"):
        text += f" The grid changes them with model_quality ({given})."
    headings = ("Model", "Benchmark", "Score", "Thinking", "Measured by", "Source")
    return Note("Scores", text, headings, list(dict.fromkeys(rows)))


def _score(grid: Grid, model: Architecture, benchmark: str, reasoning: str) -> tuple[str, ...]:
    own = grid.records.model_fields.get(model.label, {}).get("quality")
    if own is not None:
        return f"{own:.1%}", "", "", "given in the grid"
    score = published_score(model.id, benchmark, reasoning)
    if score is None:
        return "unknown", "", "", "none in the catalogue"
    return f"{score.value:.1%}", score.reasoning, score.measured_by, score.source


def _estimates(grid: Grid, points: xr.Dataset) -> Note:
    text = (
        "Every figure here is a prediction, not a measurement. "
        f"The calibration is: {grid.calibration.name}."
    )
    if "uncertainty" not in points or not points["uncertainty"].notnull().any():
        return Note("How far to trust it", text)
    text += (
        " Uncertainty is the relative error in the time of a token that four of five comparable"
        " measurements stay within; where there are none, it is a judgement. It leaves out any"
        " error in prices. Fronts that lie closer than this may come out in the other order."
    )
    errors, chips = xr.broadcast(points["uncertainty"], points.get("hardware", xr.DataArray("all")))
    rows = [
        (label_text(chip), *(f"{share:.0%}" for share in np.nanquantile(group, [0, 0.5, 1])))
        for chip, group in pd.Series(errors.values).groupby(chips.values, sort=False)
    ]
    headings = ("Chip", "Least uncertainty on this page", "Median", "Most")
    return Note("How far to trust it", text, headings, rows)
