"""Errors against measurements, summed up. A refusal is an infinite error, and so a miss."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from sweep.calibration.cross_validation import WIDE_SOURCES
from sweep.calibration.published import KINDS

FULL_VOTE_ROWS = 100
"""In a figure over several sources, a larger source counts as this many rows."""

STATISTICS = ["rows", "coverage", "bias", "median", "p90"]


def votes(source: np.ndarray) -> np.ndarray:
    """The weight of each row, so that a large source cannot outvote the small ones."""
    _, index, counts = np.unique(source, return_inverse=True, return_counts=True)
    return np.minimum(FULL_VOTE_ROWS / counts[index], 1.0)


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """One of the values, since interpolating toward a refusal would give NaN."""
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Midway between the two middle values, where there are two."""
    return (_quantile(values, weights, 0.5) - _quantile(-values, weights, 0.5)) / 2


def statistics(errors: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
    """Of relative errors, where NaN is a row that was not measured."""
    measured = ~np.isnan(errors)
    weights = np.ones(measured.sum()) if weights is None else weights[measured]
    errors = errors[measured]
    answered = np.isfinite(errors)

    return {
        "rows": len(errors),
        "coverage": float(answered.mean()),
        "bias": _median(errors[answered], weights[answered]) if answered.any() else np.nan,
        "median": _median(np.abs(errors), weights),
        "p90": _quantile(np.abs(errors), weights, 0.9),
    }


def _column(validation: xr.Dataset, name: str) -> np.ndarray:
    return np.broadcast_to(validation[name].values, validation["status"].shape)


def summary(validation: xr.Dataset, by: str | None = None, suffix: str = "") -> pd.DataFrame:
    """A row for each metric, and for each value of the coordinate `by`.

    `suffix` chooses among the errors, as "_source_left_out" does.
    """
    groups = _column(validation, by) if by else np.full(validation["status"].shape, "")
    ending = f"_error{suffix}"
    return pd.DataFrame(
        ({by: group} if by else {}) | {"metric": name.removesuffix(ending)} | statistics(errors)
        for name in map(str, validation.data_vars)
        if name.endswith(ending)
        for group in sorted(set(groups))
        if not np.isnan(errors := validation[name].values[groups == group]).all()
    )


def _figures(validation: xr.Dataset) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    """Each figure's title, its variable, its rows, and whether sources have `votes` in it."""
    source, use, kind, collection, batching, decoding = (
        _column(validation, name)
        for name in ("source", "use", "kind", "collection", "batching", "decoding")
    )
    servers = (use == "scored") & (collection == "servers")
    plain = servers & (batching == "continuous") & (decoding == "plain")
    wide = plain & np.isin(source, WIDE_SOURCES)
    sets = {
        "servers": plain,
        **{f"servers, {name}": plain & (kind == name) for name in KINDS},
        "speculation": servers & (batching == "continuous") & (decoding != "plain"),
        "disaggregated": servers & (batching == "disaggregated"),
        "desktop engines": (use == "scored") & (collection == "desktops"),
    }
    for suffix, fit in (("_source_left_out", "source left out"), ("", "fitted")):
        for metric in ("tpot", "ttft"):
            variable = f"{metric}_error{suffix}"
            for name, rows in sets.items():
                yield f"{metric.upper()}, {name}, {fit}", variable, rows, True
            yield f"{metric.upper()}, servers, every row alike, {fit}", variable, plain, False
    for metric in ("ttft_p95", "ttft_p99"):
        variable = f"{metric}_error_source_left_out"
        yield f"{metric.upper()}, servers, source left out", variable, plain, True
    for what in ("model", "chip"):
        suffix, fit = f"_error_{what}_left_out", f"{what} left out"
        yield f"TPOT, InferenceX and aiconfigurator, {fit}", f"tpot{suffix}", wide, False
        for metric in ("tpot", "ttft"):
            rows = plain & (source == "inferencex")
            yield f"{metric.upper()}, InferenceX, {fit}", metric + suffix, rows, False
    yield "Chip power, fitted", "chip_power_error", collection == "servers", False


def headlines(validation: xr.Dataset) -> pd.DataFrame:
    """The figures that the shipped table is judged by; empty for any other table.

    `inside` is the share of the answered rows whose error is within their `uncertainty`.
    """
    figures = []
    for title, name, rows, voting in _figures(validation) if "use" in validation else ():
        if name not in validation or np.isnan(validation[name].values[rows]).all():
            continue
        rows = rows & ~np.isnan(validation[name].values)
        errors = validation[name].values[rows]
        weights = votes(_column(validation, "source")[rows]) if voting else np.ones(len(errors))
        figure = {"figure": title} | statistics(errors, weights)
        if name == "tpot_error_source_left_out":
            inside = np.abs(errors) <= validation["uncertainty_source_left_out"].values[rows]
            figure["inside"] = np.average(inside, weights=weights * np.isfinite(errors))
        figures.append(figure)
    return pd.DataFrame(figures, columns=["figure", *STATISTICS, "inside"])
