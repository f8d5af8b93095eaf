"""Numbers as people read them."""

import math

_PREFIXES = ("", "k", "M", "G", "T", "P", "E")
_PREFIXED_UNITS = {"bytes": "B", "bytes/s": "B/s", "FLOP/s": "FLOP/s", "W": "W"}
MISSING = "-"


def figure(number: float) -> str:
    """Three significant digits, or all those before the point."""
    if math.isnan(number):
        return MISSING
    rounded = abs(float(f"{number:.3g}"))
    if rounded == 0:
        return "0"
    if not 1e-6 <= rounded < 1e12:
        return f"{number:.3g}"
    return f"{number:,.{max(2 - math.floor(math.log10(rounded)), 0)}f}"


def trimmed(number: float) -> str:
    text = figure(number)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def percent(share: float, signed: bool = False, decimals: int = 0) -> str:
    return f"{share:{'+' * signed}z.{decimals}%}" if math.isfinite(share) else MISSING


def _thousands(number: float, most: int) -> int:
    size = abs(float(f"{number:.3g}"))
    return min(int(math.log10(size) // 3), most) if size >= 1 else 0


def billions(number: float) -> str:
    """A count of parameters."""
    power = _thousands(number, 4)
    return f"{trimmed(number / 1000**power)}{' kMBT'[power]}".strip()


def amount(number: float, unit: str) -> str:
    """A number with its unit, in a form that settings accept."""
    if not math.isfinite(number):
        return figure(number)
    if unit in _PREFIXED_UNITS:
        power = _thousands(number, len(_PREFIXES) - 1)
        return f"{trimmed(number / 1000**power)} {_PREFIXES[power]}{_PREFIXED_UNITS[unit]}"
    if unit == "s" and 0 < number < 0.9995:
        scale, name = (1e3, "ms") if number >= 0.9995e-3 else (1e6, "us")
        return f"{trimmed(number * scale)} {name}"
    if unit.startswith("$"):
        return f"${figure(number)}{unit[1:]}"
    return trimmed(number) if unit == "1" else f"{trimmed(number)} {unit.removeprefix('1')}"


def byte_count(number: float) -> str:
    return amount(number, "bytes")
