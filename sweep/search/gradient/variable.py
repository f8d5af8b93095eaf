"""One setting that is searched over an interval.

A *position* gives its value as a number from 0 to 1, so that one step size suits every interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweep.errors import SweepError
from sweep.grid.axes import Axis, Interval
from sweep.grid.columns import Column, NumberColumn
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple
from sweep.pareto.criteria import Limit
from sweep.physics.arrays import Array, on_numpy, xp

_DIGITS = 7  # all that float32 tells apart


def between(low: Array, high: Array, by_ratio: Array, position: Array) -> Array:
    """The value at a position. Where the two ends are equal, it is exactly that."""
    ratio = xp.where(by_ratio, high / xp.where(by_ratio, low, 1.0), 1.0)
    return xp.where(by_ratio, low * xp.exp(position * xp.log(ratio)), low + (high - low) * position)


@dataclass(frozen=True)
class Variable:
    name: str
    interval: Interval
    allowed: tuple[int, ...] = ()  # of a whole setting, if only some whole numbers will do

    @property
    def whole(self) -> bool:
        return SETTINGS[self.name].whole and not self.interval.relative

    def value(self, position: np.ndarray) -> np.ndarray:
        low, high = self.interval.low, self.interval.high
        with on_numpy():
            inside = np.asarray(between(low, high, self.interval.log, position))
        if self.whole:
            nearest = np.round(inside)
            inside = np.where(np.abs(inside - nearest) < 1e-10 * (1 + nearest), nearest, inside)
        return np.where(position < 1, inside, high)

    def position(self, value: np.ndarray) -> np.ndarray:
        low, high = self.interval.low, self.interval.high
        if low == high:
            return np.zeros_like(value)
        if self.interval.log:
            return np.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def rounded(self, position: np.ndarray, rounding: np.ufunc) -> np.ndarray:
        """The position of a whole value beside this one, by `np.floor`, `np.ceil` or `np.rint`."""
        value = self.value(position)
        if not self.allowed:
            return self.position(rounding(value))
        index = rounding(np.interp(value, self.allowed, np.arange(len(self.allowed))))
        return self.position(np.array(self.allowed, float)[index.astype(int)])

    def column(self, values: Array) -> Column:
        return NumberColumn(0.0, values) if self.interval.relative else NumberColumn(values)

    def axis(self, values: np.ndarray) -> Axis:
        ends = (self.interval.low, self.interval.high)
        tidy = [
            v if self.whole or v in ends else float(f"{v:.{_DIGITS}g}") for v in values.tolist()
        ]
        return Axis(tuple(map(Multiple, tidy) if self.interval.relative else tidy), True)


def narrowed(variable: Variable, limits: Sequence[Limit]) -> Variable:
    """The variable within the constraints on its own setting, unless those would leave nothing."""
    whole = _clipped(variable, variable.interval.low, variable.interval.high)
    if whole is None:
        raise SweepError(f"{variable.name}: no whole number lies between min and max. Widen them.")
    variable = whole
    for limit in limits:
        sign, interval = limit.constraint.comparison, variable.interval
        if limit.name == variable.name and sign != "!=":
            inset = max(abs(limit.bound), 1e-30) * 10.0 ** (1 - _DIGITS) * (sign in ("<", ">"))
            low = interval.low if "<" in sign else max(interval.low, limit.bound + inset)
            high = interval.high if ">" in sign else min(interval.high, limit.bound - inset)
            variable = _clipped(variable, low, high) or variable
    return variable


def _clipped(variable: Variable, low: float, high: float) -> Variable | None:
    """The variable between two ends, which move inwards to values that it may take."""
    allowed = tuple(value for value in variable.allowed if low <= value <= high)
    if variable.allowed:
        low, high = (allowed[0], allowed[-1]) if allowed else (1, 0)
    elif variable.whole:
        low, high = math.ceil(low), math.floor(high)
    interval = replace(variable.interval, low=float(low), high=float(high))
    return Variable(variable.name, interval, allowed) if low <= high else None
