"""A grid: settings, records and goals, checked once and resolved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.catalog.calibrations import Calibration, parse_calibration, read_calibration
from sweep.catalog.chips import Hardware
from sweep.catalog.workloads.sources import as_record, from_record
from sweep.catalog.workloads.workload import Workload
from sweep.errors import SweepError, at, quoted, unknown, warn
from sweep.grid.axes import Axis, Interval, parse_axis
from sweep.grid.definitions import define_records
from sweep.grid.formulas import Formula, parse_derived, storable
from sweep.grid.goals import Goals, parse_goals
from sweep.grid.recorded import TAGS, record_table
from sweep.grid.settings import REQUIRED, SETTINGS, VOICE_FIELDS, find_setting, folded_key
from sweep.grid.source import GridSource, Source, read_source
from sweep.grid.supplied import LENGTHS
from sweep.grid.values import Records

MAX_CONFIGURATIONS = 10**13
_SECTIONS = ("title", "settings", "hardware", "model", "workloads", "derived", "goals")


@dataclass(frozen=True)
class Grid:
    title: str
    # Every setting that is given or has a default, in the table's order. Beside a workload, the
    # lengths have no default.
    axes: dict[str, Axis]
    intervals: dict[str, Interval]
    given: frozenset[str]
    goals: Goals
    records: Records
    calibration: Calibration
    derived: dict[str, Formula] = field(default_factory=dict)

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(name for name, axis in self.axes.items() if axis.is_dimension)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[name].values) for name in self.dimensions)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_axes(self, axes: Mapping[str, Axis]) -> "Grid":
        """The grid with these axes added or replaced."""
        merged = {**self.axes, **axes}
        return replace(self, axes={name: merged[name] for name in SETTINGS if name in merged})

    def check_runnable(self, *, intervals: bool = False) -> None:
        for name in REQUIRED:
            if name not in self.axes:
                raise missing(name)
        if self.intervals and not intervals:
            raise SweepError(
                f"{next(iter(self.intervals))}: {{ min, max }} alone is an interval, which only "
                'a search with method = "gradient" takes. Add count or step to make it a range.'
            )
        if self.size > MAX_CONFIGURATIONS:
            raise SweepError(
                f"the grid has {self.size:.2g} configurations, over the limit of "
                f"{MAX_CONFIGURATIONS:.0e}. Shorten some axes, or search intervals by gradient."
            )

    def document(self) -> dict[str, Any]:
        """The grid as plain data with every record resolved, which `load_grid` reads anywhere."""
        settings: dict[str, Any] = {
            name: axis.labels if axis.is_dimension else axis.labels[0]
            for name, axis in self.axes.items()
        }
        for name, interval in self.intervals.items():
            low, high = interval.low, interval.high
            ends = (f"{low!r}x", f"{high!r}x") if interval.relative else (low, high)
            settings[name] = {"min": ends[0], "max": ends[1], "log": interval.log}
        if self.calibration.setups:
            settings["calibration"] = self.calibration.document()
        values = [value for axis in self.axes.values() for value in axis.values]
        workloads = {one.label: as_record(one) for one in values if isinstance(one, Workload)}
        optional = {"workloads": workloads, "derived": storable(self.derived)}
        return {name: table for name, table in optional.items() if table} | {
            "title": self.title,
            "settings": settings,
            "goals": self.goals.document(),
            "hardware": {
                chip.id: record_table(chip) for chip in values if isinstance(chip, Hardware)
            },
            "model": {
                model.label: record_table(model) | self.records.model_fields.get(model.label, {})
                for model in values
                if isinstance(model, Architecture)
            },
        }


def missing(name: str, *, in_table: bool = False) -> SweepError:
    example = {"model": "Qwen3-32B", "hardware": "h100-sxm"}[name]
    # Without spaces it suits a command line, as well as TOML and Python.
    mend = f'{"a column of that name, or " * in_table}{name}="{example}"'
    return SweepError(f"{name} is not set. Add {mend}; `sweep list` shows others.")


def load_grid(grid: GridSource | Source = None, settings: Mapping[str, Any] | None = None) -> Grid:
    """`settings` override the grid's own. Their paths start from the working folder."""
    source = read_source(grid)
    sections = _sections(source)
    records = define_records(source, sections["hardware"], sections["model"])
    for label, record in sections["workloads"].items():
        with at(source.place(f"workloads.{label}")):
            records.workloads[label] = from_record(label, record)
    here = replace(records, folder=Path())
    entries = {
        folded_key(key): (key, value, origin, known)
        for table, origin, known in (
            (sections["settings"], source, records),
            (settings or {}, Source({}), here),
        )
        for key, value in table.items()
    }

    derived = parse_derived(sections["derived"], lambda key: source.place(key, "derived"))
    if (added := entries.pop("derived", (None, None))[1]) is not None:
        derived |= parse_derived(added, lambda key: f"derived: {key}")

    calibration, parsed = Calibration(), {}
    for name, (key, value, origin, known) in entries.items():
        if value is None or name in TAGS:  # Tags come along with a point's coordinates.
            continue
        try:
            if name == "calibration":
                calibration = _calibration(value, known.folder)
            elif name == "workload" and known is here:
                parsed[name] = _named_again(value, here)
            else:
                parsed[name] = parse_axis(find_setting(key), value, known)
        except SweepError as error:
            raise SweepError(f"{origin.place(str(key), 'settings')}: {error}") from None

    with at(source.place("goals")):
        goals = parse_goals(sections["goals"])
    complete = _with_defaults(parsed, here)
    return Grid(
        title=str(sections["title"]),
        axes={name: axis for name, axis in complete.items() if isinstance(axis, Axis)},
        intervals={name: span for name, span in complete.items() if isinstance(span, Interval)},
        given=frozenset(parsed),
        goals=goals,
        records=here,
        calibration=calibration,
        derived=derived,
    )


