"""One value of one setting: from what a user typed to what it stands for, and back to a label."""

import re
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.catalog.chips import Hardware, find_chip
from sweep.catalog.engines import ENGINES
from sweep.catalog.local import LOCAL, is_local, local_chip
from sweep.catalog.models import find_model
from sweep.catalog.precisions import OTHER_SPELLINGS
from sweep.catalog.scores import BENCHMARKS
from sweep.catalog.workloads.sources import find_workload
from sweep.catalog.workloads.workload import Workload
from sweep.errors import SweepError, quoted, unknown, warn
from sweep.grid.settings import Setting
from sweep.grid.shards import Layout, parse_layout
from sweep.grid.slips import likely_slip
from sweep.grid.units import has_unit, multiple, quantity

MODEL_SETTINGS = ("model", "decoding_draft")
CHIP_SETTINGS = ("hardware", "prefill_hardware")
SHARD_SETTINGS = ("shard", "prefill_shard")
MOST_MULTIPLE = 1e6

_EXAMPLES = {"bytes": "80 GB", "bytes/s": "3 TB/s", "FLOP/s": "989 TFLOP/s"}
_SYNONYMS = {"true": "on", "false": "off", **OTHER_SPELLINGS}
_SYNONYMS |= {other: name for name, engine in ENGINES.items() for other in engine.spellings}


@dataclass(frozen=True)
class Multiple:
    """This many times each record's own value."""

    factor: float


@dataclass
class Records:
    """The records that a grid defines, and the folder that its paths start from."""

    folder: Path = field(default_factory=Path)
    models: dict[str, Architecture] = field(default_factory=dict)
    chips: dict[str, Hardware] = field(default_factory=dict)
    model_fields: dict[str, dict[str, float]] = field(default_factory=dict)  # by model's label
    workloads: dict[str, Workload] = field(default_factory=dict)  # as a result recorded them
    slipped: set[str] = field(default_factory=set)  # settings whose unit has been warned of

    def model(self, name: str) -> Architecture:
        found = _by_name(self.models, name) or find_model(name, self.folder)
        return self.models.get(found.label, found)

    def chip(self, name: str) -> Hardware:
        if is_local(name) and not _by_name(self.chips, name):
            self.chips[LOCAL] = local_chip()
        found = _by_name(self.chips, name) or find_chip(name)
        return self.chips.get(found.id, found)

    def workload(self, source: object) -> Workload:
        recorded = self.workloads.get(source) if isinstance(source, str) else None
        return recorded or find_workload(source, self.folder)


def _letters(text: str) -> str:
    return re.sub(r"[\s_.-]", "", text.casefold())


def _by_name(defined: dict[str, Any], name: str) -> Any:
    alike = (record for key, record in defined.items() if key.casefold() == name.casefold())
    return defined.get(name) or next(alike, None)


def _word(value: object, words: tuple[str, ...]) -> str | None:
    text = _letters(str(value)) if isinstance(value, str | bool) else ""
    synonyms = {other: word for other, word in _SYNONYMS.items() if word in words}
    spellings = synonyms | {word: word for word in words}
    return {_letters(spelling): word for spelling, word in spellings.items()}.get(text)


def check_range(setting: Setting, number: float) -> float:
    if not setting.low <= number <= setting.high:
        unit = "" if setting.unit == "1" else f" {setting.unit}"
        example = _EXAMPLES.get(setting.unit) if 0 < number < setting.low else None
        raise SweepError(
            f"{number:g} is out of range. "
            f"Give a value from {setting.low:g} to {setting.high:g}{unit}"
            + (f', or one with a unit, such as "{example}".' if example else ".")
        )
    return number


def _number(setting: Setting, value: object) -> float | Multiple | str:
    if word := _word(value, setting.words):
        return word
    factor = multiple(value)
    if factor is None:
        if setting.words and isinstance(value, str) and value.isalpha():
            raise unknown("word", value, setting.words, "Or give a number.")
        return check_range(setting, quantity(value, setting.unit))
    if not setting.record:
        raise SweepError(f"{quoted(value)} is a multiple, which only fields take. Give a number.")
    least = 1 / MOST_MULTIPLE if setting.low > 0 else 0
    if not least <= factor <= MOST_MULTIPLE:
        raise SweepError(f"{quoted(value)} is out of range. Give {least:g}x to {MOST_MULTIPLE:g}x.")
    return Multiple(factor)


def parse_value(setting: Setting, value: object, records: Records) -> Any:
    """A float, `Multiple`, word, `Layout`, or a record of the catalogue; None for "none"."""
    if hasattr(value, "item") and getattr(value, "shape", None) == ():
        value = value.item()
    optional = setting.default is None and setting.name not in ("model", "hardware")
    if optional and (value is None or _word(value, ("none",))):
        return None
    if setting.numeric:
        number = _number(setting, value)
        slip = likely_slip(setting, number) if isinstance(number, float) else None
        if slip and not has_unit(value) and setting.name not in records.slipped:
            records.slipped.add(setting.name)
            warn(slip)
        return number
    if setting.name == "workload":
        return records.workload(value)
    if setting.name in SHARD_SETTINGS:
        return parse_layout(value)
    if isinstance(value, PathLike):
        value = fspath(value)
    if not isinstance(value, str | bool) or value == "":
        raise SweepError(f"{quoted(value)} is not a name. Give the name as text, in quotes.")
    if setting.name in MODEL_SETTINGS:
        return records.model(str(value).strip())
    if setting.name in CHIP_SETTINGS:
        return records.chip(str(value).strip())
    words = BENCHMARKS if setting.name == "benchmark" else setting.words
    if word := _word(value, words):
        return word
    raise unknown(setting.name, str(value), words)


def label(value: Any) -> str | float:
    """The canonical label. `parse_value` turns it back into the value."""
    if isinstance(value, Multiple):
        return f"{value.factor:.12g}x"
    if isinstance(value, Layout | Architecture | Workload):
        return value.label
    if isinstance(value, Hardware):
        return value.id
    return "none" if value is None else value
