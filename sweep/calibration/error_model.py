"""How the errors of different points go together: a Gaussian process on log errors.

A point's `uncertainty` is the size of its error. This module adds the correlations. Two points
share a part of their error for each level of labels that they have in common, and that part has a
steady share and one that fades as their batches and lengths differ. What is shared cancels when the
two are compared.
"""

import numpy as np
import pandas as pd
from scipy import stats

from sweep.catalog.calibrations import Calibration, Setup
from sweep.catalog.engines import engine_on
from sweep.catalog.fits import Correlation, shipped_fit
from sweep.compute.points import row_results
from sweep.grid.rows import Rows

LEVELS = {
    "site": [],  # one user's hosts, client and versions
    "engine": ["engine"],
    "chip": ["chip"],
    "model": ["model"],
    "setup": ["engine", "chip"],
    "series": ["engine", "chip", "model", "precision", "mode"],
    "layout": ["engine", "chip", "model", "precision", "mode", "shard"],
}
DOUBLINGS = {"batch": 3.0, "input_tokens": 4.0, "output_tokens": 6.0}
"""How far each quantity must move for a varying share to lose 40% of its correlation."""

SAME_PLACE = 0.99
"""Points this near each other differ by less than a third in their batch."""

TAIL = 5.0
"""Degrees of freedom of the Student's t that errors follow. Now and then one is far off."""

MOST_SURPRISE = 3.0
"""A run further off than this many times its `uncertainty` has a cause of its own."""

LEAST_TO_JUDGE = 4
"""From this many runs of a setup on, a fit is judged by the runs that were held out of it."""

COVERAGE = 0.8
QUANTILE = float(stats.t.ppf((1 + COVERAGE) / 2, TAIL))
"""`uncertainty`, in units of the scale of that distribution."""


def slowdown(uncertainty: float, confidence: float) -> float:
    """The multiple of a predicted time that the true one stays below, with that chance."""
    return float(np.exp(uncertainty / QUANTILE * stats.t.ppf(confidence, TAIL)))


def widening(surprise: np.ndarray, runs: int = 1) -> np.ndarray:
    """How much wider than usual the errors of a setup are, if its `runs` share one `surprise`.

    Student's t is a normal whose scale is unknown, and this is what the runs say of that scale.
    """
    return np.sqrt((TAIL + (QUANTILE * surprise) ** 2) / (TAIL + runs)).clip(min=1)


def features(rows: Rows) -> pd.DataFrame:
    """What the correlations depend on. `batch` is the requests in flight, and never a mere cap."""
    found = row_results(rows, ("throughput", "latency"), masked=False)
    outputs = np.array(rows.values("output_tokens"))
    in_flight = found["throughput"] * found["latency"] / outputs.clip(min=1e-9)  # Little's law
    chips = rows.values("hardware")
    return pd.DataFrame({
        "engine": [engine.name for engine in map(engine_on, rows.values("engine"), chips)],
        "chip": [chip.id.lower() for chip in chips],
        "model": [model.id for model in rows.values("model")],
        "precision": [
            model.precision if precision == "native" else precision
            for model, precision in zip(rows.values("model"), rows.values("precision"), strict=True)
        ],
        "mode": list(map("{} {}".format, rows.values("batching"), rows.values("decoding"))),
        "shard": [layout.label for layout in rows.values("shard")],
        "batch": np.minimum(in_flight, rows.values("batch")),
        "input_tokens": rows.values("input_tokens"),
        "output_tokens": rows.values("output_tokens"),
        "calibrated": list(map(rows.grid.calibration.covers, rows.values("engine"), chips)),
    })  # fmt: skip


def shared_parts(points: pd.DataFrame) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each pair of points: whether they have each level in common, and how near they lie."""
    codes = {name: pd.factorize(points[name])[0] for name in LEVELS["layout"]}
    same = {name: own[:, None] == own for name, own in codes.items()}
    everyone = np.ones((len(points), len(points)), bool)
    common = {
        level: np.logical_and.reduce([everyone, *(same[name] for name in names)])
        for level, names in LEVELS.items()
    }
    place = np.log2(points[list(DOUBLINGS)].to_numpy(float).clip(min=1)) / list(DOUBLINGS.values())
    distance = sum((along[:, None] - along) ** 2 for along in place.T)
    return common, np.exp(-distance / 2)


def correlations(points: pd.DataFrame, shares: Correlation) -> np.ndarray:
    """The matrix for these points. What no level accounts for is each point's own."""
    common, near = shared_parts(points)
    matrix = np.zeros(near.shape)
    for level in LEVELS:
        matrix += common[level] * (shares.steady[level] + shares.varying[level] * near)
    np.fill_diagonal(matrix, 1.0)
    return matrix


