"""The shipped fit: how published rows are weighed and grouped, and refits with some left out."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep.calibration.fitting import Hierarchy, fit
from sweep.calibration.published import SERIES, Published
from sweep.calibration.residuals import Residuals
from sweep.catalog import priors
from sweep.catalog.chips import Hardware

METRIC_WEIGHTS = {"tpot": 1.0, "ttft": 0.15, "latency": 1.0, "throughput": 0.5, "chip_power": 0.6}
USE_WEIGHTS = {"scored": 1.0, "assumed": 0.1, "dated": 0.1}
"""For times. A chip's power does not turn on the age of its software, or on a prompt's length."""

FADING = 0.1

SERIES_POWER = 0.25
SOURCE_POWER = 0.25
"""The rows of a series share much of their error, and so do the series of a source. So n rows weigh
as `n ** (1 - SERIES_POWER)`, and n series as `n ** (1 - SOURCE_POWER)`."""

SOURCE_SPREAD = 0.2
DATED_SPREAD = 2.0
"""Sizes of the dropped offsets, as multiples of `priors.SETUP_SPREAD`."""

MOST_DATED_ROWS = 200
"""Of one source. More would only slow the fit."""


class Quirk(NamedTuple):
    """A group whose offsets keep what is peculiar to some rows out of the shipped constants."""

    labels: tuple[str, ...]


def _groups(series: pd.Series, chip: Hardware) -> dict[Hashable, np.ndarray]:
    groups: dict[Hashable, np.ndarray] = dict(priors.groups(series.engine, chip).items())
    # Each source has its own host, client and version of the engine.
    groups[Quirk((series.source, series.engine))] = SOURCE_SPREAD * priors.SETUP_SPREAD
    # Each checkpoint routes to its experts in its own way, which its config does not tell.
    groups[Quirk((series["shape"],))] = priors.CHECKPOINT_SPREAD
    if series.use == "dated":
        old = ("dated", series.source, series.engine)
        groups[Quirk(old)] = groups[Quirk((*old, chip.vendor))] = DATED_SPREAD * priors.SETUP_SPREAD
    return groups


def row_weights(labels: pd.DataFrame) -> np.ndarray:
    series = labels.groupby(SERIES).ngroup()
    rows_in_series = series.groupby(series).transform("size")
    series_in_source = series.groupby(labels.source).transform("nunique")
    shared = rows_in_series**SERIES_POWER * series_in_source**SOURCE_POWER
    return (labels.weight / shared).to_numpy()


def _sample(labels: pd.DataFrame) -> np.ndarray:
    """The rows that are fitted: all, but for a seeded sample of a large source's dated ones."""
    shuffled = labels.sample(frac=1, random_state=0)
    rank = shuffled.groupby(["source", "use"]).cumcount().sort_index()
    return np.flatnonzero((labels.use != "dated") | (rank < MOST_DATED_ROWS))


class Study:
    """One collection of published rows, ready to be fitted."""

    def __init__(self, published: Published) -> None:
        self.published, self.labels = published, published.labels
        setup_of_row = self.labels.groupby([*SERIES, "use"]).ngroup().to_numpy()
        first_rows = np.unique(setup_of_row, return_index=True)[1]
        chips = published.measurements.rows.values("hardware")
        self.hierarchy = Hierarchy.of(
            setup_of_row,
            np.array([priors.centre(engine) for engine in self.labels.engine[first_rows]]),
            [_groups(self.labels.iloc[row], chips[row]) for row in first_rows],
        )
        self._shipped = np.array([not isinstance(one, Quirk) for one, _ in self.hierarchy.names])
        self._fitted_rows = _sample(self.labels)
        self._sample = published.take(self._fitted_rows)
        self._residuals = Residuals(self._sample.measurements, tuple(METRIC_WEIGHTS))

    def fit(self, left_out: np.ndarray | None = None) -> np.ndarray:
        """A fit from the priors. The parameters are as shipped: those of quirks are zero."""
        rows, labels = self._fitted_rows, self._sample.labels
        kept = np.ones(len(rows), bool) if left_out is None else ~left_out[rows]
        weights = np.zeros((len(self._residuals.metrics), len(rows)))
        for at, metric in enumerate(self._residuals.metrics):
            use = 1.0 if metric == "chip_power" else labels.use.map(USE_WEIGHTS)[kept]
            weights[at, kept] = METRIC_WEIGHTS[metric] * use * row_weights(labels[kept])
        hierarchy = replace(self.hierarchy, setup_of_row=self.hierarchy.setup_of_row[rows])
        return fit(self._residuals, hierarchy, weights, fading=FADING) * self._shipped

    def offsets(self, parameters: np.ndarray) -> dict[str, dict[str, float]]:
        """The offsets of z, by group and constant, as a file of constants holds them."""
        sizes, constants = self.hierarchy.moves.max(axis=0).toarray().ravel(), list(priors.PRIORS)
        by_group: dict[str, dict[str, float]] = {}
        for (group, at), offset in zip(self.hierarchy.names, sizes * parameters, strict=True):
            if rounded := round(float(offset), 3):
                by_group.setdefault(str(group), {})[constants[at]] = rounded
        return by_group
