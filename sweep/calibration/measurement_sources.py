"""Tables and clients' files, read and joined into one frame of settings and metrics."""

import os
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sweep.calibration.clients import is_client_file, read_client_file
from sweep.calibration.clients.llama_bench import LAYER_COUNT, OFFLOAD_FLAG
from sweep.calibration.measurement_columns import (
    MEASUREMENT_HEADERS,
    measurement_frame,
)
from sweep.catalog import models
from sweep.compute.points import TableSource
from sweep.compute.progress import announce
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, listed, quoted, warn
from sweep.grid.grid import Grid
from sweep.grid.rows import warn_of_slips
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import LENGTHS
from sweep.io.tables import Table, is_unset, read_table
from sweep.physics.placement.offload import share_of_first

MeasurementSource: TypeAlias = TableSource | Sequence[str | PathLike[str]]

LOAD = ("batch", *LENGTHS)


def joined_frame(source: MeasurementSource, grid: Grid, most_rows: int) -> pd.DataFrame:
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise SweepError("measurements: the list is empty. Give at least one file.")
    frames = []
    for one in sources:
        frames.append(_frame(one, grid, most_rows))
        if sum(map(len, frames)) > most_rows:
            raise SweepError(f"more than the limit of {most_rows:,} rows. Give a sample of them.")
    return pd.concat(frames, ignore_index=True)


def _frame(source: Any, grid: Grid, most_rows: int) -> pd.DataFrame:
    """One source in base units, with each row's `place`, `source` and whether it has a `flag`."""
    is_path = isinstance(source, str | PathLike)
    if is_path and is_client_file(path := Path(os.path.expanduser(source))):  # noqa: PTH111
        frame = _client_frame(path, grid)
    else:
        frame = _table_frame(read_table(source, MEASUREMENT_HEADERS, most_rows), grid)
    labels = frame.reindex(columns=["source", "flag"]).astype(object)
    return frame.assign(
        source=labels.source.fillna(Path(source).name if is_path else "table").map(str),
        flag=~is_unset(labels.flag.to_numpy()),
    )


def _client_frame(path: Path, grid: Grid) -> pd.DataFrame:
    frame = pd.DataFrame(read_client_file(path))
    frame["place"] = [f"{path}, run {row + 1}" for row in range(len(frame))]
    if "model" in grid.given and "model" in frame and frame.model.nunique() > 1:
        named = listed(map(quoted, frame.model.dropna().unique()))
        warn(f"{path} holds runs of {named}, and all are taken as the one model that is given.")
    if LAYER_COUNT in frame:
        frame = _with_offload_shares(frame, grid).drop(columns=LAYER_COUNT)
    if "flag" in frame and (on_host := frame.flag == OFFLOAD_FLAG).any():
        if "offload" in grid.given:
            return frame.assign(flag=frame.flag.mask(on_host))
        cause = (
            f"{frame.place[on_host].iloc[0]}: part of the model may have run on the host. "
            "Give that share as offload=..., or offload=0 if the chip held every layer."
        )
        if on_host.all():
            raise SweepError(cause)
        warn(cause)
    return frame


def _with_offload_shares(frame: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """llama-bench counts layers, and `offload` is a share of the model's."""
    for row, run in frame[frame[LAYER_COUNT].notna()].iterrows():
        if "model" in grid.given:
            model = grid.axes["model"].values[0].numbers()
        elif models.in_catalog(name := str(run.get("model"))):
            model = grid.records.model(name).numbers()
        else:
            continue
        count = run[LAYER_COUNT]
        if run.offload_kind == "layers":
            count = model.layers + 1 - count  # -ngl counts those on the chip, and the head
        frame.loc[row, ["offload", "flag"]] = share_of_first(model, run.offload_kind, count), None
    return frame


def _table_frame(table: Table, grid: Grid) -> pd.DataFrame:
    frame, used = measurement_frame(table)
    frame["place"] = [table.place(row) for row in range(table.rows)]
    place = table.prefix.rpartition(",")[0] or "The table"
    passed_over = {key: cells for key, cells in table.columns.items() if key not in used}
    if passed_over or any(table.headers[name] != name for name in used):
        as_shard = " Those counts give shard." * ("shard" in frame and "shard" not in used)
        announce(f"{place}: {table.usage(used)}{as_shard}")
    kept = {str(name): frame[name].to_numpy() for name in frame}
    warn_of_slips(replace(table, columns=kept | passed_over), harmless=(*RESULTS, *kept))
    for name in LOAD:
        is_needed = ~is_stated(frame, grid, name) & ~(
            is_stated(frame, grid, "request_rate") & (name == "batch")
        )
        if name not in frame and np.any(is_needed):
            frame[name] = np.where(is_needed, _in_place_of(name, place, passed_over), np.nan)
    return frame


def _in_place_of(name: str, place: str, passed_over: dict[str, np.ndarray]) -> Any:
    """The default of a setting that has no column, unless some other column could be it."""
    mend = f"Name a column {name}, or give {name}=..."
    counts = [
        quoted(header)
        for header, cells in passed_over.items()
        if cells.dtype == float and (cells >= 1).any() and header not in RESULTS
    ]
    if counts:
        raise SweepError(f"{place}: no column gives {name}. Passed over: {listed(counts)}. {mend}")
    warn(f"{place}: no column gives {name}, so it is taken as {SETTINGS[name].default}. {mend}")
    return SETTINGS[name].default


def is_stated(frame: pd.DataFrame, grid: Grid, name: str) -> np.ndarray:
    """Whether each row has a setting: from its cell, from the caller, or from its workload."""
    stated = frame.reindex(columns=[name])[name].notna().to_numpy()
    is_given = name in grid.given and getattr(grid.axes.get(name), "values", ()) != (None,)
    return stated | is_given | (name in LENGTHS and is_stated(frame, grid, "workload"))
