"""Fit the error model to the errors of rows whose source was left out of the fit."""

import numpy as np
import pandas as pd
from scipy import linalg, optimize
from threadpoolctl import threadpool_limits

from sweep.calibration.error_model import COVERAGE, LEVELS, MOST_SURPRISE, features, shared_parts
from sweep.calibration.published import Published
from sweep.calibration.scoring import votes
from sweep.catalog.fits import NOVELTIES, Correlation, Coverage, FirstTokenError, Fit
from sweep.compute.points import row_configuration
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import predict
from sweep.physics.records.constants import Errors

EXPECTED_SIZES = {
    "base": 0.08, "experts": 0.15, "new_layers": 0.15, "slow_links": 0.25, "long_context": 0.08,
    "large_batch": 0.06, "saturation": 0.2, "speculation": 0.25, "diffusion": 0.3, "offload": 0.3,
    "new_chip": 0.11, "new_setup": 0.18, "new_vendor": 0.35,
}  # fmt: skip
"""Judgements. The fit starts from them, and keeps those that no measurement bears on."""

PRIOR_ROWS = 2.0
"""Moving a size by a factor of e costs as much as this many rows that are badly judged."""

MOST_ROWS = 400
"""Of one source, in the fit of the correlations, whose cost grows with the cube of that."""


def coverage_of(published: Published, left_out: str | None = None) -> Coverage:
    labels = published.labels
    timed = np.flatnonzero((labels.use != "dated") & (labels.source != left_out))
    chips = published.measurements.rows.take(timed).values("hardware")
    return Coverage.of(list(labels.engine[timed]), chips, list(labels.source[timed]))


def exposures(published: Published) -> pd.DataFrame:
    """How much of each term a row has, were its source not measured.

    `uncertainty` is the norm of these times the sizes of the terms.
    """
    rows, labels = published.measurements.rows, published.labels
    # With one term at a time set to 1, the physics gives that term's exposure.
    one_each = Errors(*np.eye(len(Errors._fields))[:, :, None])
    with on_numpy():
        found = predict(row_configuration(rows)._replace(errors=one_each))["uncertainty"]
    terms = pd.DataFrame(np.transpose(found), columns=Errors._fields)
    without = {source: coverage_of(published, source) for source in labels.source.unique()}
    terms[list(NOVELTIES)] = [
        without[source].novelties(engine, chip)
        for source, engine, chip in zip(
            labels.source, labels.engine, rows.values("hardware"), strict=True
        )
    ]
    return terms[list(EXPECTED_SIZES)].astype(float)


