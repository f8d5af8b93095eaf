"""What a search may choose: a combination of the listed values, and a place in the unit cube."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweep.errors import SweepError
from sweep.grid.axes import Axis, Interval
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple
from sweep.pareto.criteria import Limit

MAX_COMBINATIONS = 2000


@dataclass(frozen=True)
class Span:
    """An interval, as one side of the unit cube."""

    name: str
    interval: Interval

    @property
    def whole(self) -> bool:
        return SETTINGS[self.name].whole and not self.interval.relative

    def value(self, place: np.ndarray) -> np.ndarray:
        low, high = self.interval.low, self.interval.high
        inside = low * (high / low) ** place if self.interval.log else low + (high - low) * place
        if self.whole:
            nearest = np.round(inside)
            inside = np.where(np.abs(inside - nearest) < 1e-10 * (1 + nearest), nearest, inside)
        return np.where(place < 1, inside, high)

    def place(self, value: np.ndarray) -> np.ndarray:
        low, high = self.interval.low, self.interval.high
        if low == high:
            return np.zeros_like(value)
        if self.interval.log:
            return np.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def axis(self, values: np.ndarray, digits: int = 7) -> Axis:
        """Seven digits are all that float32 tells apart."""
        ends = (self.interval.low, self.interval.high)
        tidy = [v if self.whole or v in ends else float(f"{v:.{digits}g}") for v in values.tolist()]
        return Axis(tuple(map(Multiple, tidy) if self.interval.relative else tidy), True)


@dataclass(frozen=True)
class Space:
    grid: Grid
    spans: tuple[Span, ...]

    @classmethod
    def of(cls, grid: Grid, limits: Sequence[Limit]) -> "Space":
        spans = (Span(name, interval) for name, interval in grid.intervals.items())
        return cls(grid, tuple(_narrowed(span, limits) for span in spans))

    @property
    def wholes(self) -> list[int]:
        return [side for side, span in enumerate(self.spans) if span.whole]

    def codes(self, combinations: np.ndarray) -> dict[str, np.ndarray]:
        """By listed setting: the position of each combination's value."""
        positions = np.unravel_index(combinations, self.grid.shape or (1,))
        return dict(zip(self.grid.dimensions, positions, strict=False))

    def rounded(self, places: np.ndarray, side: int, rounding: np.ufunc) -> np.ndarray:
        """The places, moved along one side to where its setting is whole."""
        span, moved = self.spans[side], places.copy()
        moved[:, side] = span.place(rounding(span.value(places[:, side])))
        return moved

    def rows(self, combinations: np.ndarray, places: np.ndarray) -> Rows:
        axes, codes = dict(self.grid.axes), self.codes(combinations)
        for span, along in zip(self.spans, places.T, strict=True):
            axes[span.name], codes[span.name] = span.axis(span.value(along)), np.arange(len(along))
        ordered = {name: axes[name] for name in SETTINGS if name in axes}
        return Rows(replace(self.grid, axes=ordered, intervals={}), codes, len(combinations))


def check_searchable(grid: Grid) -> None:
    grid.check_runnable(intervals=True)
    if not grid.intervals:
        raise SweepError(
            'method = "gradient" needs an interval, and the grid has none. '
            'Write one, such as batch = { min = 1, max = 512 }, or use method = "grid".'
        )
    if grid.size > MAX_COMBINATIONS:
        raise SweepError(
            f"the listed values make {grid.size:,} combinations, over a gradient search's limit of "
            f"{MAX_COMBINATIONS:,}. Shorten some lists, or turn lists of numbers into intervals."
        )


def _narrowed(span: Span, limits: Sequence[Limit]) -> Span:
    """A constraint on the setting itself moves an end, unless that would leave nothing."""
    span = _between(span, span.interval.low, span.interval.high)
    if span.interval.low > span.interval.high:
        raise SweepError(f"{span.name}: no whole number lies between min and max. Widen them.")
    for limit in limits:
        sign, (low, high) = limit.constraint.comparison, (span.interval.low, span.interval.high)
        if limit.name == span.name and sign != "!=":
            low = low if "<" in sign else max(low, limit.bound)
            high = high if ">" in sign else min(high, limit.bound)
            narrow = _between(span, low, high)
            span = narrow if narrow.interval.low <= narrow.interval.high else span
    return span


def _between(span: Span, low: float, high: float) -> Span:
    if span.whole:
        low, high = float(math.ceil(low)), float(math.floor(high))
    return Span(span.name, replace(span.interval, low=low, high=high))
