"""Update the constants of a user's engines and chips, and their errors, by the user's own runs.

The constants have a prior around the shipped ones that is as wide as the runs' `uncertainty`. Their
most probable values carry the correction, so that every result stays physical. The Gaussian process
of `error_model` then says how much error is left.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep.calibration import error_model
from sweep.calibration.error_model import LEAST_TO_JUDGE
from sweep.calibration.fitting import Hierarchy, fit
from sweep.calibration.measurement_columns import TAILS
from sweep.calibration.measurements import Measurements
from sweep.calibration.residuals import Residuals
from sweep.calibration.scoring import statistics
from sweep.catalog import priors
from sweep.catalog.calibrations import MOST_RUNS, Calibration, Run, Setup
from sweep.catalog.engines import ENGINES
from sweep.compute.points import row_results
from sweep.errors import SweepError, warn
from sweep.version import __version__

FOLDS = 8
MOST_ROWS = 256
"""Of one setup. A seeded sample of this many stands for more."""

ROW_WEIGHTS = {"ttft": 6.0, "chip_power": 10.0, **dict.fromkeys(TAILS, 2.0)}
USUAL_ROW_WEIGHT = 30.0
"""One over the error expected of a row once its setup is known."""

SPREAD = 5.0 * np.maximum(priors.SETUP_SPREAD, 0.5)
"""The prior deviation of each constant's z, for each unit of `uncertainty` and with one row."""

MOST_WIDENING = 10.0

SUSPECT_RATIO = 1.5
"""A few runs that are further off than this may well be described wrongly."""

_SLOWNESS = {"tpot": 1, "latency": 1, "throughput": -1}


class Update(NamedTuple):
    z: np.ndarray  # by setup and constant
    before: np.ndarray  # log errors by row, of the first metric that each row has
    held_out: np.ndarray  # the same, from a fit without the row; NaN for a setup's only row
    remaining: np.ndarray  # `held_out`, or with too few rows to judge, what the whole fit leaves


def update(
    table: Measurements, setup_of_row: np.ndarray, start: np.ndarray, uncertainty: np.ndarray
) -> Update:
    """`start` is z by setup. All setups, whole and without each fold, are fitted in one go."""
    rows = pd.DataFrame({"setup": setup_of_row, "uncertainty": uncertainty})
    rows["fold"] = rows.sample(frac=1, random_state=0).groupby("setup").cumcount() % FOLDS
    count = rows.groupby("setup").size().to_numpy()
    # Each copy of a setup lacks one fold, but for its last, which lacks none.
    copies = pd.DataFrame({"lacks": range(FOLDS + 1)}).merge(rows.reset_index(), how="cross")
    copies = copies[(copies.lacks == FOLDS) | (copies.lacks < count[copies.setup])]
    copy_of_row = copies.groupby(["setup", "lacks"]).ngroup().to_numpy()
    each_copy = copies.groupby(copy_of_row).agg(
        setup=("setup", "first"), lacks=("lacks", "first"), uncertainty=("uncertainty", "median")
    )
    residuals = Residuals(table.take(copies["index"].to_numpy()))
    at_start, held = residuals(start[copies.setup]), (copies.fold == copies.lacks).to_numpy()
    offsets = pd.Series(np.where(held, np.nan, _first(at_start))).groupby(copy_of_row).median()
    each_copy["surprise"] = offsets.fillna(0.0) / each_copy.uncertainty
    hierarchy = _hierarchy(copy_of_row, start[each_copy.setup], each_copy, count)
    by_metric = [ROW_WEIGHTS.get(name, USUAL_ROW_WEIGHT) for name in residuals.metrics]
    z = hierarchy.by_setup(fit(residuals, hierarchy, np.outer(by_metric, ~held)))

    order = np.argsort(copies["index"][held].to_numpy())
    errors = residuals(z[copy_of_row])
    before, after = (own[:, held][:, order] for own in (at_start, errors))
    fitted = errors[:, (copies.lacks == FOLDS).to_numpy()]
    gains = pd.Series(_first(np.abs(before) - np.abs(after))).groupby(setup_of_row).sum()
    useless = (count >= LEAST_TO_JUDGE) & (gains.to_numpy() <= 0)
    after = np.where(useless[setup_of_row], before, after)
    return Update(
        z=np.where(useless[:, None], start, z[each_copy.lacks == FOLDS]),
        before=_first(before),
        held_out=np.where(count[setup_of_row] > 1, _first(after), np.nan),
        remaining=_first(np.where(count[setup_of_row] >= LEAST_TO_JUDGE, after, fitted)),
    )


def _hierarchy(
    copy_of_row: np.ndarray, start: np.ndarray, copies: pd.DataFrame, count: np.ndarray
) -> Hierarchy:
    """Each constant may move on its own, and all together: a setup may be slow throughout."""
    # A row or two cannot tell which constant is off, so they are kept closer to the prior.
    # The pace has heavy tails: a server that is twice as slow as expected is believed.
    freedom = np.cbrt(count[copies.setup].clip(max=8))
    pace = priors.slowing(start) * error_model.widening(copies.surprise.to_numpy())[:, None]
    groups = [
        {at: size * freedom[at] * SPREAD, (at, "pace"): size * pace[at][None]}
        for at, size in enumerate(copies.uncertainty)
    ]
    return Hierarchy.of(copy_of_row, start, groups)


