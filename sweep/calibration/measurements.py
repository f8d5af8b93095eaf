"""Measurement tables: rows of settings beside what was measured."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep.calibration.measurement_columns import (
    METRICS,
    TAILS,
)
from sweep.calibration.measurement_sources import LOAD, MeasurementSource, is_stated, joined_frame
from sweep.catalog import chips, models
from sweep.catalog.local import LOCAL
from sweep.compute.progress import announce
from sweep.errors import SweepError, listed, quoted, warn
from sweep.grid.auto_engine import with_needed_engines
from sweep.grid.columns import NameColumn
from sweep.grid.grid import Grid, load_grid
from sweep.grid.rows import Rows, is_blank, table_rows
from sweep.grid.settings import folded_key
from sweep.io.tables import Table
from sweep.io.tables.table import MAX_ROWS

UNCAPPED_BATCH = 256.0
"""The cap of an open-loop run whose file names none: the least of the engines' defaults."""


@dataclass(frozen=True)
class Measurements:
    rows: Rows
    measured: dict[str, np.ndarray]  # by metric; NaN where a row lacks it
    source: np.ndarray
    place: Callable[[int], str]
    unknown: dict[str, int]  # rows skipped, by the name that is not in the catalogue
    flagged: int  # rows skipped for their flag

    def take(self, which: np.ndarray) -> "Measurements":
        return replace(
            self,
            rows=self.rows.take(which),
            measured={name: values[which] for name, values in self.measured.items()},
            source=self.source[which],
            place=lambda row: self.place(int(which[row])),
        )


def read_measurements(
    source: MeasurementSource, settings: dict[str, Any], most_rows: int = MAX_ROWS
) -> Measurements:
    """`settings` say what the files do not, and replace what they do."""
    settings = dict(settings)
    grid = load_grid(settings.pop("grid", None), settings)
    overridden = {folded_key(key) for key, value in settings.items() if value is not None}
    frame = joined_frame(source, grid, most_rows)
    if "lengths" in overridden:
        frame = frame.drop(columns=["input_cv", "output_cv"], errors="ignore")
    flagged = frame.flag.to_numpy(bool)
    strangers = _strangers(frame.drop(columns=list(overridden), errors="ignore"), grid)
    unknown = strangers[~flagged].value_counts().to_dict()
    if not (kept := ~flagged & strangers.isna().to_numpy()).any():
        raise SweepError(f"{frame.place[0]}: {_why_none(unknown)}")
    frame = _with_a_load(frame[kept], grid)
    columns = {str(name): frame[name].to_numpy() for name in frame}
    table = Table(columns, {}, len(frame), prefix="", numbers=columns["place"])
    return Measurements(
        rows=rows_with_engines(table_rows(table, grid, overridden)),
        measured=_measured(frame, grid),
        source=frame.source.to_numpy(object),
        place=table.place,
        unknown=unknown,
        flagged=int(flagged.sum()),
    )


def rows_with_engines(rows: Rows) -> Rows:
    """A row is fitted under the engine that its format needs, though it says `auto`."""
    given = rows.columns()
    if (words := with_needed_engines(given)["engine"]) is given["engine"]:
        return rows
    assert isinstance(words, NameColumn)
    places = np.broadcast_to(words.index, rows.count)
    return rows.with_values("engine", [words.values[place] for place in places])


def _why_none(unknown: dict[str, int]) -> str:
    if not unknown:
        return "every row is flagged as queueing or the like. Measure below the server's limit."
    return (
        f"no row is left, because {quoted(next(iter(unknown)))} is not in the catalogue. "
        "Say what it is with model=... or hardware=..., or define it in a grid (grid=, --grid)."
    )


def _measured(frame: pd.DataFrame, grid: Grid) -> dict[str, np.ndarray]:
    """The formulas give percentiles only at a request rate."""
    measured = {name: frame[name].to_numpy(float) for name in METRICS if name in frame}
    for name in measured.keys() & TAILS:
        measured[name] = np.where(is_stated(frame, grid, "request_rate"), measured[name], np.nan)
        if np.isnan(measured[name]).all():
            del measured[name]
    if all(np.isnan(values).all() for values in measured.values()):
        raise SweepError(
            f"{frame.place.iloc[0]}: nothing is measured. Add a column of the mean ttft, tpot, "
            "latency or throughput."
        )
    return measured


def _with_a_load(frame: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Without the rows whose batch or lengths are blank. No default could stand in for those."""
    uncapped = is_stated(frame, grid, "request_rate") & ~is_stated(frame, grid, "batch")
    if uncapped.any():
        announce(
            f"{frame.place[uncapped].iloc[0]}: a run at a request rate that states no batch is "
            f"taken to have a cap of {UNCAPPED_BATCH:g}."
        )
        caps = frame.reindex(columns=["batch"]).batch
        frame = frame.assign(batch=caps.mask(uncapped, UNCAPPED_BATCH))
    for name in LOAD:
        if (blank := ~is_stated(frame, grid, name)).any():
            places, mend = listed(frame.place[blank], 4), "Fill it in."
            if blank.all():
                raise SweepError(f"{places}: {name} is blank. {mend}")
            warn(f"{places}: left out, since {name} is blank. {mend}")
            frame = frame[~blank]
    return frame


def _strangers(frame: pd.DataFrame, grid: Grid) -> pd.Series:
    """For each row, any model or chip that it names and that is not here, without going online."""
    defined = {name.casefold() for name in (*grid.records.models, *grid.records.chips, LOCAL)}

    def model_known(name: str) -> bool:
        return models.in_catalog(name) or name.endswith((".json", ".gguf")) or _exists(name)

    found = pd.Series(None, frame.index, dtype=object)
    for column, known in (("hardware", chips.in_catalog), ("model", model_known)):
        for name in frame.reindex(columns=[column])[column].dropna().unique():
            is_here = is_blank(column, name, grid.records) or str(name).casefold() in defined
            if not (is_here or known(str(name))):
                found[frame[column] == name] = str(name)
    return found


def _exists(name: str) -> bool:
    try:
        return (Path(name).expanduser() / "config.json").is_file()
    except (OSError, ValueError, RuntimeError):
        return False
