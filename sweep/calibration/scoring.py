"""Errors against measurements, summed up. A refusal is an infinite error, and so a miss."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from sweep.calibration.measurements import METRICS

CURRENT_SOURCES = ("inferencex", "aiconfigurator")


def statistics(errors: np.ndarray) -> dict[str, float]:
    """Of relative errors, where NaN is a row that was not measured."""
    errors = errors[~np.isnan(errors)]
    answered = errors[np.isfinite(errors)]
    # Interpolating toward a refusal would give NaN.
    median, p90 = np.median(np.abs(errors)), np.quantile(np.abs(errors), 0.9, method="higher")
    return {
        "rows": len(errors),
        "coverage": len(answered) / len(errors),
        "bias": float(np.median(answered)) if len(answered) else np.nan,
        "median": float(median),
        "p90": float(p90),
    }


def _column(validation: xr.Dataset, name: str) -> np.ndarray:
    return np.broadcast_to(validation[name].values, validation["status"].shape)


def summary(validation: xr.Dataset, by: str | None = None) -> pd.DataFrame:
    """A row for each metric, and for each value of the coordinate `by`."""
    groups = _column(validation, by) if by else np.full(validation["status"].shape, "")
    return pd.DataFrame(
        ({by: group} if by else {}) | {"metric": metric} | statistics(errors)
        for metric in METRICS
        if f"{metric}_error" in validation
        for group in sorted(set(groups))
        if not np.isnan(errors := validation[f"{metric}_error"].values[groups == group]).all()
    )


def _figures(validation: xr.Dataset) -> Iterator[tuple[str, str, np.ndarray]]:
    source, batching, decoding = (
        _column(validation, name) for name in ("source", "batching", "decoding")
    )
    current = np.isin(source, CURRENT_SOURCES) & (batching == "continuous")
    plain = current & (decoding == "plain")
    for title, metric, rows in (
        ("TPOT, current engines", "tpot", plain),
        ("TTFT, InferenceX", "ttft", plain & (source == "inferencex")),
        ("TPOT with MTP", "tpot", current & (decoding == "mtp")),
        ("TPOT, disaggregated", "tpot", batching == "disaggregated"),
    ):
        yield f"{title}, fitted", f"{metric}_error", rows
        for left_out in ("model", "chip"):
            yield f"{title}, {left_out} left out", f"{metric}_error_{left_out}_left_out", rows
    yield "TPOT, llama.cpp, fitted", "tpot_error", source == "llama.cpp"
    yield "TTFT, llama.cpp, fitted", "ttft_error", source == "llama.cpp"
    yield "Chip power, fitted", "chip_power_error", source == source


def headlines(validation: xr.Dataset) -> pd.DataFrame:
    """The figures that the shipped table is judged by; empty for a table without its sources."""
    if not np.isin(_column(validation, "source"), CURRENT_SOURCES).any():
        return pd.DataFrame(columns=["figure", "rows", "coverage", "bias", "median", "p90"])
    return pd.DataFrame(
        {"figure": title} | statistics(errors)
        for title, name, rows in _figures(validation)
        if name in validation and not np.isnan(errors := validation[name].values[rows]).all()
    )
