"""How far predictions are from measurements, as a function of each row's constants."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
import pandas as pd

from sweep.calibration.measurements import Measurements
from sweep.catalog import priors
from sweep.compute.points import row_configuration
from sweep.grid.axes import Axis
from sweep.grid.rows import Rows
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import predict
from sweep.physics.records.configuration import Configuration
from sweep.physics.records.constants import Constants

CONSTANTS = len(priors.PRIORS)
NUDGE = 0.02
"""The step in `z` of a finite difference."""

ROWS_A_BATCH = 400
"""With every constant nudged at once, this many rows still fit a processor's cache."""


class Residuals:
    """`log(predicted / measured)` by metric and row, and NaN where a row lacks the metric.

    The argument `z` holds the constants of each row, on the scale of `catalog.priors`. Rows are
    predicted even where they would not fit in memory, since somebody did run them.
    """

    def __init__(self, measurements: Measurements, metrics: Sequence[str] | None = None) -> None:
        self.metrics = tuple(
            name for name in measurements.measured if metrics is None or name in metrics
        )
        self._measured = np.log([measurements.measured[name] for name in self.metrics])
        self._batches = [
            (which, _in_float32(row_configuration(_only(measurements.rows, which))))
            for which in _alike(measurements.rows)
        ]

    def __call__(self, z: np.ndarray) -> np.ndarray:
        predicted = np.empty(self._measured.shape)
        for which, config in self._batches:
            predicted[:, which] = self._log_results(config, z[which])
        return predicted - self._measured

    def jacobian(self, z: np.ndarray) -> np.ndarray:
        """The slopes by metric, row and constant.

        A row depends only on its own constants, so nudging one constant in all rows at once gives
        a whole column.
        """
        nudges = NUDGE * np.eye(CONSTANTS + 1, CONSTANTS)[:, None]
        slopes = np.empty((*self._measured.shape, CONSTANTS))
        for which, config in self._batches:
            results = self._log_results(config, z[which] + nudges)
            slopes[:, which] = np.moveaxis(results[:, :-1] - results[:, -1:], 1, -1) / NUDGE
        return np.nan_to_num(slopes)

    def _log_results(self, config: Configuration, z: np.ndarray) -> np.ndarray:
        with on_numpy():
            results = predict(with_constants(config, z))
        found = [np.broadcast_to(results.get(name, np.nan), z.shape[:-1]) for name in self.metrics]
        return np.log(np.clip(found, 1e-12, None, dtype=float))


def with_constants(config: Configuration, z: np.ndarray) -> Configuration:
    """The last axis of `z` runs over the constants. A prefill pool shares them."""
    values = np.moveaxis(priors.to_constants(z), -1, 0).astype(np.float32, order="C")
    constants = Constants(**dict(zip(priors.PRIORS, values, strict=True)))
    config = config._replace(pool=config.pool._replace(constants=constants))
    if config.disaggregated is None:
        return config
    pool = config.disaggregated.pool._replace(constants=constants)
    return config._replace(disaggregated=config.disaggregated._replace(pool=pool))


def _alike(rows: Rows) -> list[np.ndarray]:
    """Batches of rows that use the same features, so that none pays for another's formulas."""
    features = pd.DataFrame({
        "batching": rows.values("batching"),
        "speculates": np.not_equal(rows.values("decoding"), "plain"),
    })  # fmt: skip
    if "request_rate" in rows.grid.axes:
        features["open"] = [bool(rate) for rate in rows.values("request_rate")]
    groups = features.groupby(list(features)).indices.values()
    return [part for own in groups for part in np.array_split(own, -(-len(own) // ROWS_A_BATCH))]


def _only(rows: Rows, which: np.ndarray) -> Rows:
    """These rows, on axes without the values that only other rows use."""
    axes, codes = dict(rows.grid.axes), {}
    for name, own in rows.codes.items():
        used, codes[name] = np.unique(own[which], return_inverse=True)
        axes[name] = Axis(tuple(axes[name].values[at] for at in used), is_dimension=True)
        if axes[name].values == (None,):
            del axes[name], codes[name]
    return Rows(replace(rows.grid, axes=axes), codes, len(which))


def _in_float32(config: Configuration) -> Configuration:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), config)