def _sizes(
    terms: np.ndarray, errors: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Quantile regression: the sizes within whose norm `COVERAGE` of the errors stay."""
    known = np.isfinite(errors)
    squares, weights = terms[known] ** 2, weights[known]
    log_errors = np.log(np.abs(np.expm1(errors[known])).clip(min=1e-4))

    def loss(moves: np.ndarray) -> float:
        excess = log_errors - np.log(squares @ (start * np.exp(moves)) ** 2) / 2
        # The pinball loss, with its corner rounded.
        pinball = (COVERAGE - 1) * excess + np.logaddexp(0, 20 * excess) / 20
        return weights @ pinball + PRIOR_ROWS * moves @ moves

    return start * np.exp(optimize.minimize(loss, np.zeros(len(start)), method="L-BFGS-B").x)


def _tpot_sizes(terms: pd.DataFrame, errors: np.ndarray, source: pd.Series) -> pd.Series:
    weights = np.zeros(len(errors))
    weights[np.isfinite(errors)] = votes(source[np.isfinite(errors)].to_numpy())
    start = np.array(list(EXPECTED_SIZES.values()))
    return pd.Series(_sizes(terms.to_numpy(), errors, weights, start).round(3), terms.columns)


def left_out_uncertainties(published: Published, tpot: np.ndarray) -> np.ndarray:
    """Each row's `uncertainty`, from sizes that were fitted to the other sources' errors."""
    terms, source = exposures(published), published.labels.source
    found = np.empty(len(terms))
    for name in source.unique():
        own = (source == name).to_numpy()
        sizes = _tpot_sizes(terms, np.where(own, np.nan, tpot), source)
        found[own] = np.linalg.norm(terms[own] * sizes, axis=1)
    return found


def fit_errors(published: Published, tpot: np.ndarray, ttft: np.ndarray) -> Fit:
    """All of a fit but its offsets, from `log(predicted / measured)`; NaN leaves a row out."""
    terms, source = exposures(published), published.labels.source
    sizes = _tpot_sizes(terms, tpot, source)
    uncertainty = np.linalg.norm(terms * sizes, axis=1)
    points = features(published.measurements.rows)
    ranks = [max(layout.dp, 1) for layout in published.measurements.rows.values("shard")]
    reach = pd.DataFrame({
        "rank_requests": points.batch / ranks,
        "tokens": points.input_tokens + points.output_tokens,
    })[np.isfinite(tpot) | np.isfinite(ttft)]  # fmt: skip
    return Fit(
        coverage=coverage_of(published).model_copy(update=reach.quantile(0.99).round().to_dict()),
        error_sizes=sizes.to_dict(),
        first_token=_first_token(uncertainty, tpot, ttft, votes(source.to_numpy())),
        correlation=correlation(points, tpot / uncertainty, source),
    )


def _first_token(
    uncertainty: np.ndarray, tpot: np.ndarray, ttft: np.ndarray, weights: np.ndarray
) -> FirstTokenError:
    usual = FirstTokenError()
    terms = np.column_stack([np.ones(len(ttft)), uncertainty])
    floor, factor = _sizes(terms, ttft, weights, np.array([usual.floor, usual.factor])).round(3)
    together = pd.Series(tpot).corr(pd.Series(ttft), method="spearman", min_periods=30)
    return FirstTokenError(floor=floor, factor=factor, correlation=np.nan_to_num(together).round(2))


@threadpool_limits.wrap(limits=1, user_api="blas")
def correlation(points: pd.DataFrame, scaled_errors: np.ndarray, source: pd.Series) -> Correlation:
    """The shares of greatest likelihood. Sources are independent, and no large one dominates.

    `scaled_errors` are log errors over `uncertainty`, and NaN for rows that do not count.
    """
    # A Gaussian likelihood would let the few wild rows set every share.
    scores = pd.Series(scaled_errors).dropna().clip(-MOST_SURPRISE, MOST_SURPRISE)
    samples = []
    for _, own in scores.groupby(source):
        own = own.sample(min(len(own), MOST_ROWS), random_state=0)
        common, near = shared_parts(points.loc[own.index])
        parts = [*common.values(), *(same * near for same in common.values()), np.eye(len(own))]
        samples.append((own.to_numpy(), np.array(parts, np.float32).reshape(len(parts), -1)))

    usual = np.log(1 / len(parts))

    def loss(log_shares: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = np.sum((log_shares - usual) ** 2) / 8, (log_shares - usual) / 4
        for errors, parts in samples:
            matrix = (np.exp(log_shares) @ parts).reshape(len(errors), -1)
            factor = linalg.cho_factor(matrix)
            inverse = linalg.cho_solve(factor, np.eye(len(errors)))
            solved = inverse @ errors
            value += errors @ solved / 2 + np.log(np.diag(factor[0])).sum()
            slope += np.exp(log_shares) * (parts @ (inverse - np.outer(solved, solved)).ravel()) / 2
        return value, slope

    start = np.full(len(parts), usual)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
    shares = (np.exp(best.x) / np.exp(best.x).sum()).round(4).tolist()
    return Correlation(
        steady=dict(zip(LEVELS, shares[: len(LEVELS)], strict=True)),
        varying=dict(zip(LEVELS, shares[len(LEVELS) : -1], strict=True)),
    )
