"""Match headers such as `Input Tokens` and `TPOT (ms)` to known names."""

import re
from collections.abc import Collection

from sweep.grid.tables.cells import clean

_BRACKETED_UNIT = re.compile(r"([^(\[]+)[(\[]([^()\[\]]*)[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?: in |[ _/,-])(\w+)")
# Without brackets only these count as units: `ttft_p95` is another column, not `ttft`.
_UNITS = {
    **{unit.casefold(): unit for unit in ("s", "ms", "us", "MB", "GB", "TB", "MiB", "GiB", "W")},
    **{"sec": "s", "seconds": "s", "msec": "ms", "milliseconds": "ms", "μs": "us"},
}
_LONGEST_HEADER = 200


def _fold(name: str) -> str:
    return re.sub(r"[\s_.–-]", "", name.lstrip("#").rstrip(":*")).casefold()


class Names:
    """The names that a caller knows, however a header spells them."""

    def __init__(self, known: Collection[str]) -> None:
        self._by_folded = {_fold(name): name for name in known}

    def match(self, header: str) -> tuple[str, str] | None:
        """The known name and the unit ("" if there is none) that a header stands for."""
        text = " ".join(clean(header).split())
        if len(text) > _LONGEST_HEADER:
            return None
        readings = [(text, "")]
        if parts := _BRACKETED_UNIT.fullmatch(text):
            readings.append((parts[1], parts[2].strip()))
        elif (parts := _TRAILING_UNIT.fullmatch(text)) and parts[2].casefold() in _UNITS:
            readings.append((parts[1], _UNITS[parts[2].casefold()]))
        for name, unit in readings:
            if _fold(name) in self._by_folded:
                return self._by_folded[_fold(name)], unit
        return None