def _sections(source: Source) -> dict[str, Any]:
    """Settings may also stand at the top, as they do in a flat dict."""
    sections: dict[str, Any] = {name: {} for name in _SECTIONS} | {"title": ""}
    for key, value in source.document.items():
        name = folded_key(key)
        name = "model" if name == "models" and isinstance(value, Mapping) else name
        if name == "title":
            sections[name] = value
        elif name in _SECTIONS and isinstance(value, Mapping):
            sections[name] |= value
        elif name in SETTINGS or name == "calibration" or not isinstance(value, Mapping):
            sections["settings"][key] = value
        else:
            with at(source.place(str(key))):
                raise unknown("table", str(key), _SECTIONS)
    return sections


def _named_again(value: object, records: Records) -> Axis | Interval:
    """A log that is named beside a result is read anew, if its file is still there."""
    gone = {name: one for name, one in records.workloads.items() if not Path(name).exists()}
    axis = parse_axis(SETTINGS["workload"], value, replace(records, workloads=gone))
    for workload in filter(None, getattr(axis, "values", ())):
        if records.workloads.get(workload.label, workload).digest != workload.digest:
            warn(f"{workload.label} has changed since the result was made, and is read anew.")
        records.workloads[workload.label] = workload
    return axis


def _calibration(value: object, folder: Path) -> Calibration:
    if isinstance(value, Calibration):
        return value
    if isinstance(value, Mapping):
        return parse_calibration(value)
    if isinstance(value, str | PathLike):
        return read_calibration(folder / Path(value).expanduser())
    raise SweepError(f"{quoted(value)} will not do. Give one file from `sweep calibrate`.")


def implied_task(names: set[str]) -> str | None:
    fields = {name for name in names if name in SETTINGS and SETTINGS[name].record == "task"}
    if not fields:
        return None
    if fields & set(VOICE_FIELDS) and fields - set(VOICE_FIELDS):
        raise SweepError(
            f"{', '.join(sorted(fields))} mix an agent's fields with those of voice. "
            'Say which you mean: task = "agent" or task = "voice".'
        )
    return "voice" if fields & set(VOICE_FIELDS) else "agent"


def _with_defaults(
    parsed: dict[str, Axis | Interval], records: Records
) -> dict[str, Axis | Interval]:
    defaults = {name: setting.default for name, setting in SETTINGS.items()}
    if "task" not in parsed:
        defaults["task"] = implied_task(set(parsed))
    if any(getattr(parsed.get("workload"), "values", ())):
        defaults |= dict.fromkeys(LENGTHS)
    return {
        name: parsed.get(name) or parse_axis(setting, defaults[name], records)
        for name, setting in SETTINGS.items()
        if name in parsed or defaults[name] is not None
    }


def check_one_configuration(grid: Grid) -> None:
    grid.check_runnable(intervals=True)
    for name in grid.dimensions:
        if len(grid.axes[name].values) > 1:
            raise SweepError(f"{name} has several values, and this takes one. Choose one of them.")
