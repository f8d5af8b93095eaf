"""Shard labels such as `tp4-pp2`, and the tables that expand to them."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid.settings import folded_key
from sweep.physics.records.configuration import DEGREES

MAX_DEGREE = 65536
MAX_TABLE_LAYOUTS = 100_000
AUTO = 0

_PART = rf"({'|'.join(DEGREES)})[=:]?(\d{{1,9}}|auto)"
_HOW = 'Write it like "tp4", "tp4-pp2", "dp8-ep8", "tp8-dcp8", "tp8-ppauto" or "auto".'


class Layout(NamedTuple):
    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    dcp: int = 1

    @property
    def chips(self) -> int:
        """With an automatic pp, those of one stage."""
        return self.tp * max(self.pp, 1) * self.dp

    @property
    def label(self) -> str:
        if self.tp == AUTO:
            return "auto"
        parts = [f"{name}{size or 'auto'}" for name, size in self._asdict().items() if size != 1]
        return "-".join(parts) or "tp1"


def parse_layout(label: object) -> Layout:
    text = re.sub(r"[\s_,+/–-]", "", label.lower()) if isinstance(label, str) else ""
    if text == "auto":
        return Layout(AUTO, AUTO)
    if len(text) > 100 or not re.fullmatch(f"(?:{_PART})+", text, re.ASCII):
        raise SweepError(f"{quoted(label)} is not a shard label. {_HOW}")
    parts = re.findall(_PART, text)
    if len(dict(parts)) < len(parts):
        raise SweepError(f"{quoted(label)} gives one degree twice. {_HOW}")
    with at(quoted(label)):
        return Layout(**{name: _degree(name, size) for name, size in parts})


def _degree(name: str, size: object) -> int:
    text = str(size).strip().lower().removesuffix(".0")
    if name == "pp" and text == "auto":
        return AUTO
    if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MAX_DEGREE):
        raise SweepError(f"{name} is {quoted(size)}. Give a whole number from 1 to {MAX_DEGREE}.")
    return int(text)


def expand_layouts(table: Mapping[object, object]) -> list[Layout]:
    """Every combination, but for those over `max_chips` and those whose ep or dcp cannot fit."""
    given = {folded_key(key): value for key, value in table.items()}
    if strays := given.keys() - {*DEGREES, "max_chips"}:
        raise unknown("key", min(strays), [*DEGREES, "max_chips"])
    most = _degree("max_chips", given["max_chips"]) if "max_chips" in given else math.inf
    choices = [_choices(name, given.get(name, 1)) for name in DEGREES]
    if math.prod(map(len, choices)) > MAX_TABLE_LAYOUTS:
        raise SweepError(f"more than the limit of {MAX_TABLE_LAYOUTS:,} layouts. List fewer.")
    layouts = [
        one
        for one in itertools.starmap(Layout, itertools.product(*choices))
        if one.chips <= most and one.tp * one.dp % one.ep == 0 and one.tp % one.dcp == 0
    ]
    if not layouts:
        raise SweepError(
            "no layout is left. Raise max_chips, and let some ep divide tp × dp, and some dcp tp."
        )
    return layouts


def _choices(name: str, value: object) -> list[int]:
    listed = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
    sizes = itertools.islice(value, MAX_TABLE_LAYOUTS + 1) if listed else [value]  # type: ignore[call-overload]
    return [_degree(name, size) for size in sizes]
