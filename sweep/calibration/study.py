"""The shipped fit: how rows are weighed and grouped, and how models and chips are left out."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep.calibration.fitting import Hierarchy, Residuals, fit
from sweep.calibration.measurements import Measurements
from sweep.calibration.scoring import CURRENT_SOURCES
from sweep.catalog import priors
from sweep.catalog.chips import Hardware
from sweep.catalog.engines import stack
from sweep.compute.progress import progress


DATED_SOURCES = ("argonne",)
"""Software of 2024. It gets offsets of its own, which are not shipped."""

SERIES_WEIGHT = 4.0
SOURCE_WEIGHTS = {"argonne": 0.25, "ml-energy": 0.5, "llama.cpp": 3.0}
METRIC_WEIGHTS = {"tpot": 1.0, "ttft": 0.3, "latency": 1.0, "throughput": 0.5, "chip_power": 0.3}


class Setup(NamedTuple):
    engine: str
    chip: Hardware
    dated: str = ""


def setups_of(measurements: Measurements, *, dated: bool) -> tuple[np.ndarray, list[Setup]]:
    """Each row's setup, as an index into the distinct ones."""
    rows = measurements.rows
    sources = [name if dated and name in DATED_SOURCES else "" for name in measurements.source]
    chosen = list(zip(rows.values("engine"), rows.values("hardware"), sources, strict=True))
    keys = [(stack(engine, chip), chip.id, source) for engine, chip, source in chosen]
    distinct = {key: Setup(key[0], row[1], key[2]) for key, row in zip(keys, chosen, strict=True)}
    order = {key: at for at, key in enumerate(distinct)}
    return np.array([order[key] for key in keys]), list(distinct.values())


def _groups(setup: Setup) -> dict[str, np.ndarray]:
    groups = priors.groups(setup.engine, setup.chip)
    if setup.dated:
        groups[f"dated {setup.engine}"] = 2 * priors.SETUP_SPREAD
        groups[f"dated {setup.engine} on {setup.chip.vendor}"] = priors.SETUP_SPREAD
    return groups


class Study:
    def __init__(self, measurements: Measurements) -> None:
        self.measurements = measurements
        rows = measurements.rows
        self.frame = pd.DataFrame({
            "source": measurements.source,
            # Checkpoints of one shape count as one model, or its siblings would give it away.
            "model": [f"{model.parameters:.2g}" for model in rows.values("model")],
            "chip": [chip.id for chip in rows.values("hardware")],
            **{name: rows.values(name) for name in ("engine", "batching", "decoding")},
        })  # fmt: skip
        self.residuals = Residuals(measurements)
        setup_of_row, self.setups = setups_of(measurements, dated=True)
        start = np.tile(priors.CENTRE, (len(self.setups), 1))
        self.hierarchy = Hierarchy.of(setup_of_row, start, list(map(_groups, self.setups)))

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Rows of one series share their errors, so a series counts as the root of its size."""
        frame = self.frame
        size = frame.groupby(list(frame.columns)).source.transform("size")
        by_row = SERIES_WEIGHT / np.sqrt(size) * frame.source.map(SOURCE_WEIGHTS).fillna(1)
        return np.outer([METRIC_WEIGHTS[name] for name in self.residuals.metrics], by_row)

    def fit(self, left_out: np.ndarray | None = None) -> np.ndarray:
        weights = self.weights if left_out is None else self.weights * ~left_out
        return fit(self.residuals, self.hierarchy, weights)

    def errors(self, parameters: np.ndarray) -> np.ndarray:
        """`predicted / measured − 1`, by metric and row."""
        return np.expm1(self.residuals(self.hierarchy.by_row(parameters)))

    def held_out(self, column: str, names: Iterable[str] | None = None) -> np.ndarray:
        """The error of each row under a fit from scratch without its model, or without its chip."""
        current = self.frame.source.isin(CURRENT_SOURCES)
        folds = list(self.frame[column][current].unique() if names is None else names)
        errors = np.full(self.weights.shape, np.nan)
        for name in progress(folds, len(folds), f"Leaving out each {column}"):
            left_out = (self.frame[column] == name).to_numpy()
            errors[:, left_out & current] = self.errors(self.fit(left_out))[:, left_out & current]
        return errors
