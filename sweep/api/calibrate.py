"""`calibrate`: the constants of a user's own setups, fitted from the shipped ones as a prior."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sweep.api.validate import warn_of_strangers
from sweep.calibration.fitting import Hierarchy, fit
from sweep.calibration.measurements import Measurements, MeasurementSource, read_measurements
from sweep.calibration.residuals import Residuals
from sweep.calibration.scoring import statistics
from sweep.catalog import priors
from sweep.catalog.calibrations import Calibration, Setup
from sweep.catalog.engines import ENGINES, stack
from sweep.compute.points import row_results
from sweep.errors import SweepError, warn
from sweep.io import files
from sweep.physics.records.flags import STATUSES
from sweep.version import __version__

MAX_ROWS = 20_000
FOLDS = 8
ROW_WEIGHTS = {"ttft": 10.0, "chip_power": 10.0}
USUAL_ROW_WEIGHT = 30.0
"""One over the error expected of a row once its setup is known."""

PACE_SPREAD = 0.2
"""A setup may be this much slower or faster throughout, as versions of an engine are."""

# Beyond these factors a row is a slip, not a slow engine. Queues make TTFT the most erratic.
WILD_FACTOR = {"ttft": 50.0}
USUAL_WILD_FACTOR = 8.0


def calibrate(
    measurements: MeasurementSource, *, out: str | PathLike[str] | None = None, **settings: Any
) -> Calibration:
    """Fit each engine and chip in `measurements`, and write the result to `out` as JSON.

    `measurements` is a measurement table, a result file of `vllm bench serve`, SGLang's
    `bench_serving` or AIPerf, or a list of files. `settings` say what they do not. Pass the file,
    or the returned object, as `calibration=`. Its `error_before` and `error_after` are median
    errors on rows held out of the fit; with a single row there is no `error_after`.
    """
    table = read_measurements(measurements, settings)
    if table.rows.count > MAX_ROWS:
        raise SweepError(f"more than the limit of {MAX_ROWS:,} rows. Calibrate on a sample.")
    warn_of_strangers(table)
    if table.flagged:
        warn(f"{table.flagged} rows are left out, as flagged for queueing or the like.")
    table = _believable(table)
    calibration = _fitted(table)
    if out is not None:
        path = Path(out).expanduser()
        calibration = calibration.model_copy(update={"source": path.name})
        files.write_text(path, json.dumps(calibration.document(), indent=1) + "\n")
    return calibration


def _believable(table: Measurements) -> Measurements:
    """Name, and leave out, each row that cannot run or that is wildly off."""
    results = row_results(table.rows, ("status", *table.measured), masked=False)
    doubts = {
        int(row): f"sweep finds that it cannot run ({STATUSES[results['status'][row]]}). "
        "Check shard, precision, kv_precision and engine_memory_utilization."
        for row in np.flatnonzero(results["status"])
    }
    for metric, measured in table.measured.items():
        ratio = measured / results[metric].clip(min=1e-12)
        factor = WILD_FACTOR.get(metric, USUAL_WILD_FACTOR)
        for row in np.flatnonzero((ratio > factor) | (ratio < 1 / factor)).tolist():
            doubts[row] = (
                f"{metric} is {measured[row]:g}, {ratio[row]:.3g} times the prediction. Check its "
                f"settings and unit: bare times are seconds, and a header may say {metric} (ms)."
            )
    empty = np.isnan(list(table.measured.values())).all(axis=0)
    kept = np.setdiff1d(np.flatnonzero(~empty), list(doubts))
    if len(kept) == 0:
        first = min(doubts, default=0)
        cause = doubts.get(first, "nothing was measured. Fill in ttft or tpot.")
        raise SweepError(f"no row can be used. {table.place(first)}: {cause}")
    for row, doubt in sorted(doubts.items()):
        warn(f"{table.place(row)} is left out: {doubt}")
    return table.take(kept)


def _fitted(table: Measurements) -> Calibration:
    prior = table.rows.grid.calibration
    chips = table.rows.values("hardware")
    engines = list(map(stack, table.rows.values("engine"), chips))
    keys = [f"{engine} {chip.id}" for engine, chip in zip(engines, chips, strict=True)]
    _, first_rows, setup_of_row = np.unique(keys, return_index=True, return_inverse=True)
    setups = [(engines[row], chips[row]) for row in first_rows]
    if any(ENGINES[engine].timing == "roofline" for engine, _ in setups):
        raise SweepError(
            "engine: ideal is the data sheet, and has nothing to fit. Name the engine."
        )
    constants = [prior.constants(*setup) for setup in setups]
    start = priors.movable(
        np.array([[getattr(own, name) for name in priors.PRIORS] for own in constants])
    )
    # A row or two cannot tell which constant is off, so they are kept closer to the prior.
    freedom = np.cbrt(np.bincount(setup_of_row).clip(max=8))
    pace = PACE_SPREAD * priors.slowing(start)
    groups = [
        {at: own * priors.SETUP_SPREAD, (at, "pace"): pace[at][None]}
        for at, own in enumerate(freedom)
    ]
    hierarchy = Hierarchy.of(setup_of_row, start, groups)
    residuals = Residuals(table)
    by_metric = [ROW_WEIGHTS.get(name, USUAL_ROW_WEIGHT) for name in residuals.metrics]
    weights = np.outer(by_metric, np.ones(table.rows.count))

    fitted = priors.to_constants(hierarchy.by_setup(fit(residuals, hierarchy, weights)))
    new = tuple(
        Setup(
            engine=engine,
            hardware=chip.id,
            rows=int(np.sum(setup_of_row == at)),
            constants={
                name: float(f"{value:.6g}")
                for name, value in zip(priors.PRIORS, fitted[at], strict=True)
            },
        )
        for at, (engine, chip) in enumerate(setups)
    )
    redone = {(setup.engine, setup.hardware) for setup in new}
    kept = tuple(old for old in prior.setups if (old.engine, old.hardware) not in redone)
    return Calibration(
        setups=kept + new,
        sweep_version=__version__,
        error_before=_median(residuals(start[setup_of_row])),
        error_after=_held_out(residuals, hierarchy, weights),
    )


def _median(log_errors: np.ndarray) -> float:
    """Of the first metric that was measured, which is `tpot` wherever there is one."""
    first = next(errors for errors in log_errors if not np.isnan(errors).all())
    return round(statistics(np.expm1(first))["median"], 4)


def _held_out(residuals: Residuals, hierarchy: Hierarchy, weights: np.ndarray) -> float | None:
    count = weights.shape[1]
    if count == 1:
        return None
    errors = np.empty(weights.shape)
    folds = np.random.default_rng(0).permutation(count) % FOLDS
    for fold in np.unique(folds):
        parameters = fit(residuals, hierarchy, weights * (folds != fold))
        errors[:, folds == fold] = residuals(hierarchy.by_row(parameters))[:, folds == fold]
    return _median(errors)
