"""A file of several grids that share settings and records: the roles of a task, or tiers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sweep.errors import SweepError, at, closest, quoted, unknown
from sweep.grid.axes import parse_axis
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid, load_grid
from sweep.grid.settings import SETTINGS, Setting, find_setting, folded_key
from sweep.grid.source import GridSource, Source, read_source

Parsed = TypeVar("Parsed")

MAX_SUBGRIDS = 16

_SHARED_TABLES = ("settings", "hardware", "model", "models", "derived", "goals")
_NOT_AXES = ("calibration", "derived")  # keywords that `load_grid` takes beside the settings
_NAME = re.compile(r"[^\W\d]\w{0,39}")


class SubgridKind(NamedTuple):
    """What the subgrids of a file stand for, and the keys that such a file adds to a grid's."""

    table: str  # "roles" for [roles.NAME]
    keys: tuple[str, ...]  # what a subgrid takes besides settings
    example: str
    other_tables: tuple[str, ...] = ()


class Entry(NamedTuple):
    value: Any
    place: str  # where it was given, for errors


@dataclass(frozen=True)
class Subgrid:
    """One role or tier."""

    name: str
    place: str
    entries: Mapping[str, Entry]  # the keys that are no settings, such as `calls`
    shared: Source  # the records, and the settings that the file gives this subgrid
    overrides: Mapping[str, Any]

    def read(self, key: str, parse: Callable[[Any], Parsed], default: Parsed) -> Parsed:
        if key not in self.entries:
            return default
        with at(self.entries[key].place):
            return parse(self.entries[key].value)

    @property
    def limits(self) -> Goals:
        return self.read("subject_to", lambda text: Goals().overridden(subject_to=text), Goals())

    def grid(self, defaults: Mapping[str, Any] | None = None) -> Grid:
        settings = {**(defaults or {}), **self.shared.document["settings"]}
        source = replace(self.shared, document={**self.shared.document, "settings": settings})
        grid = load_grid(source, self.overrides)
        with at(self.place):
            grid.check_runnable()
        return grid


@dataclass(frozen=True)
class Subgrids:
    common: Grid  # the title, records and goals, without settings
    subgrids: tuple[Subgrid, ...]
    tables: Mapping[str, Any]  # the kind's other tables
    source: Source


def read_subgrids(grid: GridSource, keywords: Mapping[str, Any], kind: SubgridKind) -> Subgrids:
    """Split a file into its subgrids, and check every setting where it stands.

    Each of these overrides those before it: `[settings]`, a subgrid's own table, a keyword, and a
    keyword that starts with the subgrid's name.
    """
    source = read_source(grid)
    keywords = {folded_key(key): value for key, value in keywords.items() if value is not None}
    own = (kind.table, *kind.other_tables)
    document = _document(source, kind) | {key: keywords.pop(key) for key in own if key in keywords}
    tables = {key: document.pop(key) for key in own if key in document}
    settings = _entries(source, "settings", document.pop("settings"))
    records = replace(source, document=document)
    common = load_grid(records)

    named = _named_tables(source, kind, tables.pop(kind.table, None))
    for key in keywords:
        _check_keyword(key, named, kind)
    subgrids = []
    for name, (header, table) in named.items():
        entries = settings | _entries(source, header, table)
        subgrids.append(_subgrid(name, source.place(header), entries, records, kind))
        _check_settings(entries, common, source.folder, kind)
    subgrids = [_overridden(subgrid, keywords, kind) for subgrid in subgrids]
    return Subgrids(common, tuple(subgrids), tables, source)


