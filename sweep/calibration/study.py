"""The shipped fit: how rows are weighed and grouped, and how models and chips are left out."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from sweep.calibration.fitting import Hierarchy, Residuals, fit
from sweep.calibration.measurements import Measurements
from sweep.calibration.scoring import CURRENT_SOURCES
from sweep.catalog import priors
from sweep.catalog.chips import Hardware
from sweep.catalog.engines import stack
from sweep.compute.progress import progress
from sweep.grid.rows import Rows

DATED_SOURCES = ("argonne",)
"""Software of 2024, which gets offsets of its own."""

NOT_SHIPPED = "~"
"""Marks groups that keep a quirk of some rows out of the shared offsets, and are then dropped."""

ROW_WEIGHT = 2.5
SOURCE_WEIGHTS = {"argonne": 0.06, "ml-energy": 0.5, "llama.cpp": 12.0, "cloudrift": 4.0}
METRIC_WEIGHTS = {"tpot": 1.0, "ttft": 0.08, "latency": 1.0, "throughput": 0.5, "chip_power": 0.6}


class Setup(NamedTuple):
    engine: str
    chip: Hardware
    kind: Hashable  # tells apart rows that share the two above


def setups_of(rows: Rows, kinds: Iterable[Hashable]) -> tuple[np.ndarray, list[Setup]]:
    """Each row's setup, as an index into the distinct ones."""
    order: dict[Hashable, tuple[int, Setup]] = {}
    codes = []
    for engine, chip, kind in zip(
        rows.values("engine"), rows.values("hardware"), kinds, strict=False
    ):
        setup = Setup(stack(engine, chip), chip, kind)
        codes.append(order.setdefault((setup.engine, chip.id, kind), (len(order), setup))[0])
    return np.array(codes), [setup for _, setup in order.values()]


def _groups(setup: Setup) -> dict[str, np.ndarray]:
    dated, checkpoint = cast(tuple[bool, str], setup.kind)
    groups = priors.groups(setup.engine, setup.chip)
    if checkpoint:
        groups[NOT_SHIPPED + checkpoint] = priors.CHECKPOINT_SPREAD
    if dated:
        groups[NOT_SHIPPED + setup.engine] = 2 * priors.SETUP_SPREAD
        groups[f"{NOT_SHIPPED}{setup.engine} on {setup.chip.vendor}"] = 2 * priors.SETUP_SPREAD
    return groups


class Study:
    def __init__(self, measurements: Measurements) -> None:
        self.measurements = measurements
        rows = measurements.rows
        self.frame = pd.DataFrame({
            "source": measurements.source,
            # Checkpoints of one shape count as one model, or its siblings would give it away.
            "model": [f"{model.parameters:.2g}" for model in rows.values("model")],
            "current": np.isin(measurements.source, CURRENT_SOURCES),
            "sparse": [one.active_parameters < one.parameters for one in rows.values("model")],
            "chip": [chip.id for chip in rows.values("hardware")],
            **{name: rows.values(name) for name in ("engine", "batching", "decoding")},
        })  # fmt: skip
        self.residuals = Residuals(measurements)
        # Each checkpoint routes to its experts in its own way, which its config does not tell.
        routes = self.frame.model.where(self.frame["sparse"] & self.frame.current, "")
        kinds = zip(self.frame.source.isin(DATED_SOURCES), routes, strict=True)
        setup_of_row, self.setups = setups_of(rows, kinds)
        start = np.array([priors.centre(setup.engine) for setup in self.setups])
        self.hierarchy = Hierarchy.of(setup_of_row, start, list(map(_groups, self.setups)))
        by_row = ROW_WEIGHT * self.frame.source.map(SOURCE_WEIGHTS).fillna(1)
        self.weights = np.outer([METRIC_WEIGHTS[name] for name in self.residuals.metrics], by_row)

    def fit(self, left_out: np.ndarray | None = None) -> np.ndarray:
        """The parameters as they are shipped: those of the other groups are zero."""
        weights = self.weights if left_out is None else self.weights * ~left_out
        shipped = [not group.startswith(NOT_SHIPPED) for group, _, _ in self.hierarchy.names]
        return fit(self.residuals, self.hierarchy, weights, fading=True) * shipped

    def errors(self, parameters: np.ndarray) -> np.ndarray:
        """`predicted / measured − 1`, by metric and row."""
        return np.expm1(self.residuals(self.hierarchy.by_row(parameters)))

    def held_out(self, column: str) -> np.ndarray:
        """The error of each row under a fit from scratch without its model, or without its chip."""
        current = self.frame.current.to_numpy()
        folds = self.frame[column][current].unique()
        errors = np.full(self.weights.shape, np.nan)
        for name in progress(folds, len(folds), f"Leaving out each {column}"):
            left_out = (self.frame[column] == name).to_numpy()
            errors[:, left_out & current] = self.errors(self.fit(left_out))[:, left_out & current]
        return errors
