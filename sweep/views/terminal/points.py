"""Points as a table: the settings that tell them apart, then their main results."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import pandas as pd
import xarray as xr

from sweep.catalog.calibrations import Calibration
from sweep.catalog.quality import STRATEGIES
from sweep.catalog.shapes import SHAPE_SETTINGS
from sweep.dataset.labels import POINT
from sweep.dataset.provenance import is_set, records_of, without_tags
from sweep.errors import listed
from sweep.grid.goals import Goals
from sweep.grid.grid import load_grid
from sweep.grid.recorded import stored_document
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import MISSING, amount, billions, figure, percent, trimmed
from sweep.views.terminal.provenance import (
    Basis,
    beyond_evidence,
    estimates_note,
    has_estimated_price,
    quality_basis,
    quality_note,
)
from sweep.views.terminal.records import as_records, point_frame
from sweep.views.terminal.scatter import Series
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import paragraph, paragraphs, screen

MOST_ROWS = 100

_LONGEST_HEADER = 9
_STRATEGY_COUNTS = ("strategy_samples", "strategy_rounds")
_ALWAYS_SHOWN = ("speed", "cost", "quality")
_SHOWN_IF_ROOM = ("task_time", "task_cost", "chips", "ttft", "ttft_p95")
_ALWAYS_NAMED = ("precision", "shard", "batch", "input_tokens", "output_tokens")
_PREFIXED = ("bytes", "bytes/s", "FLOP/s")
_SHORT_UNITS = {"1": "", "tokens/s": "tok/s"}
_QUALITY_SETTINGS = (
    "model",
    "model_quality",
    "model_scale",
    *SHAPE_SETTINGS,
    "benchmark",
    "reasoning",
)
_DOUBT = "±: four of five like measurements come this near in time per token."


class PointTable:
    """A dataset along `point`, ready to show. `shown` is always some rows of `frame`."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = without_tags(dataset)
        self.frame = point_frame(self.dataset)
        self.records = records_of(dataset)

    @cached_property
    def calibration(self) -> Calibration:
        stored = stored_document(self.dataset.attrs).get("settings", {}).get("calibration")
        return load_grid(settings={"calibration": stored}).calibration

    @cached_property
    def settings(self) -> list[str]:
        named = {*SETTINGS, *self.dataset.coords} - {POINT}
        return [name for name in self.frame if name in named]

    @cached_property
    def varying(self) -> list[str]:
        names = [name for name in self.settings if self.frame[name].nunique(dropna=False) > 1]
        if {"shard", "tp", "pp"} <= set(self.frame) and "auto" in str(set(self.frame["shard"])):
            names.append("shard")  # The table says what it stands for.
        return [name for name in self.settings if name in names]

    @property
    def scored(self) -> bool:
        return {"quality", "model", "benchmark", "reasoning"} <= set(self.frame)

    def telling(self, goals: Goals) -> list[str]:
        """The columns that tell deployments apart. Other settings may have had no effect."""
        kept = (*goals.names, "model", "hardware")
        idle = {POINT, *(name for name in self.settings if name not in kept)}
        return [name for name in self.frame if name not in idle]

    def unit(self, name: str) -> str:
        unit = str(self.dataset[name].attrs.get("units", ""))
        return _SHORT_UNITS.get(unit, unit)

    def as_records(self, format: str) -> str:
        """Every point as CSV or JSON."""
        frame = self.frame
        if self.scored:
            names = [name for name in _QUALITY_SETTINGS if name in frame]
            distinct = frame[names].drop_duplicates()
            bases = distinct.assign(quality_basis=list(map(str, self._bases(distinct))))
            frame = frame.merge(bases, how="left", on=names)
        return as_records(frame, format)

    def text(self, width: int) -> str:
        shown = self.frame.head(MOST_ROWS)
        notes = self.notes(shown)
        if len(shown) < len(self.frame):
            notes.insert(0, f"The first {len(shown)} of {len(self.frame):,} rows. "
                            "--format csv gives them all.")  # fmt: skip
        return screen(
            paragraph(self.shared_settings(), width),
            self.table(shown, Goals(), width),
            paragraphs(notes, width),
        )

    def shared_settings(self, besides: Sequence[str] = ()) -> str:
        """Those that all points have in common, but for lesser ones at their default."""
        first = self.frame.iloc[0]
        return "  ".join(
            f"{name}={setting_text(name, first[name])}"
            for name in self.settings
            if name not in (*self.varying, *besides)
            and is_set(first[name])
            and (first[name] != _default(name) or name in _ALWAYS_NAMED)
        )

    def table(self, shown: pd.DataFrame, goals: Goals, width: int) -> str:
        """What the goals name is shown whatever the width."""
        columns = [Column("#", list(map(str, shown[POINT])), numeric=True)]
        columns += [setting_column(name, shown) for name in self.varying]
        if not _runs(shown).all():
            columns.append(Column("status", list(map(str, shown["status"]))))
        elif "launchable" in shown and not shown["launchable"].all():
            columns.append(
                Column("launches", ["yes" if one else "no" for one in shown["launchable"]])
            )
        # A result that a limit fixes is the same in every row.
        fixed = {limit.name for limit in goals.subject_to if limit.comparison == "=="}
        needed = [*_ALWAYS_SHOWN, *(name for name in goals.names if name not in fixed)]
        offloads = "offload" in shown and "host_memory" in shown and shown["host_memory"].any()
        for name in dict.fromkeys([*needed, *["host_memory"] * bool(offloads), *_SHOWN_IF_ROOM]):
            if name in shown and name not in self.settings and shown[name].notna().any():
                unit = "" if self.unit(name) in _PREFIXED else self.unit(name)
                cells = self._cells(name, shown)
                header = f"{_folded(name, cells)}\n{unit}".strip()
                columns.append(Column(header, cells, numeric=True, optional=name not in needed))
        if "uncertainty" in shown:
            doubts = shown["uncertainty"].where(_runs(shown))
            marks = ["!" if reasons else " " for reasons in self._unmeasured(shown)]
            cells = [percent(doubt) + mark for doubt, mark in zip(doubts, marks, strict=True)]
            columns.append(Column("± ", cells, numeric=True))
        return table(columns, width)

    def notes(self, shown: pd.DataFrame) -> list[str]:
        rows = shown.to_dict("records")
        quality = quality_note(rows, self._bases(shown)) if self.scored else ""
        legend = f"{quality} {_DOUBT * ('uncertainty' in shown)}".strip()
        reasons = dict.fromkeys(reason for own in self._unmeasured(shown) for reason in own)
        beyond = f"! lies beyond the measurements: {listed(reasons)}." * bool(reasons)
        estimates = estimates_note(rows, self.records)
        if "cost" in shown and any(has_estimated_price(row, self.records) for row in rows):
            estimates = f"A cost with ~ rests on an estimated price. {estimates}"
        return [note for note in (legend, beyond, estimates) if note]

    def _unmeasured(self, shown: pd.DataFrame) -> list[list[str]]:
        if "uncertainty" not in shown:
            return []
        return [
            beyond_evidence(row, self.records, self.calibration) if runs else []
            for row, runs in zip(shown.to_dict("records"), _runs(shown), strict=True)
        ]

    def _bases(self, shown: pd.DataFrame) -> list[Basis]:
        return [quality_basis(row, self.records) for row in shown.to_dict("records")]

    def _wording(self, name: str) -> Callable[[float], str] | None:
        """For numbers that are not read as bare digits. The text holds the unit."""
        if name in ("quality", "task_success"):
            return partial(percent, decimals=1)
        if name in ("parameters", "active_parameters"):
            return billions
        return partial(amount, unit=self.unit(name)) if self.unit(name) in _PREFIXED else None

    def series(self, name: str) -> Series:
        """A variable as one axis of a plot."""
        wording, unit = self._wording(name), self.unit(name)
        title = f"{name} ({unit})" if unit and not wording else name
        return Series(title, self.frame[name].to_numpy(), wording or trimmed)

    def _cells(self, name: str, shown: pd.DataFrame) -> list[str]:
        values = shown[name]
        if not pd.api.types.is_numeric_dtype(values):
            return list(map(str, values))
        if name == "quality" and self.scored:
            return list(map(_quality_cell, values, self._bases(shown)))
        if name in ("cost", "task_cost"):
            marks = (has_estimated_price(row, self.records) for row in shown.to_dict("records"))
            pairs = zip(marks, values, strict=True)
            return ["~" * (mark and pd.notna(value)) + figure(value) for mark, value in pairs]
        if wording := self._wording(name):
            return [MISSING if pd.isna(value) else wording(value) for value in values]
        is_count = name in ("chips", "max_batch") or values.dtype.kind in "iu"
        return list(map(trimmed if is_count else figure, values))