def _document(source: Source, kind: SubgridKind) -> dict[str, Any]:
    """The file's tables by name. Settings at its top level join `[settings]`, as in a grid."""
    document: dict[str, Any] = {"settings": {}}
    own = (kind.table, *kind.other_tables)
    for key, value in source.document.items():
        name, is_table = folded_key(key), isinstance(value, Mapping)
        name = kind.table if f"{name}s" == kind.table else name
        if name in (*own, *_SHARED_TABLES) and is_table:
            document[name] = document.get(name, {}) | dict(value)
        elif name in ("title", *own):
            document[name] = value
        elif name in SETTINGS or name == "calibration" or not is_table:
            document["settings"][key] = value
        else:
            with at(source.place(str(key))):
                raise unknown("table", str(key), (*own, "settings", "hardware", "model", "goals"))
    return document


def _entries(source: Source, header: str, table: Mapping[str, Any]) -> dict[str, Entry]:
    def place(key: str) -> str:
        found = source.place(key, header)
        return found if source.text or header == "settings" else f"{header}: {found}"

    return {folded_key(key): Entry(value, place(str(key))) for key, value in table.items()}


def _named_tables(source: Source, kind: SubgridKind, given: object) -> dict[str, tuple[str, Any]]:
    """By each subgrid's name: its header as typed, and its table."""
    mend = f"Write a table for each, such as {kind.example}."
    if not isinstance(given, Mapping) or not given:
        raise SweepError(f"{source.place(kind.table)}: none is named. {mend}")
    if len(given) > MAX_SUBGRIDS:
        raise SweepError(
            f"{source.place(kind.table)}: over the limit of {MAX_SUBGRIDS}. Give fewer."
        )
    named = {}
    for typed, table in given.items():
        name, header = folded_key(typed), f"{kind.table}.{typed}"
        if not isinstance(table, Mapping):
            raise SweepError(f"{source.place(str(typed), kind.table)}: not a table. {mend}")
        if not _NAME.fullmatch(name) or name in named:
            raise SweepError(
                f"{source.place(kind.table)}: {quoted(typed)} will not do as a name. "
                "Give each its own, of up to 40 letters, digits and dashes, starting with a letter."
            )
        named[name] = header, table
    return named


def _check_keyword(key: str, names: Mapping[str, Any], kind: SubgridKind) -> None:
    known = {*SETTINGS, *_NOT_AXES, *kind.keys}
    ends = [key.removeprefix(f"{name}_") for name in names if key.startswith(f"{name}_")]
    if not known & {key, *ends}:
        with at(key):
            _setting(ends[0] if ends else key, kind)


def _setting(key: str, kind: SubgridKind) -> Setting:
    if key not in SETTINGS and closest(key, kind.keys, cutoff=0.7):
        raise unknown("key", key, kind.keys)
    return find_setting(key)


def _check_settings(
    entries: Mapping[str, Entry], common: Grid, folder: Path, kind: SubgridKind
) -> None:
    """`load_grid` would do this too, but would look for the line in the wrong table."""
    records = replace(common.records, folder=folder)
    for key, (value, place) in entries.items():
        if key not in (*kind.keys, *_NOT_AXES) and value is not None:
            with at(place):
                parse_axis(_setting(key, kind), value, records)


def _subgrid(
    name: str, place: str, entries: Mapping[str, Entry], records: Source, kind: SubgridKind
) -> Subgrid:
    settings = {key: entry.value for key, entry in entries.items() if key not in kind.keys}
    shared = replace(records, document={**records.document, "settings": settings})
    return Subgrid(
        name, place, {key: entries[key] for key in kind.keys if key in entries}, shared, {}
    )


def _overridden(subgrid: Subgrid, keywords: Mapping[str, Any], kind: SubgridKind) -> Subgrid:
    known = (*SETTINGS, *_NOT_AXES, *kind.keys)
    given = {
        key: Entry(keywords[typed], typed)
        for prefix in ("", f"{subgrid.name}_")
        for key in known
        if (typed := prefix + key) in keywords and not (prefix and typed in known)
    }
    return replace(
        subgrid,
        entries={**subgrid.entries, **{key: given[key] for key in kind.keys if key in given}},
        overrides={key: entry.value for key, entry in given.items() if key not in kind.keys},
    )