def _runs(calibration: Calibration) -> pd.DataFrame:
    return pd.DataFrame(
        {"engine": setup.engine, "chip": setup.chip, **run.model_dump()}
        for setup in calibration.setups
        for run in setup.runs
    )


def already_run(points: pd.DataFrame, calibration: Calibration) -> np.ndarray:
    """Whether the calibration has a run of each point, at nearly its batch and lengths."""
    common, near = shared_parts(pd.concat([points, _runs(calibration)], ignore_index=True))
    return (common["layout"] & (near > SAME_PLACE))[: len(points), len(points) :].any(axis=1)


def posterior(points: pd.DataFrame, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of `log(true / predicted)`, given a calibration's runs.

    Both are in units of each point's `uncertainty` before any calibration. For an engine and chip
    that was measured, the constants already carry the mean. For the others it remains: if one of a
    user's servers is slow, the next probably is too.
    """
    shares = shipped_fit(points.engine.mode()[0]).correlation
    runs = _runs(calibration)
    if runs.empty:
        return np.zeros(len(points)), correlations(points, shares)
    prior, own = correlations(pd.concat([points, runs], ignore_index=True), shares), len(points)
    weights = np.linalg.solve(prior[own:, own:], prior[own:, :own]).T
    mean = np.where(
        points.calibrated, 0.0, weights @ runs.surprise.clip(-MOST_SURPRISE, MOST_SURPRISE)
    )
    scale = np.ones(own)
    for (engine, chip), surprises in runs.groupby(LEVELS["setup"]).surprise:
        if len(surprises) < LEAST_TO_JUDGE:
            measured = (points.engine == engine) & (points.chip == chip)
            scale[measured] = widening(np.median(surprises), len(surprises))
    return mean, np.outer(scale, scale) * (prior[:own, :own] - weights @ prior[own:, :own])


def expected_narrowings(setup: Setup) -> dict[str, float]:
    """The share of `uncertainty` that a setup's runs leave, if they behave as usual.

    It is judged at twice each run's batch, in its layout and in another.
    """
    alone = Calibration(setups=(setup,))
    runs = _runs(alone)
    near = runs.assign(batch=2 * runs.batch, calibrated=True)
    probes = {
        "narrowing": pd.concat([near, near.assign(shard="another")], ignore_index=True),
        "narrowing_elsewhere": near.assign(model="another"),
    }
    return {
        name: round(float(np.sqrt(np.diag(posterior(points, alone)[1]).mean())), 3)
        for name, points in probes.items()
    }


def unexpected(points: pd.DataFrame, calibration: Calibration) -> np.ndarray:
    """The covariance to add to `posterior`'s, where runs left more error than it expects."""
    total = np.zeros((len(points), len(points)))
    prior = correlations(points, shipped_fit(points.engine.mode()[0]).correlation)
    for setup in (one for one in calibration.setups if one.runs):
        own, other = (
            max(getattr(setup, name) ** 2 - expected**2, 0.0) ** 0.5
            for name, expected in expected_narrowings(setup).items()
        )
        size = np.where(points.model.isin([run.model for run in setup.runs]), own, other)
        size *= ((points.engine == setup.engine) & (points.chip == setup.chip)).to_numpy()
        total += np.outer(size, size) * prior
    return total


def draws(matrix: np.ndarray, together: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Seeded errors in `tpot` and in `ttft`, by draw and point, in units of their uncertainties.

    `matrix` is the covariance among points, and `together` the correlation of the two times. Each
    draw comes with its opposite, so that two like points get like chances.
    """
    random = np.random.default_rng(0)
    variances, directions = np.linalg.eigh(matrix)
    root = directions * np.sqrt(variances.clip(min=0))
    normal = random.standard_normal((2, count // 2, len(matrix))) @ root.T
    normal[1] = together * normal[0] + np.sqrt(1 - together**2) * normal[1]
    scaled = normal / np.sqrt(random.chisquare(TAIL, (count // 2, 1)) / TAIL) / QUANTILE
    tpot, ttft = np.concatenate([scaled, -scaled], axis=1)
    return tpot, ttft