def distinct_rows(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """One row for each combination of these columns."""
    # A precision that names the checkpoint's own says more than "native" does.
    vague = frame.get("precision", pd.Series("", frame.index)).eq("native")
    preferred = frame.loc[vague.sort_values(kind="stable").index]
    return preferred.drop_duplicates([name for name in frame if name in names]).sort_index()


def _default(name: str) -> object:
    return SETTINGS[name].default if name in SETTINGS else None


def _runs(shown: pd.DataFrame) -> pd.Series:
    return shown.get("status", pd.Series("ok", shown.index)).isin(["ok", 0])


def _quality_cell(value: float, basis: Basis) -> str:
    if pd.isna(value):
        return f"{MISSING:5}"
    return f"{'~' * basis.scaled}{100 * value:.1f}% {basis.mark:3}"


def setting_text(name: str, value: object) -> str:
    if not is_set(value):
        return MISSING
    if not pd.api.types.is_number(value):
        return str(value)
    number = float(value)  # type: ignore[arg-type]
    unit = SETTINGS[name].unit if name in SETTINGS else "1"
    if unit in (*_PREFIXED, "s"):
        return amount(number, unit).replace(" ", "")
    is_whole = number.is_integer() or number >= 1000
    return f"{number:.0f}" if is_whole and number < 1e15 else f"{number:.4g}"


def setting_column(name: str, shown: pd.DataFrame) -> Column:
    cells = [setting_text(name, value) for value in shown[name]]
    if name == "shard" and {"tp", "pp"} <= set(shown):
        cells = list(map(_resolved, cells, shown["tp"], shown["pp"]))
    if name in _STRATEGY_COUNTS and "strategy" in shown:
        used = (_is_used(name, kind) for kind in shown["strategy"])
        cells = [cell if kept else MISSING for cell, kept in zip(cells, used, strict=True)]
    numeric = pd.api.types.is_numeric_dtype(shown[name])
    return Column(_folded(name, cells), cells, numeric=numeric, shortens=name == "model")


def _is_used(name: str, strategy: str) -> bool:
    return strategy not in STRATEGIES or getattr(STRATEGIES[strategy], SETTINGS[name].field) > 1


def _folded(name: str, cells: Sequence[str]) -> str:
    """A long name over two lines, broken at the underscore nearest its middle."""
    breaks = [at + 1 for at, letter in enumerate(name) if letter == "_"]
    if not breaks or len(name) <= max([_LONGEST_HEADER, *map(len, cells)]):
        return name
    at = min(breaks, key=lambda at: max(at, len(name) - at))
    return f"{name[:at]}\n{name[at:]}"


def _resolved(label: str, tp: int, pp: int) -> str:
    if label == "auto":
        return f"auto=tp{tp}" + f"-pp{pp}" * (pp > 1)
    return "tp1-" * (label == "ppauto") + label.replace("ppauto", f"ppauto={pp}")
