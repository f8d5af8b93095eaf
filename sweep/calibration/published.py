"""The published measurements that ship with sweep, and the fit that each table feeds.

A table is a measurement table with two more columns. `source` names the people who measured.
`use` says what a row is good for:

- `scored`: current software, fully described. It is fitted, and counts in the published errors.
- `dated`: old software. It is fitted with offsets of its own, which are then dropped.
- `assumed`: a setting had to be assumed. It is fitted, and not scored.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweep.calibration.measurements import Measurements, read_measurements
from sweep.catalog import chips, models
from sweep.catalog.engines import engine_on
from sweep.catalog.fits import FIT_FILES

_DATA = Path(__file__).parent / "data"

FIXED_CONCURRENCY, OPEN_LOOP, DESKTOP = KINDS = (
    "fixed concurrency",
    "open loop",
    "desktops and PCIe",
)

SERIES = ["source", "engine", "chip", "shape", "precision"]
"""The labels that the rows of one series share."""


class Collection(NamedTuple):
    """One table, and the file of constants that is fitted to it alone."""

    name: str
    table: Path
    row_weight: float  # against the priors, which say more of the servers than of the desktops

    @property
    def fit_file(self) -> Path:
        return FIT_FILES[self.name]


SERVERS = Collection("servers", _DATA / "serving.csv", 4.5)
DESKTOPS = Collection("desktops", _DATA / "desktop.csv", 15.0)
COLLECTIONS = (SERVERS, DESKTOPS)


@dataclass(frozen=True)
class Published:
    table: pd.DataFrame  # as in the file
    measurements: Measurements
    labels: (
        pd.DataFrame
    )  # a row for each measurement: see `row_labels`, and `use`, `collection`, `weight`
    skipped: int  # rows whose model or chip is not in the catalogue

    def take(self, which: np.ndarray) -> "Published":
        table, labels = (
            own.iloc[which].reset_index(drop=True) for own in (self.table, self.labels)
        )
        return Published(table, self.measurements.take(which), labels, self.skipped)


def read_published(*collections: Collection, **settings: Any) -> Published:
    tables = [pd.read_csv(one.table).assign(collection=one.name) for one in collections]
    table = pd.concat(tables, ignore_index=True)
    weights = {one.name: one.row_weight for one in collections}
    known = table.model.map(models.in_catalog) & table.hardware.map(chips.in_catalog)
    table = table[known].reset_index(drop=True)
    measurements = read_measurements(table.drop(columns=["use", "collection"]), settings)
    labels = row_labels(measurements).assign(use=table.use, collection=table.collection)
    labels["weight"] = labels.collection.map(weights)
    return Published(table, measurements, labels, int((~known).sum()))


def row_labels(measurements: Measurements) -> pd.DataFrame:
    """What rows are grouped by, when they are weighed, left out or scored."""
    rows = measurements.rows
    hardware = rows.values("hardware")
    rates = rows.values("request_rate") if "request_rate" in rows.grid.axes else [None]
    in_open_loop = np.array([bool(rate) for rate in rates])
    on_desktop = [chip.memory_kind != "hbm" and chip.memory_kind != "sram" for chip in hardware]
    return pd.DataFrame({
        "source": measurements.source,
        "kind": np.where(in_open_loop, OPEN_LOOP, np.where(on_desktop, DESKTOP, FIXED_CONCURRENCY)),
        "engine": [engine.name for engine in map(engine_on, rows.values("engine"), hardware)],
        "chip": [chip.id for chip in hardware],
        # Checkpoints of one shape count as one model, or its siblings would give it away.
        "shape": [f"{model.parameters:.2g}" for model in rows.values("model")],
        **{name: rows.values(name) for name in ("precision", "batching", "decoding")},
    })  # fmt: skip