def _first(by_metric: np.ndarray) -> np.ndarray:
    """Each row's value for the first metric that it has, which is `tpot` wherever there is one."""
    return pd.DataFrame(by_metric).bfill().to_numpy()[0]


def narrowings(setup: Setup, errors: np.ndarray, uncertainty: np.ndarray) -> dict[str, float]:
    """The share of `uncertainty` that a setup's runs leave, for their models and for others.

    It is never less than the rows' log `errors` bear out. `uncertainty` is that of those rows
    before any calibration.
    """
    if not setup.runs:
        return {}
    least = np.quantile(np.abs(np.expm1(errors)) / uncertainty, error_model.COVERAGE)
    return {
        name: round(float(np.clip(least, own, MOST_WIDENING)), 3)
        for name, own in error_model.expected_narrowings(setup).items()
    }


def runs_of(points: pd.DataFrame) -> tuple[Run, ...]:
    known = points[list(Run.model_fields)].dropna().round(2)
    return tuple(Run.model_validate(run) for run in known.to_dict("records"))


def _under_shipped_constants(table: Measurements) -> pd.DataFrame:
    """Each row's `uncertainty`, and its `surprise` if it timed more than a first token."""
    rows = replace(table.rows, grid=replace(table.rows.grid, calibration=Calibration()))
    found = row_results(rows, ("uncertainty", *_SLOWNESS), masked=False)
    slowness = [
        power * np.log(table.measured.get(name, np.nan) / found[name].clip(min=1e-12))
        for name, power in _SLOWNESS.items()
    ]
    size = found["uncertainty"]
    return pd.DataFrame({"uncertainty": size, "surprise": _first(np.array(slowness)) / size})


def updated_calibration(table: Measurements) -> Calibration:
    """The calibration that the rows' grid has, with the setups of these rows fitted anew."""
    prior, points = table.rows.grid.calibration, error_model.features(table.rows)
    if any(ENGINES[engine].timing == "roofline" for engine in set(points.engine)):
        raise SweepError(
            "engine: ideal is the data sheet, and has nothing to fit. Name the engine."
        )
    key = error_model.LEVELS["setup"]
    counts = points.groupby(key).size()
    sample = points.sample(frac=1, random_state=0).groupby(key).head(MOST_ROWS).sort_index()
    table, points = table.take(sample.index.to_numpy()), sample.reset_index(drop=True)
    setup_of_row = points.groupby(key).ngroup().to_numpy()
    engines, chips = list(points.engine), table.rows.values("hardware")
    pairs = [(engines[row], chips[row]) for row in np.unique(setup_of_row, return_index=True)[1]]
    start = [[getattr(prior.constants(*pair), name) for name in priors.PRIORS] for pair in pairs]
    uncertainty = row_results(table.rows, ["uncertainty"])["uncertainty"]
    found = update(table, setup_of_row, priors.movable(np.array(start)), uncertainty)

    points = points.join(_under_shipped_constants(table))
    setups = {(old.engine, old.chip): old for old in prior.setups}
    for at, (engine, chip) in enumerate(pairs):
        own, earlier = setup_of_row == at, prior.measured_setup(engine, chip)
        values = priors.to_constants(found.z[at])
        setup = Setup(
            engine=engine,
            hardware=chip.id,
            rows=int(counts.iloc[at]) + (earlier.rows if earlier else 0),
            constants={n: float(f"{v:.6g}") for n, v in zip(priors.PRIORS, values, strict=True)},
            runs=(runs_of(points[own]) + (earlier.runs if earlier else ()))[:MOST_RUNS],
        )
        errors, usual = found.remaining[own], points.uncertainty[own].to_numpy()
        if own.sum() < LEAST_TO_JUDGE:
            _warn_if_far_off(setup, points[own])
        left = narrowings(setup, errors, usual)
        setups[engine, setup.chip] = setup.model_copy(update=left)
    return Calibration(
        setups=tuple(setups.values()),
        sweep_version=__version__,
        error_before=_median(found.before),
        error_after=None if np.isnan(found.held_out).all() else _median(found.held_out),
    )


def _warn_if_far_off(setup: Setup, points: pd.DataFrame) -> None:
    offset, usual = (points.surprise * points.uncertainty).median(), points.uncertainty.median()
    if abs(offset) > max(error_model.MOST_SURPRISE * usual, np.log(SUSPECT_RATIO)):
        warn(
            f"{setup.engine} on {setup.hardware} took {np.exp(offset):.2g} times as long as "
            "predicted, which is far beyond the usual error. Check the precision, shard and "
            f"lengths that you gave, or measure {LEAST_TO_JUDGE} or more batch sizes."
        )


def _median(log_errors: np.ndarray) -> float:
    return round(statistics(np.expm1(log_errors))["median"], 4)
