"""Refit the quality model, and print its errors on models left out of the fit.

    python -m tools.quality_fit [--write]

Every fit starts from the same point and draws no random numbers, so that it repeats.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import minimize

from sweep.catalog.quality import CONSTANTS_FILE
from sweep.io.files import write_text
from sweep.physics.arrays import Array
from sweep.physics.records.quality import QualityConstants
from tools.quality_studies import STUDIES, Study

_SCORE_NOISE = 0.03  # about the standard error of a benchmark of 200 questions
_LOSS = (1e-3, 1.0)  # the least keeps a narrow format from tying with a wide one
_WORTH = (0.01, 10.0)
BOUNDS = {
    "size_slope": (0.01, 10.0),
    "size_decay": (0.01, 1.0),
    "weights_fp8": _LOSS,
    "weights_int8": _LOSS,
    "weights_int4": _LOSS,
    "weights_fp4": _LOSS,
    "divergence_loss": (0.01, 10.0),
    "cache_8_bit": _LOSS,
    "cache_4_bit": _LOSS,
    "loss_decay": (0.01, 2.0),
    "concentration": (0.05, 20.0),
    "verifier_accuracy": (0.5, 1.0),
    "open_vote_worth": _WORTH,
    "choice_vote_worth": _WORTH,
    "refine_worth": _WORTH,
    "distill_worth": _WORTH,
    "half_rounds": (0.1, 10.0),
}
_LOG_BOUNDS = np.log([BOUNDS[name] for name in QualityConstants._fields])


@jax.enable_x64()
def refit() -> QualityConstants:
    fitted: dict[str, float] = {}
    for make_study in STUDIES.values():
        study = make_study()
        constants = _fitter(study)(np.ones(len(study.rows), dtype=bool))
        fitted |= {name: getattr(constants, name) for s in study.stages for name in s.constants}
    return QualityConstants(**fitted)


@jax.enable_x64()
def held_out_errors(study: Study) -> pd.Series:
    """Each row's error in points, from a fit that never saw its model."""
    rows, fit, predict = study.rows, _fitter(study), jax.jit(study.predict)
    predicted = np.empty(len(rows))
    for model in rows.model.unique():
        own = (rows.model == model).to_numpy()
        seen = ~own & np.asarray(rows.get("start_model", "") != model)
        predicted[own] = np.asarray(predict(fit(seen)))[own]
    return 100 * (predicted - rows.after)


def _fitter(study: Study) -> Callable[[np.ndarray], QualityConstants]:
    """A function from a mask of rows to the constants that fit them, compiled once."""
    rows = study.rows

    @jax.jit
    @jax.value_and_grad
    def misfit(logs: Array, weights: Array) -> Array:
        predicted = study.predict(QualityConstants(*jnp.exp(logs)))
        misses = (predicted - rows.after.to_numpy()) / _SCORE_NOISE
        # Squared within the noise and absolute beyond, so that one odd row cannot drag the fit.
        return jnp.sum(weights * jnp.sqrt(1 + misses**2))

    def fit(seen: np.ndarray) -> QualityConstants:
        logs = _LOG_BOUNDS.mean(axis=1)
        for stage in study.stages:
            weights = _equal_by_model(rows.model, seen & rows.kind.isin(stage.kinds).to_numpy())
            free = np.isin(QualityConstants._fields, stage.constants)
            bounds = np.where(free[:, None], _LOG_BOUNDS, logs[:, None])
            logs = minimize(misfit, logs, (weights,), jac=True, bounds=bounds, tol=1e-12).x
        return QualityConstants(*np.exp(logs).tolist())

    return fit


def _equal_by_model(models: pd.Series, used: np.ndarray) -> np.ndarray:
    """Row weights under which a model counts once, however many rows it has."""
    counts = pd.Series(used).groupby(models).transform("sum").to_numpy()
    return used / np.maximum(counts, 1)


def error_table(study: Study) -> pd.DataFrame:
    """Errors in points by kind of row, beside those of predicting no change."""
    rows = study.rows.assign(
        error=held_out_errors(study).abs(),
        change=100 * (study.rows.after - study.rows.before).abs(),
    )
    groups = pd.concat([rows, rows.assign(kind="all")]).groupby("kind", sort=False)
    return groups.agg(
        rows=("error", "size"),
        models=("model", "nunique"),
        median=("error", "median"),
        four_of_five=("error", lambda errors: errors.quantile(0.8)),
        median_if_no_change=("change", "median"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Refit the quality model and print its errors.")
    parser.add_argument("--write", action="store_true", help="replace the shipped constants")
    write = parser.parse_args().write
    text = "".join(f"{name} = {value:#.4g}\n" for name, value in refit()._asdict().items())
    if write:
        header = "# Written by `python -m tools.quality_fit --write`.\n"
        write_text(Path(str(CONSTANTS_FILE)), header + text)
    print(text)
    for name, make_study in STUDIES.items():
        print(f"Errors in points, leaving one model out: {name}")
        print(error_table(make_study()).round(1).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
