"""What a workload shows that means and spreads cannot: reuse, bursts and the shape of lengths."""

import functools
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import materialize

FEW = 0.05
"""Added to a count before its logarithm is tabulated, since the count may be 0."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class LogTable:
    """Numbers by workload, and then along one or more axes.

    It is a constant of the compiled code, and not an array of the configuration, because its
    axes are not settings.
    """

    values: bytes = field(repr=False)  # of float64s, which makes the table hashable
    shape: tuple[int, ...]
    axes: tuple[tuple[float, ...], ...]  # the geometric ones, which come last

    def at(self, *indices: Array, between: tuple[Array, ...]) -> Array:
        """The entry at whole `indices`, interpolated `between` the points of the `axes`."""
        table = xp.asarray(np.frombuffer(self.values))
        below, shares = zip(*materialize(list(map(_place, self.axes, between))), strict=True)
        # One flat index is looked up several times as fast as an index for each axis.
        first: Array = 0
        for index, size in zip((*indices, *below), self.shape, strict=True):
            first = first * size + xp.clip(xp.asarray(index), 0, size - 1).astype(int)
        total: Array = 0.0
        for corner in itertools.product((0, 1), repeat=len(shares)):
            offset = int(np.ravel_multi_index(corner, self.shape[len(indices) :]))
            entry = xp.take(table, first + offset, mode="clip")
            weights = (one if up else 1 - one for one, up in zip(shares, corner, strict=True))
            total = total + functools.reduce(xp.multiply, weights, entry)
        return materialize(total)


def _place(axis: tuple[float, ...], value: Array) -> tuple[Array, Array]:
    """The point below, and the share of the way to the next. Beyond an end, the end counts."""
    place = xp.log(xp.clip(value, axis[0], axis[-1]) / axis[0]) / float(np.log(axis[1] / axis[0]))
    below = xp.clip(xp.floor(xp.nan_to_num(place)), 0, len(axis) - 2)
    return below, place - below


class Reuse(NamedTuple):
    used: Array  # flag
    hit_rates: LogTable  # by the tokens that the cache holds
    input_tokens: Array  # the mean prompt that they were measured with


class LengthTail(NamedTuple):
    used: Array  # flag
    over_mean: LogTable  # by the share of the requests that lie further out


class Bursts(NamedTuple):
    """The logarithms of what arrivals meet, by percentile and then by copies of the log."""

    used: Array  # flag
    backlog: LogTable  # and by load: the mean prompts' worth that waits at a single server
    neighbours: LogTable  # and by window: the others beside one, if each runs for that long


class Observed(NamedTuple):
    """A flag is off in the configurations whose settings override that part of the workload."""

    workload: Array  # the first index into each table
    rate: Array  # the workload's own
    replicas: Array  # that share the traffic, each with the whole `request_rate`
    long_prompts: LengthTail
    short_answers: LengthTail
    reuse: Reuse | None = None
    bursts: Bursts | None = None

    def copies(self, request_rate: Array) -> Array:
        """More traffic than the log's comes from further users. Less is the log slowed down."""
        return xp.maximum(request_rate * self.replicas / self.rate, 1.0)
