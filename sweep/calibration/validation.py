"""Predictions beside measurements, as a dataset: for a user's table, and for the shipped ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from sweep.calibration import error_fit
from sweep.calibration.cross_validation import LEFT_OUT, left_out_errors, study_of
from sweep.calibration.measurements import Measurements
from sweep.calibration.published import COLLECTIONS, Collection, Published
from sweep.calibration.regret import batch_sweeps, regrets
from sweep.compute.points import row_results
from sweep.dataset.labels import POINT, point_dataset
from sweep.dataset.results import RESULTS
from sweep.errors import warn

TIMES = ("tpot", "ttft")
CROSS_VALIDATED = (*TIMES, "ttft_p95", "ttft_p99")


def warn_of_strangers(table: Measurements) -> None:
    if table.unknown:
        names = ", ".join(map(repr, list(table.unknown)[:5]))
        more = " and others" if len(table.unknown) > 5 else ""
        warn(f"{sum(table.unknown.values())} rows skipped, as not in the catalogue: {names}{more}.")


def validation(table: Measurements) -> xr.Dataset:
    found = row_results(table.rows)
    metrics = [name for name in table.measured if name in found]
    results = {name: found[name] for name in ("status", "uncertainty", "chips", *metrics)}
    scored = point_dataset(table.rows, results).assign_coords(source=(POINT, table.source))
    for metric in metrics:
        measured = table.measured[metric]
        attributes = {"long_name": f"Measured {metric}", "units": RESULTS[metric].unit}
        scored[f"measured_{metric}"] = (POINT, measured, attributes)
        _add_errors(scored, f"{metric}_error", np.nan_to_num(results[metric]) / measured - 1)
    counts = {"skipped": sum(table.unknown.values()), "flagged": table.flagged}
    return scored.assign_attrs(counts | _regret(scored, table, ""))


def published_validation(published: Published, *, cross_validate: bool) -> xr.Dataset:
    labels = published.labels
    scored = validation(published.measurements).assign_attrs(skipped=published.skipped)
    scored = scored.assign_coords({
        name: (POINT, labels[name].to_numpy(object)) for name in ("use", "kind", "collection")
    })  # fmt: skip
    if not cross_validate:
        return scored
    left_out = pd.concat(
        pd.DataFrame(dict(_left_out(one)), index=labels.index[labels.collection == one.name])
        for one in COLLECTIONS
    ).sort_index()
    allowed = left_out.pop("uncertainty_source_left_out").to_numpy()
    attributes = {"long_name": "uncertainty, had the row's source not been measured", "units": "1"}
    scored["uncertainty_source_left_out"] = (POINT, allowed, attributes)
    for name, errors in left_out.dropna(axis=1, how="all").items():
        _add_errors(scored, str(name), np.expm1(errors.to_numpy()))
    for what in ("model", "source"):
        scored.attrs |= _regret(scored, published.measurements, f"_{what}_left_out")
    return scored


def _left_out(collection: Collection) -> Iterator[tuple[str, np.ndarray]]:
    """One collection's log errors with each kind of group left out, by the name of the variable."""
    for what in LEFT_OUT:
        errors = left_out_errors(collection, what, CROSS_VALIDATED)
        yield from ((f"{name}_error_{what}_left_out", own) for name, own in errors.items())
        if what == "source":
            allowed = error_fit.left_out_uncertainties(
                study_of(collection).published, errors["tpot"]
            )
            yield "uncertainty_source_left_out", allowed


def _add_errors(scored: xr.Dataset, name: str, errors: np.ndarray) -> None:
    refused = (scored["status"].values != 0) & ~np.isnan(errors)
    attributes = {"long_name": "Predicted over measured, less one", "units": "1"}
    scored[name] = (POINT, np.where(refused, np.inf, errors), attributes)


def choice_regrets(scored: xr.Dataset, table: Measurements, suffix: str) -> np.ndarray:
    """The regret of each choice that the rows allow, by the errors whose names end in `suffix`."""
    if f"tpot_error{suffix}" not in scored:
        return np.array([])
    names = [name for name in TIMES if f"{name}_error{suffix}" in scored]
    measured = pd.DataFrame({name: scored[f"measured_{name}"] for name in names}, columns=TIMES)
    errors = pd.DataFrame({name: scored[f"{name}_error{suffix}"] for name in names}, columns=TIMES)
    sweeps = batch_sweeps(table.rows, table.source, scored["chips"].values)
    return regrets(sweeps, measured.astype(float), (measured * (1 + errors)).astype(float))


def _regret(scored: xr.Dataset, table: Measurements, suffix: str) -> dict[str, float]:
    found = choice_regrets(scored, table, suffix)
    if len(found) == 0:
        return {}
    return {
        f"regret{suffix}": float(found.mean()),
        f"regret_p90{suffix}": float(np.quantile(found, 0.9)),
        f"regret_choices{suffix}": len(found),
    }
