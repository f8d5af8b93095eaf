"""Print the figures of docs/accuracy.md: `python -m tools.accuracy_figures`.

Beyond what `sweep validate` gives, it tries the error model on the servers' rows, each with its
source left out of the fit of the constants.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import sweep
from sweep.calibration import error_model, scoring
from sweep.calibration.cross_validation import left_out_constants, study_of
from sweep.calibration.published import SERIES, SERVERS
from sweep.calibration.residuals import Residuals
from sweep.calibration.update import narrowings, runs_of, update
from sweep.calibration.validation import choice_regrets
from sweep.catalog import priors
from sweep.catalog.calibrations import Setup
from sweep.catalog.fits import shipped_fits

CHANCES = (0.55, 0.65, 0.75, 0.85, 0.95, 1.0)
CONFIDENCES = (0.5, 0.8, 0.95)
DRAWS_A_SERIES = 5
LEAST_IN_A_SERIES = 16


def held_out_rows(validation: xr.Dataset) -> pd.DataFrame:
    """The servers' plain runs, indexed by their place in the servers' table."""
    published = study_of(SERVERS).published
    own = validation.isel(point=validation.collection.values == SERVERS.name)
    rows = error_model.features(published.measurements.rows).assign(
        source=published.labels.source,
        series=published.labels.groupby(SERIES).ngroup(),
        measured=own.measured_tpot.values,
        predicted=own.measured_tpot.values * (1 + own.tpot_error_source_left_out.values),
        uncertainty=own.uncertainty_source_left_out.values,
    )
    return rows[np.isfinite(rows.predicted) & (rows["mode"] == "continuous plain")]


def called_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """By the chance given to the faster of two deployments: how often it really was the faster.

    A pair is two runs of one source, model and lengths, that differ in more than their batch. For
    two points, `compare`'s draws follow the Student's t that is used here.
    """
    pairs = []
    for (source, *_), own in rows.groupby(["source", "model", "input_tokens", "output_tokens"]):
        matrix = error_model.correlations(own, shipped_fits()[SERVERS.name].correlation)
        matrix *= np.outer(own.uncertainty, own.uncertainty) / error_model.QUANTILE**2
        layout = own.groupby(error_model.LEVELS["layout"]).ngroup().to_numpy()
        first, second = np.nonzero(layout[:, None] < layout)
        scale = np.sqrt(matrix[first, first] + matrix[second, second] - 2 * matrix[first, second])
        expected, real = (np.log(own[name].to_numpy()) for name in ("predicted", "measured"))
        lead = expected[first] - expected[second]
        chance = stats.t.cdf(np.abs(lead) / scale, error_model.TAIL)
        right = lead * (real[first] - real[second]) > 0
        pairs.append(pd.DataFrame({"source": source, "chance": chance, "right": right}))
    found = pd.concat(pairs)
    return pd.DataFrame(
        {
            "called": str(band),
            "pairs": len(own),
            "right": own.right.mean(),
            "right, by votes": np.average(own.right, weights=scoring.votes(own.source.to_numpy())),
        }
        for band, own in found.groupby(pd.cut(found.chance, CHANCES), observed=True)
    ).set_index("called")


def margins_held(rows: pd.DataFrame) -> pd.Series:
    """By `confidence`: the share of runs that were no slower than `size` would have allowed for."""
    weights = scoring.votes(rows.source.to_numpy())
    held = {
        confidence: np.average(rows.measured <= rows.predicted * margins, weights=weights)
        for confidence in CONFIDENCES
        for margins in [[error_model.slowdown(size, confidence) for size in rows.uncertainty]]
    }
    return pd.Series(held, name="held")


def calibration_gain(rows: pd.DataFrame, own_rows: int) -> dict[str, float]:
    """Calibrate on seeded draws of `own_rows` from each series, and score the rest of it."""
    random = np.random.default_rng(0)
    orders = [
        random.permutation(series.index)
        for _, series in rows.groupby("series")
        if len(series) >= LEAST_IN_A_SERIES
        for _ in range(DRAWS_A_SERIES)
    ]
    table, z = study_of(SERVERS).published.measurements, left_out_constants(SERVERS, "source")
    given = np.concatenate([order[:own_rows] for order in orders])
    draw_of_given = np.repeat(range(len(orders)), own_rows)
    start = priors.movable(priors.to_constants(z[[order[0] for order in orders]]))
    sizes = rows.uncertainty[given].to_numpy()
    found = update(table.take(given), draw_of_given, start, sizes)

    rest = np.concatenate([order[own_rows:] for order in orders])
    draw = np.repeat(range(len(orders)), [len(order) - own_rows for order in orders])
    residuals = Residuals(table.take(rest), ["tpot"])
    errors = pd.DataFrame({
        name: np.abs(np.expm1(residuals(own[draw])[0]))
        for name, own in (("before", start), ("after", found.z))
    })  # fmt: skip
    by_draw = errors.groupby(draw).median()
    left = np.array([
        _narrowing(rows.loc[given[own]], found.remaining[own])
        for own in draw_of_given == by_draw.index.to_numpy()[:, None]
    ])  # fmt: skip
    return {
        "draws": len(orders),
        **by_draw.median(),
        "after / before": (by_draw.after / by_draw.before).median(),
        "worse": (by_draw.after > by_draw.before + 1e-6).mean(),
        "inside": (errors.after <= rows.uncertainty[rest].to_numpy() * left[draw])
        .groupby(draw)
        .mean()
        .mean(),
    }


def _narrowing(own: pd.DataFrame, errors: np.ndarray) -> float:
    surprise = np.log(own.measured / own.predicted) / own.uncertainty
    first, runs = own.iloc[0], runs_of(own.assign(surprise=surprise))
    setup = Setup(engine=first.engine, hardware=first.chip, rows=len(own), constants={}, runs=runs)
    return narrowings(setup, errors, own.uncertainty.to_numpy())["narrowing"]


def regret_table(validation: xr.Dataset) -> pd.DataFrame:
    published = study_of(SERVERS).published
    own = validation.isel(point=validation.collection.values == SERVERS.name)
    source, chips = published.labels.source, published.measurements.rows.values("hardware")
    nvidia = np.array([chip.vendor == "nvidia" for chip in chips])
    sets = {
        "all sources": source.notna(),
        "InferenceX": source == "inferencex",
        "InferenceX, NVIDIA's chips": (source == "inferencex") & nvidia,
        "aiconfigurator": source == "aiconfigurator",
    }
    return pd.DataFrame(
        {"rows": name, "fit": suffix, "choices": len(found), "mean": found.mean()}
        | {"median": np.median(found), "p90": np.quantile(found, 0.9)}
        for name, which in sets.items()
        for rows in [np.flatnonzero(which)]
        for suffix in ("", "_model_left_out", "_source_left_out")
        for found in [
            choice_regrets(own.isel(point=rows), published.measurements.take(rows), suffix)
        ]
    ).set_index(["rows", "fit"])


def main() -> None:
    validation = sweep.validate()
    rows, fitted = held_out_rows(validation), shipped_fits()
    plain = validation.isel(point=np.isin(validation.decoding.values, ["plain"]))
    tables = {
        "Errors": scoring.headlines(validation).set_index("figure"),
        "By source, left out": scoring.summary(plain, "source", "_source_left_out"),
        "Regret": regret_table(validation),
        "Terms of the uncertainty": pd.DataFrame({n: one.error_sizes for n, one in fitted.items()}),
        "Shares of the servers' variance": pd.DataFrame(
            fitted[SERVERS.name].correlation.model_dump()
        ),
        "Chances": called_pairs(rows),
        "Margins": margins_held(rows),
        "Calibration": pd.DataFrame(
            {count: calibration_gain(rows, count) for count in (1, 3, 8)}
        ).T,
    }
    for title, table in tables.items():
        print(f"\n## {title}\n\n{table.round(3).to_string()}")
    print(f"\nFirst token: {fitted[SERVERS.name].first_token}")


if __name__ == "__main__":
    main()
