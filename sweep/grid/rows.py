"""A table's rows as configurations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sweep.errors import SweepError, at, closest, quoted, warn
from sweep.grid.axes import Axis
from sweep.grid.columns import Column, column
from sweep.grid.grid import Grid, implied_task, missing
from sweep.grid.settings import DEGREES, OTHER_NAMES, REQUIRED, SETTINGS, folded_key
from sweep.grid.supplied import LENGTHS
from sweep.grid.values import CHIP_SETTINGS, MODEL_SETTINGS, Records, parse_value
from sweep.io.tables import Table, is_gap

NAMED = tuple(name for name, setting in SETTINGS.items() if not setting.numeric)


@dataclass(frozen=True)
class Rows:
    """Row `r` has the value `grid.axes[name].values[codes[name][r]]`, or the grid's fixed one."""

    grid: Grid
    codes: dict[str, np.ndarray]
    count: int

    def take(self, which: np.ndarray) -> "Rows":
        codes = {name: codes[which] for name, codes in self.codes.items()}
        return Rows(self.grid, codes, len(which))

    def columns(self) -> dict[str, Column]:
        return {
            name: column(name, axis.values, self.codes.get(name, np.zeros((), int)))
            for name, axis in self.grid.axes.items()
        }

    def values(self, name: str) -> list[Any]:
        values = self.grid.axes[name].values
        return [values[code] for code in self.codes.get(name, [0] * self.count)]

    def value(self, name: str, row: int = 0) -> Any:
        """None for a setting that is not set."""
        axis, codes = self.grid.axes.get(name), self.codes.get(name)
        return axis and axis.values[0 if codes is None else codes[row]]

    def with_values(self, name: str, values: Sequence[Any]) -> "Rows":
        """These rows, each with its own value of one setting."""
        distinct = {value: code for code, value in enumerate(dict.fromkeys(values))}
        grid = self.grid.with_axes({name: Axis(tuple(distinct), is_dimension=True)})
        codes = np.array([distinct[value] for value in values], int)
        return Rows(grid, self.codes | {name: codes}, self.count)


def grid_rows(grid: Grid, places: np.ndarray) -> Rows:
    """The configurations at these flat indices of a grid."""
    index = np.unravel_index(places, grid.shape or (1,))
    return Rows(grid, dict(zip(grid.dimensions, index, strict=False)), len(places))


def table_rows(table: Table, grid: Grid, overridden: Collection[str]) -> Rows:
    """The grid fills empty cells and absent columns. `overridden` settings replace columns."""
    names = [name for name in SETTINGS if name in table.columns and name not in overridden]
    for name in grid.given - set(names):
        if name in grid.intervals or (name in grid.axes and grid.axes[name].is_dimension):
            raise SweepError(f"{name}: beside a table, give one value. Or add it as a column.")
    if "workload" in names:
        defaulted = set(LENGTHS) - grid.given
        grid = replace(grid, axes={k: axis for k, axis in grid.axes.items() if k not in defaulted})
    axes, codes = dict(grid.axes), {}
    for name in names:
        axes[name], codes[name] = _column(table, name, grid)
    if "task" not in axes and any(SETTINGS[name].record == "task" for name in names):
        axes["task"], codes["task"] = _implied_tasks(axes, codes)
    for name in REQUIRED:
        if name not in axes:
            with at(table.place(0)):
                raise missing(name, in_table=True)
    ordered = {name: axes[name] for name in SETTINGS if name in axes}
    return Rows(replace(grid, axes=ordered, intervals={}), codes, table.rows)


def _column(table: Table, name: str, grid: Grid) -> tuple[Axis, np.ndarray]:
    codes, cells = pd.factorize(table.columns[name], use_na_sentinel=False)
    unit, fallback = table.units.get(name, ""), grid.axes.get(name)
    values = []
    for code, cell in enumerate(cells.tolist()):
        try:
            if not is_blank(name, cell, grid.records):
                typed = f"{cell!r} {unit}" if unit and isinstance(cell, float) else cell
                values.append(parse_value(SETTINGS[name], typed, grid.records))
            elif fallback is not None and not fallback.is_dimension:
                values.append(fallback.values[0])
            elif name in REQUIRED:
                raise SweepError("the cell is empty. Fill it, or remove the row.")
            else:
                values.append(_default(name, grid))
        except SweepError:
            with at(f"{table.place(int(np.argmax(codes == code)))}: {name}"):
                raise
    return Axis(tuple(values), is_dimension=True), codes


def is_blank(name: str, cell: object, records: Records) -> bool:
    """`NA` marks an empty cell, unless the grid defines a model or chip of that name."""
    if isinstance(cell, str):
        is_record = name in (*MODEL_SETTINGS, *CHIP_SETTINGS)
        return is_gap(cell) and not (is_record and cell in (*records.models, *records.chips))
    return bool(pd.isna(cell))


def _default(name: str, grid: Grid) -> Any:
    if name in LENGTHS:
        return None  # the grid has none, so the row's workload supplies it
    return parse_value(SETTINGS[name], SETTINGS[name].default, grid.records)


def _implied_tasks(axes: dict[str, Axis], codes: dict[str, np.ndarray]) -> tuple[Axis, np.ndarray]:
    fields = [name for name in codes if SETTINGS[name].record == "task"]
    filled = [np.array([v is not None for v in axes[name].values])[codes[name]] for name in fields]
    patterns, task_codes = np.unique(np.transpose(filled), axis=0, return_inverse=True)
    tasks = tuple(implied_task(set(np.array(fields)[pattern])) for pattern in patterns)
    return Axis(tasks, is_dimension=True), task_codes.ravel()


def warn_of_slips(table: Table, harmless: Collection[str]) -> None:
    """Name each column that is passed over though it looks like a setting that is absent."""
    absent = [name for name in SETTINGS if name not in table.columns]
    for header in table.columns:
        key = folded_key(header)
        if key in SETTINGS or (key in harmless and key not in DEGREES):
            continue
        meant = "shard" if key in DEGREES else OTHER_NAMES.get(key)
        meant = meant or next(iter(closest(key, SETTINGS, cutoff=0.8)), None)
        if meant in absent:
            warn(f"column {quoted(header)} is not a setting, and is passed over. Is it {meant!r}?")
