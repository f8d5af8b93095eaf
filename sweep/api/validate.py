"""`validate`: predictions beside measurements."""

from typing import Any

import numpy as np
import xarray as xr

from sweep.calibration.measurements import Measurements, MeasurementSource, read_measurements
from sweep.calibration.study import Study
from sweep.compute.points import row_results
from sweep.dataset.labels import POINT, point_dataset
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, warn

CROSS_VALIDATED = ("tpot", "ttft")


def validate(
    measurements: MeasurementSource | None = None,
    *,
    cross_validate: bool | None = None,
    **settings: Any,
) -> xr.Dataset:
    """The error of each row of a measurement table; by default, of the shipped one.

    For each measured result the dataset holds the prediction, `measured_<name>` and
    `<name>_error`, which is `predicted / measured − 1`, and infinite where the model refuses the
    row. Flagged rows, and rows whose model or chip is not in the catalogue, are skipped and counted
    in the attributes `flagged` and `skipped`.

    The shipped table is also cross-validated, by refitting without each model and each chip in
    turn. That takes about a minute, and `cross_validate=False` spares it.
    """
    as_shipped = measurements is None and not settings
    if cross_validate and not as_shipped:
        raise SweepError(
            "cross_validate refits the shipped table as it is. Leave out the table and settings; "
            "`calibrate` gives held-out errors on your own rows."
        )
    table = read_measurements(measurements, settings)
    if measurements is not None:
        warn_of_strangers(table)
    results = row_results(table.rows, ("status", "uncertainty", *table.measured))
    validation = point_dataset(table.rows, results).assign_coords(source=(POINT, table.source))
    refused = results["status"] != 0

    def add_errors(name: str, errors: np.ndarray) -> None:
        attributes = {"long_name": "Predicted over measured, less one", "units": "1"}
        validation[name] = (
            POINT,
            np.where(refused & ~np.isnan(errors), np.inf, errors),
            attributes,
        )

    for metric, measured in table.measured.items():
        attributes = {"long_name": f"Measured {metric}", "units": RESULTS[metric].unit}
        validation[f"measured_{metric}"] = (POINT, measured, attributes)
        add_errors(f"{metric}_error", np.nan_to_num(results[metric]) / measured - 1)
    if as_shipped if cross_validate is None else cross_validate:
        study = Study(table)
        for left_out in ("model", "chip"):
            held_out = dict(zip(study.residuals.metrics, study.held_out(left_out), strict=True))
            for metric in CROSS_VALIDATED:
                add_errors(f"{metric}_error_{left_out}_left_out", held_out[metric])
    return validation.assign_attrs(skipped=sum(table.unknown.values()), flagged=table.flagged)


def warn_of_strangers(table: Measurements) -> None:
    if table.unknown:
        names = ", ".join(map(repr, list(table.unknown)[:5]))
        more = " and others" if len(table.unknown) > 5 else ""
        warn(f"{sum(table.unknown.values())} rows skipped, as not in the catalogue: {names}{more}.")
