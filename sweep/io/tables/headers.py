"""Match headers such as `Input Tokens` and `TPOT (ms)` to known names."""

import re
import unicodedata
from collections.abc import Collection

from sweep.io.tables.cells import clean

_BRACKETED_UNIT = re.compile(r"([^(\[]+)[(\[]([^()\[\]]*)[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?: in |[ _/,-])(\w+)")
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "μs", "microseconds"), "us"),
}
# Without brackets only these count as units: `ttft_p95` is another column, not `ttft`.
_UNITS = _TIME_UNITS | {unit.casefold(): unit for unit in ("MB", "GB", "TB", "MiB", "GiB", "W")}
_LONGEST_HEADER = 200


def _fold(name: str) -> str:
    return re.sub(r"[\s_.–-]", "", name.lstrip("#").rstrip(":*")).casefold()


def is_unit(text: str) -> bool:
    """Whether a cell is only a unit, as in a second row of the header."""
    return text.casefold() in {*_UNITS, "tokens", "tokens/s", "tok/s"} or bool(
        re.fullmatch(r"[(\[][^\d()\[\]]+[)\]]", text)
    )


class KnownHeaders:
    """The names that a caller knows, however a header spells them."""

    def __init__(self, known: Collection[str]) -> None:
        self._by_folded = {_fold(name): name for name in known}

    def match(self, header: str) -> tuple[str, str] | None:
        """The known name and the unit ("" if there is none) that a header stands for."""
        text = " ".join(unicodedata.normalize("NFKC", clean(header)).split())
        if len(text) > _LONGEST_HEADER:
            return None
        readings = [(text, "")]
        if parts := _BRACKETED_UNIT.fullmatch(text):
            unit = parts[2].strip()
            readings.append((parts[1], _TIME_UNITS.get(unit.casefold(), unit)))
        elif (parts := _TRAILING_UNIT.fullmatch(text)) and parts[2].casefold() in _UNITS:
            readings.append((parts[1], _UNITS[parts[2].casefold()]))
        for name, unit in readings:
            if _fold(name) in self._by_folded:
                return self._by_folded[_fold(name)], unit
        return None
