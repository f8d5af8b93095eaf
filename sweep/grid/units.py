"""Text such as "80 GiB" or "500 ms", turned into bytes, seconds, watts and dollars."""

import math
import re
import unicodedata
from numbers import Real

from sweep.errors import SweepError, quoted

_DECIMAL = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18}
_BINARY = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40, "Pi": 2.0**50}
_SIZES = _DECIMAL | _BINARY | {"K": 1e3}


def _prefixed(prefixes: dict[str, float], *names: str, size: float = 1.0) -> dict[str, float]:
    return {prefix + name: size * factor for prefix, factor in prefixes.items() for name in names}


def _named(size: float, *names: str) -> dict[str, float]:
    return dict.fromkeys(names, size)


_COUNT = {"k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20}

# Spellings are matched exactly first, then in any case, where the earlier entry wins.
UNITS: dict[str, dict[str, float]] = {
    "1": _COUNT | {"%": 0.01},
    "tokens": _COUNT | _prefixed({"": 1.0} | _COUNT, "tokens", "token", "tok"),
    "bytes": _prefixed(_SIZES, "B") | _named(1.0, "bytes", "byte"),
    "bytes/s": _prefixed(_SIZES, "B/s")  # so "gb/s" is bytes, and "gbps" bits
    | _prefixed(_SIZES, "bps", "b/s", "bit/s", "bits/s", size=1 / 8)
    | _prefixed(_SIZES, "Bps")
    | {"bytes/s": 1.0},
    "FLOP/s": _prefixed(_DECIMAL, "FLOP/s", "FLOPS", "FLOP", "OPS", "OP/s"),
    "s": _named(1.0, "s", "sec", "secs", "second", "seconds", "s/token", "s/tok")
    | _named(1e-3, "ms", "msec", "millisecond", "milliseconds", "ms/token", "ms/tok")
    | _named(1e-6, "us", "μs", "microsecond", "microseconds")
    | _named(1e-9, "ns")
    | _named(60.0, "min", "minute", "minutes")
    | _named(3600.0, "h", "hour", "hours"),
    "W": _prefixed(_DECIMAL, "W") | {"mW": 1e-3, "watts": 1.0},
    "J": _prefixed(_DECIMAL, "J", "J/token") | {"mJ": 1e-3, "Wh": 3600.0, "kWh": 3.6e6},
    "1/s": _named(1.0, "/s", "1/s", "req/s", "requests/s", "req/sec", "rps", "qps", "Hz")
    | _named(1 / 60, "/min", "req/min", "requests/min", "rpm")
    | _named(1 / 3600, "/h", "req/h", "requests/h"),
    "tokens/s": _prefixed({"": 1.0, "k": 1e3, "M": 1e6}, "tokens/s", "token/s", "tok/s", "t/s")
    | _named(1.0, "tps", "/s", "tokens/sec", "tok/sec", "toks/s", "tokens/second")
    | {"k": 1e3, "M": 1e6},
    "$": {"$": 1.0, "cents": 0.01},
    "$/h": _named(1.0, "$/h", "$/hr", "$/hour", "$/chip-hour", "$"),
    "$/Mtok": _named(1.0, "$/Mtok", "$/Mtokens", "$/M", "$/million", "$/milliontokens", "$"),
}

_EXAMPLES = {
    "1": "0.5 or 50%", "tokens": "2048 or 8k", "bytes": "80 GiB", "bytes/s": "3.35 TB/s",
    "FLOP/s": "989 TFLOP/s", "s": "500 ms", "W": "700 W", "J": "2 J", "1/s": "5 /s",
    "tokens/s": "50 tokens/s", "$": "$0.10", "$/h": "$2.50/h", "$/Mtok": "$2/Mtok",
}  # fmt: skip

MAX_TEXT = 200
_NUMBER = r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d[\d_]*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_QUANTITY = re.compile(rf"(\$?)\s*({_NUMBER})\s*([^\d,.].*|1/s)?", re.ASCII)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("×", "x").strip()


def _split(text: str) -> tuple[float, str] | None:
    match = _QUANTITY.fullmatch(_tidy(text)) if len(text) <= MAX_TEXT else None
    if match is None:
        return None
    dollar, digits, suffix = match.groups(default="")
    return float(re.sub("[,_]", "", digits)), dollar + suffix


def unit_size(spelling: str, unit: str) -> float:
    """How many of `unit` one `spelling` is."""
    text = re.sub(r"\s+per\s+", "/", f" {_tidy(spelling)}", flags=re.IGNORECASE)
    text = re.sub("usd|dollars?", "$", re.sub(r"\s", "", text), flags=re.IGNORECASE)
    sizes = UNITS.get(unit, {unit: 1.0})
    if not text or text in sizes:
        return sizes.get(text, 1.0)
    for known, size in sizes.items():
        if known.casefold() == text.casefold():
            return size
    example = _EXAMPLES.get(unit, f"5 {unit}")
    raise SweepError(f'{quoted(spelling)} is not a unit for this. Write it like "{example}".')


def quantity(value: object, unit: str) -> float:
    """A finite number of `unit`, from a bare number or from text that may carry a unit."""
    if isinstance(value, str) and (parts := _split(value)):
        number = parts[0] * unit_size(parts[1], unit)
    elif isinstance(value, Real) and not isinstance(value, bool):
        number = float(value) if -1e300 < value < 1e300 else math.inf  # type: ignore[operator]
    else:
        example = _EXAMPLES.get(unit, "5")
        raise SweepError(f'{quoted(value)} is not a number. Write it like "{example}".')
    if not math.isfinite(number):
        raise SweepError("the value is not a finite number. Give one that is.")
    return number


def has_unit(value: object) -> bool:
    parts = _split(value) if isinstance(value, str) else None
    return bool(parts and parts[1])


def multiple(value: object) -> float | None:
    """1.5 for "1.5x"; None for anything that is not a multiple."""
    parts = _split(value) if isinstance(value, str) else None
    return parts[0] if parts and parts[1].lower() == "x" else None
