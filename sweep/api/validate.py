"""`validate`: predictions beside measurements."""

from typing import Any

import xarray as xr

from sweep.calibration.measurement_sources import MeasurementSource
from sweep.calibration.measurements import read_measurements
from sweep.calibration.published import COLLECTIONS, read_published
from sweep.calibration.validation import published_validation, validation, warn_of_strangers
from sweep.errors import SweepError


def validate(
    measurements: MeasurementSource | None = None,
    *,
    cross_validate: bool | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Compare predictions with measurements: your own, or the published ones that sweep ships.

    Args:
        measurements: A measurement table, a benchmark client's result file, or a list of files.
            By default, the shipped tables.
        cross_validate: Whether to refit the shipped constants without each source, model and chip
            in turn, which takes a few minutes. By default, yes for the shipped tables.
        **settings: What the files do not say. These also replace what they do say.

    Returns:
        A dataset along `point`. For each measured result it holds the prediction,
        `measured_<name>` and `<name>_error`, which is `predicted / measured − 1`, and infinite
        where sweep finds that the row cannot run. Cross-validation adds errors whose names end in
        `_source_left_out`, `_model_left_out` and `_chip_left_out`.

        Where the rows hold batch sweeps of rival deployments, the attribute `regret` says how much
        more sweep's pick really costs than the best one, on average. `regret_p90` is the 90th
        percentile of that, and `regret_choices` the number of choices. `flagged` and `skipped`
        count the rows passed over for a flag, or for a model or chip that is not in the catalogue.

    Raises:
        SweepError: A file cannot be read as measurements, or `cross_validate` is asked of a table
            other than the shipped ones.

    Examples:
        >>> runs = {"batch": [1, 32], "input_tokens": 1024, "output_tokens": 256}
        >>> runs["tpot"] = [0.0068, 0.0112]
        >>> found = sweep.validate(runs, model="Llama-3.1-8B", hardware="h100-sxm")
        >>> bool(abs(found.tpot_error).max() < 0.2)
        True
    """
    as_shipped = measurements is None and not settings
    if cross_validate and not as_shipped:
        raise SweepError(
            "cross_validate refits the shipped table as it is. Leave out the table and settings; "
            "`calibrate` gives held-out errors on your own rows."
        )
    if measurements is None:
        published = read_published(*COLLECTIONS, **settings)
        refit = as_shipped if cross_validate is None else cross_validate
        return published_validation(published, cross_validate=refit)
    table = read_measurements(measurements, settings)
    warn_of_strangers(table)
    return validation(table)
