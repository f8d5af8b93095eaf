"""`calibrate`: the shipped constants and their errors, updated by a user's own measurements."""

import json
from os import PathLike
from typing import Any

from sweep.calibration.measurement_sources import MeasurementSource
from sweep.calibration.measurements import read_measurements
from sweep.calibration.update import updated_calibration
from sweep.calibration.usable_rows import usable_rows
from sweep.calibration.validation import warn_of_strangers
from sweep.catalog.calibrations import Calibration
from sweep.io import files
from sweep.io.outputs import output_path

MAX_ROWS = 20_000


def calibrate(
    measurements: MeasurementSource, *, out: str | PathLike[str] | None = None, **settings: Any
) -> Calibration:
    """Fit each engine and chip in your measurements, with the shipped constants as the prior.

    Args:
        measurements: A measurement table, a benchmark client's result file, or a list of files.
            Runs may be at a fixed concurrency or at a request rate. The latter may give
            `ttft_p95`, `ttft_p99` and `tpot_p95` beside the means.
        out: A JSON file to write the calibration to.
        **settings: What the files do not say. These also replace what they do say. An earlier
            `calibration` is added to.

    Returns:
        The calibration. Pass it, or its file, as the setting `calibration`: results for those
        engines and chips then use your constants, and have a narrower `uncertainty`. Its
        `error_before` and `error_after` are median errors on rows held out of the fit. With a
        single row there is no `error_after`.

    Raises:
        SweepError: A file cannot be read as measurements, there are over 20,000 rows, or no row
            can be used. A row that cannot run, or is wildly off, is left out with a warning.

    Examples:
        >>> server = {"model": "Llama-3.1-8B", "hardware": "h100-sxm"}
        >>> runs = {"batch": [1, 8, 32], "input_tokens": 1024, "output_tokens": 256}
        >>> runs["tpot"] = [0.0085, 0.0102, 0.0158]
        >>> mine = sweep.calibrate(runs, **server)
        >>> mine.error_after < mine.error_before
        True
        >>> result = sweep.run(**server, batch=1, calibration=mine)
        >>> bool(abs(result.tpot / 0.0085 - 1) < 0.05)
        True
    """
    path = None if out is None else output_path(out, ["JSON"])
    table = read_measurements(measurements, settings, most_rows=MAX_ROWS)
    warn_of_strangers(table)
    calibration = updated_calibration(usable_rows(table))
    if path is not None:
        calibration = calibration.model_copy(update={"source": path.name})
        files.write_text(path, json.dumps(calibration.document(), indent=1) + "\n")
    return calibration
