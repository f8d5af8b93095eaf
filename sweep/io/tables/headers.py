"""Match headers such as `Input Tokens` and `Mean TPOT (ms)` to known names."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sweep.io.tables.cells import clean

_BRACKETED_UNIT = re.compile(r"([^(\[]+)[(\[]([^()\[\]]*)[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?: in |[ _/,-])([^\W_]+)")
# Without brackets only these count as units: `ttft_p95` is another column, not `ttft`.
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "μs", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanoseconds"), "ns"),
    **{unit.casefold(): unit for unit in ("MB", "GB", "TB", "MiB", "GiB", "W")},
}
_COUNTS = ("", "-", "#", "n", "count", "req", "reqs", "requests", "users", "chips", "gpus")
_OTHER_UNITS = re.compile(
    r"tok|tokens?|%|\$|min|[(\[][^\d()\[\]]+[)\]]|(?:[^\W\d]+|[$1]?)/[^\W\d]+"
)
_LONGEST_HEADER = 200


class Match(NamedTuple):
    name: str
    unit: str  # empty if the header gives none
    rank: int  # 0 for the name itself, then its aliases in order


def _fold(name: str) -> str:
    return re.sub(r"[\s_.–-]", "", name.lstrip("#").rstrip(":*")).casefold()


def is_unit(text: str) -> bool:
    """Whether a cell is only a unit, as in a second row of the header."""
    word = text.casefold()
    return word in _UNITS or word in _COUNTS or bool(_OTHER_UNITS.fullmatch(word))


class KnownHeaders:
    """The columns that a caller knows, however a header spells them.

    Columns in `text` hold names, so `007` and `NA` stay as typed. Those in `rich` may hold
    dates and lists as well as numbers. Where a table has a column under two of its `aliases`,
    the earlier one is taken.
    """

    def __init__(
        self,
        names: Collection[str],
        *,
        text: Collection[str] = (),
        rich: Collection[str] = (),
        aliases: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.text, self.rich = text, rich
        self._by_folded = {
            _fold(alias): (name, rank)
            for name, others in (aliases or {}).items()
            for rank, alias in enumerate(others, start=1)
        } | {_fold(name): (name, 0) for name in names}

    def match(self, header: str) -> Match | None:
        text = " ".join(unicodedata.normalize("NFKC", clean(header)).split())
        if len(text) > _LONGEST_HEADER:
            return None
        readings = [(text, "")]
        if parts := _BRACKETED_UNIT.fullmatch(text):
            unit = "" if parts[2].strip().casefold() in _COUNTS else parts[2].strip()
            readings.append((parts[1], _UNITS.get(unit.casefold(), unit)))
        elif (parts := _TRAILING_UNIT.fullmatch(text)) and parts[2].casefold() in _UNITS:
            readings.append((parts[1], _UNITS[parts[2].casefold()]))
        for spelling, unit in readings:
            if found := self._by_folded.get(_fold(spelling)):
                return Match(found[0], unit, found[1])
        return None
