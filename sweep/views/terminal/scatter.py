"""A scatter plot made of characters. Plotext's log axes have no round ticks, so this is ours."""

import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sweep.io.numbers import trimmed
from sweep.views.terminal.words import paragraph

_ROWS = 11
_MOST_COLUMNS = 100
_TICK_SPACING = 7
_OTHERS = "*"


@dataclass(frozen=True)
class Scale:
    """Logarithmic wherever the values allow it."""

    low: float
    high: float
    cells: int
    label: Callable[[float], str]

    @classmethod
    def over(cls, values: np.ndarray, cells: int, label: Callable[[float], str]) -> "Scale":
        low, high = float(values.min()), float(values.max())
        margin = 0.0 if low < high else abs(low) / 2 or 1.0
        return cls(low - margin, high + margin, cells, label)

    @property
    def log(self) -> bool:
        return self.low > 0

    def cell(self, value: float) -> int:
        warp = math.log if self.log else float
        share = (warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return round(share * (self.cells - 1))

    def ticks(self, spacing: int) -> dict[int, str]:
        """Labels by cell: the roundest numbers that keep `spacing` cells apart."""
        ticks: dict[int, str] = {}
        numbers = self._round_numbers()
        for value in numbers if len(numbers) > 1 else (self.low, self.high):
            at = self.cell(value)
            if all(abs(at - other) >= spacing for other in ticks):
                ticks[at] = self.label(value)
        return ticks

    def _round_numbers(self) -> list[float]:
        if self.log and self.high > 4 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            digits = (1, 3) if self.high > 100 * self.low else (1, 5, 2)
            values = [digit * 10.0**power for digit in digits for power in powers]
        else:
            step = 10.0 ** math.floor(math.log10((self.high - self.low) / 2))
            counts = range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
            values = [count * step for count in sorted(counts, key=lambda n: (n % 5 > 0, n % 2))]
        return [value for value in values if self.low <= value <= self.high]


@dataclass(frozen=True)
class Series:
    title: str
    values: np.ndarray
    label: Callable[[float], str] = trimmed  # of a tick


def scatter(x: Series, y: Series, groups: Sequence[str], width: int, diagonal: bool = False) -> str:
    """Each group has a letter. With `diagonal`, dots mark where the two values are equal."""
    finite = np.isfinite(x.values) & np.isfinite(y.values)
    if not finite.any():
        return ""
    xs, ys = x.values[finite].astype(float), y.values[finite].astype(float)
    both = np.concatenate([xs, ys])
    up = Scale.over(both if diagonal else ys, _ROWS, y.label)
    margin = max(map(len, up.ticks(2).values()))
    columns = min(width, _MOST_COLUMNS) - margin - 6
    across = Scale.over(both if diagonal else xs, columns, x.label)

    canvas = [[" "] * across.cells for _ in range(up.cells)]
    if diagonal:
        for column in range(across.cells):
            canvas[round(column * (up.cells - 1) / (across.cells - 1))][column] = "·"
    shown = np.asarray(groups, object)[finite]
    marks = _marks(shown)
    for one, other, group in zip(xs, ys, shown, strict=True):
        canvas[up.cell(other)][across.cell(one)] = marks.get(group, _OTHERS)

    scales = "log-log" if up.log and across.log else "log" if up.log or across.log else "linear"
    lines = [paragraph(f"{y.title} against {x.title}, {scales}", width)]
    lines += _framed(canvas, across, up, margin)
    if len(marks) > 1:
        key = "  ".join(f"{mark}={group}" for group, mark in marks.items())
        lines.append(paragraph(key + f"  {_OTHERS}=others" * (len(marks) < len(set(shown))), width))
    return "\n".join(lines)


def _marks(groups: np.ndarray) -> dict[str, str]:
    distinct = list(dict.fromkeys(groups))
    return dict(zip(distinct, string.ascii_lowercase if len(distinct) > 1 else "o", strict=False))


def _framed(canvas: list[list[str]], across: Scale, up: Scale, margin: int) -> list[str]:
    rows, columns = up.ticks(2), across.ticks(_TICK_SPACING + 1)
    lines = [
        f"{rows.get(at, ''):>{margin}} {'┤' if at in rows else '│'}{''.join(cells)}".rstrip()
        for at, cells in reversed(list(enumerate(canvas)))
    ]
    rule = "".join("┬" if at in columns else "─" for at in range(across.cells))
    labels = ""
    for at, label in sorted(columns.items()):
        labels = f"{labels} ".ljust(margin + 2 + at - len(label) // 2) + label
    return [*lines, f"{'':{margin}} └{rule}", labels]
