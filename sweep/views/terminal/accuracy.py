"""Errors against measurements, and what a calibration did to them."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from sweep.calibration.scoring import FULL_VOTE_ROWS, headlines, summary
from sweep.catalog.calibrations import Calibration
from sweep.dataset.results import RESULTS
from sweep.io.numbers import percent
from sweep.views.terminal.records import as_records
from sweep.views.terminal.scatter import Series, scatter
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import counted, paragraph, paragraphs, plain, screen

_GROUPINGS = ("source", "engine", "hardware", "model")
_LEGEND = (
    "Errors are predicted / measured − 1. Coverage is the share of rows that sweep finds able to "
    "run; the others count as misses. Bias is the median error; median and p90 are of its size."
)
_FIGURES_LEGEND = (
    f"Unless every row counts alike, a source counts as at most {FULL_VOTE_ROWS} rows. Inside is "
    "the share of errors within the uncertainty, which is meant to be 80%."
)
_FITS = {"": "", "_model_left_out": ", model left out", "_source_left_out": ", source left out"}


def validation_text(validation: xr.Dataset, width: int) -> str:
    overall, figures = summary(validation), headlines(validation)
    metric = "tpot" if "tpot_error" in validation else overall["metric"].iloc[0]
    suffix = "_source_left_out" if "tpot_error_source_left_out" in validation else ""
    groups = (_by(validation, name, metric, suffix, width) for name in _GROUPINGS)
    legend = _LEGEND if figures.empty else f"{_LEGEND} {_FIGURES_LEGEND}"
    return screen(
        *groups,
        _plot(validation, metric, width),
        _errors("all rows", overall["metric"], overall, width) if figures.empty else "",
        "" if figures.empty else _errors("figure", figures["figure"], figures, width),
        paragraphs(
            [*_regrets(validation), _counts(validation), legend, *_headline(figures)], width
        ),
    )


def _by(validation: xr.Dataset, name: str, metric: str, suffix: str, width: int) -> str:
    if len(set(np.ravel(validation[name].values))) < 2:
        return ""
    rows = summary(validation, name, suffix)
    rows = rows[rows["metric"] == metric].sort_values("rows", ascending=False, kind="stable")
    return _errors(f"{metric} by {name}{_FITS[suffix]}", rows[name], rows, width)


def _errors(header: str, labels: pd.Series, rows: pd.DataFrame, width: int) -> str:
    def size(error: float) -> str:
        return "miss" if np.isinf(error) else percent(error, decimals=1)

    cells = {
        "rows": [f"{count:,}" for count in rows["rows"]],
        "coverage": [percent(share, decimals=1) for share in rows["coverage"]],
        "bias": [percent(bias, signed=True, decimals=1) for bias in rows["bias"]],
        "median": list(map(size, rows["median"])),
        "p90": list(map(size, rows["p90"])),
    }
    if "inside" in rows and rows["inside"].notna().any():
        cells["inside"] = ["" if np.isnan(share) else percent(share) for share in rows["inside"]]
    figures = (Column(name, column, numeric=True) for name, column in cells.items())
    return table([Column(header, list(map(str, labels)), shortens=True), *figures], width)


def _plot(validation: xr.Dataset, metric: str, width: int) -> str:
    unit = RESULTS[metric].unit
    measured = Series(f"measured ({unit})", validation[f"measured_{metric}"].values)
    predicted = Series(f"predicted {metric}", validation[metric].values)
    sources = np.broadcast_to(validation["source"].values, predicted.values.shape)
    return scatter(measured, predicted, sources.tolist(), width, diagonal=True)


def _headline(figures: pd.DataFrame) -> list[str]:
    medians = figures.set_index("figure")["median"]
    titles = [f"{metric}, servers, source left out" for metric in ("TPOT", "TTFT")]
    if not set(titles) <= set(medians.index):
        return []
    tpot, ttft = (percent(medians[title], decimals=1) for title in titles)
    return [
        f"With its source left out, a server's TPOT is {tpot} off in the median, and TTFT {ttft}."
    ]


def _regrets(validation: xr.Dataset) -> list[str]:
    found = validation.attrs
    return [
        f"Regret{fit}: in {counted(found[f'regret_choices{suffix}'], 'choice')} of the cheapest "
        f"deployment for a speed, sweep's pick really costs "
        f"{percent(found[f'regret{suffix}'], decimals=1)} more than the best on average, and "
        f"{percent(found[f'regret_p90{suffix}'])} more at the 90th percentile."
        for suffix, fit in _FITS.items()
        if f"regret{suffix}" in found
    ]


def _counts(validation: xr.Dataset) -> str:
    skipped, flagged = (int(validation.attrs.get(name, 0)) for name in ("skipped", "flagged"))
    return (
        f"{counted(validation.sizes['point'], 'row')} scored; {skipped:,} skipped for a model or "
        f"chip that is not in the catalogue, and {flagged:,} flagged for queueing or the like."
    )


def _setups(calibration: Calibration) -> pd.DataFrame:
    return pd.DataFrame(
        setup.model_dump(include={"engine", "hardware", "rows"}) for setup in calibration.setups
    )


def calibration_text(calibration: Calibration, path: Path, width: int) -> str:
    setups = _setups(calibration)
    columns = [
        Column(name, list(map(str, setups[name])), numeric=name == "rows") for name in setups
    ]
    before = percent(calibration.error_before or 0, decimals=1)
    verdict = f"Error before: {before}. One row leaves none to hold out; measure more batch sizes."
    if calibration.error_after is not None:
        after = percent(calibration.error_after, decimals=1)
        verdict = f"Median error on held-out rows: {before} before, {after} after."
    if calibration.error_after == calibration.error_before:
        verdict += " No fit predicted them better, so the constants stay as they were."
    usage = plain(f"Wrote {path}. Use it as the setting {shlex.quote(f'calibration={path}')}")
    return screen(table(columns, width), f"{paragraph(verdict, width)}\n{usage}")


def calibration_records(calibration: Calibration, format: str) -> str:
    errors = calibration.model_dump(include={"error_before", "error_after"})
    return as_records(_setups(calibration).assign(**errors), format)
