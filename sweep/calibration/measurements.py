"""Measurement tables: rows of settings beside what was measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sweep.calibration.clients import is_client_file, read_client_file
from sweep.catalog import chips, models
from sweep.compute.points import TableSource
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at, quoted
from sweep.grid.grid import Grid, load_grid
from sweep.grid.rows import NAMED, Rows, table_rows, warn_of_slips
from sweep.grid.settings import SETTINGS, folded_key
from sweep.grid.units import quantity, unit_size
from sweep.io.tables import KnownHeaders, Table, read_table

MeasurementSource: TypeAlias = TableSource | Sequence[str | PathLike[str]]

SHIPPED_TABLE = Path(__file__).parent / "data" / "serving.csv"
METRICS = ("tpot", "ttft", "latency", "throughput", "chip_power")
UNCAPPED_BATCH = 256.0
"""The cap of an open-loop run whose file names none: the least of the engines' defaults."""

FIXED_LENGTH_SOURCES = ("aiconfigurator", "cloudrift", "tpu-recipes")
"""Published runs whose requests were all alike, though their tables do not say so."""

_KNOWN = (*SETTINGS, *METRICS, "chip_watts", "source", "flag")
_HEADERS = KnownHeaders(_KNOWN, text=(*NAMED, "source"))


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


@dataclass(frozen=True, eq=False)
class _Joined(Table):
    """Rows of several tables, each of which remembers its place."""

    places: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        return self.places[row]


def read_measurements(source: MeasurementSource | None, settings: dict[str, Any]) -> Measurements:
    """`settings` say what the files do not, and replace what they do."""
    settings = dict(settings)
    grid = load_grid(settings.pop("grid", None), settings)
    overridden = {folded_key(key) for key, value in settings.items() if value is not None}
    frame, places = _joined(SHIPPED_TABLE if source is None else source)
    if not any(name in frame and frame[name].notna().any() for name in METRICS):
        raise SweepError(
            f"{places[0]}: nothing is measured. Add a column ttft, tpot, latency or throughput."
        )
    if "request_rate" in frame and "batch" not in grid.given:
        uncapped = frame.request_rate.notna() & frame.reindex(columns=["batch"]).batch.isna()
        frame.loc[uncapped, "batch"] = UNCAPPED_BATCH

    if (alike := frame.source.isin(FIXED_LENGTH_SOURCES)).any() and "lengths" not in frame:
        frame["lengths"] = np.where(alike, "fixed", "varied").astype(object)

    flagged = frame.reindex(columns=["flag"]).flag.notna().to_numpy()
    strangers = _strangers(frame.drop(columns=list(overridden), errors="ignore"), grid)
    unknown = strangers[~flagged].value_counts().to_dict()
    kept = np.flatnonzero(~flagged & strangers.isna().to_numpy())
    if len(kept) == 0:
        raise SweepError(f"{places[0]}: {_why_none(unknown)}")
    frame = frame.iloc[kept]
    columns = {str(name): frame[name].to_numpy() for name in frame}
    table = _Joined(columns, {}, len(frame), places=tuple(places[row] for row in kept))
    return Measurements(
        rows=table_rows(table, grid, overridden),
        measured={name: frame[name].to_numpy(float) for name in METRICS if name in frame},
        source=frame.source.to_numpy(object),
        place=table.place,
        unknown=unknown,
        flagged=int(flagged.sum()),
    )


def _why_none(unknown: dict[str, int]) -> str:
    if not unknown:
        return "every row is flagged as queueing or the like. Measure below the server's limit."
    return (
        f"no row is left, because {quoted(next(iter(unknown)))} is not in the catalogue. "
        "Say what it is with model=... or hardware=..., or define it in a grid (grid=, --grid)."
    )


def _joined(source: MeasurementSource) -> tuple[pd.DataFrame, list[str]]:
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise SweepError("measurements: the list is empty. Give at least one file.")
    frames, places = zip(*map(_frame, sources), strict=True)
    return pd.concat(frames, ignore_index=True), [place for some in places for place in some]


def _frame(source: Any) -> tuple[pd.DataFrame, list[str]]:
    """One source in base units, with the place of each row."""
    is_path = isinstance(source, str | PathLike)
    if is_path and is_client_file(path := Path(source).expanduser()):
        table = read_table(pd.DataFrame(read_client_file(path)), _HEADERS)
        places = [f"{path}, run {row + 1}" for row in range(table.rows)]
    else:
        table = read_table(source, _HEADERS)
        warn_of_slips(table, harmless=(*RESULTS, *_KNOWN))
        places = [table.place(row) for row in range(table.rows)]
    frame = pd.DataFrame({name: _cells(table, name) for name in _KNOWN if name in table.columns})
    if "chip_watts" in frame:
        frame["chip_power"] = frame.pop("chip_watts")
    name = Path(source).name if is_path else "table"
    frame["source"] = frame.reindex(columns=["source"]).source.astype(object).fillna(name).map(str)
    return frame, places


def _cells(table: Table, name: str) -> np.ndarray:
    cells, unit = table.columns[name], table.units.get(name, "")
    metric = "chip_power" if name == "chip_watts" else name
    if metric not in METRICS:
        typed = [f"{cell} {unit}" if unit and _is_number(cell) else cell for cell in cells]
        return np.array(typed, object) if unit else cells
    with at(f"column {name}"):
        size = unit_size(unit, RESULTS[metric].unit)
    values = np.full(table.rows, np.nan)
    for row in np.flatnonzero(pd.notna(cells)).tolist():
        with at(f"{table.place(row)}: {name}"):
            cell = cells[row]
            values[row] = quantity(cell, RESULTS[metric].unit) * (size if _is_number(cell) else 1)
            if values[row] <= 0:
                raise SweepError(f"{values[row]:g} cannot have been measured. Empty the cell.")
    return values


def _is_number(cell: object) -> bool:
    return isinstance(cell, float) and not np.isnan(cell)


def _strangers(frame: pd.DataFrame, grid: Grid) -> pd.Series:
    """For each row, any model or chip that it names and that is not here, without going online."""
    defined = {name.casefold() for name in (*grid.records.models, *grid.records.chips)}

    def model_known(name: str) -> bool:
        return models.in_catalog(name) or name.endswith(".json") or _exists(name)

    found = pd.Series(None, frame.index, dtype=object)
    for column, known in (("hardware", chips.in_catalog), ("model", model_known)):
        for name in frame.reindex(columns=[column])[column].dropna().unique():
            if str(name).casefold() not in defined and not known(str(name)):
                found[frame[column] == name] = str(name)
    return found


def _exists(name: str) -> bool:
    try:
        return (Path(name).expanduser() / "config.json").is_file()
    except (OSError, ValueError, RuntimeError):
        return False
