"""Queueing theory for places whose holders slow each other down. See docs/queueing.md.

A `stay` is how long a request holds its place when `n` places are taken, its own included.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax

from sweep.physics.arrays import Array, Record, xp
from sweep.physics.numerics import TINY, at_each, at_least, at_most, repeat
from sweep.physics.records.configuration import Traffic

FULLEST = 0.999
"""Past this load the queue is held as it is, and the wait only grows in proportion."""

TAIL = 0.05
MIDWAY = 0.6
SEGMENTS = 16
NEWTON_STEPS = 6


class Wait(NamedTuple):
    chance: Array  # that a request has to wait
    length: Array  # the mean over those that do

    @property
    def mean(self) -> Array:
        return self.chance * self.length

    @property
    def p95(self) -> Array:
        """Of an exponential tail: `length × ln(chance / 5%)`, rounded off to zero below 5%."""
        return self.length * xp.log1p((self.chance / TAIL) ** 4) / 4


class Queue(NamedTuple):
    cap: Array
    load: Array  # arrivals over capacity
    rate: Array  # of the arrivals that are served
    wait: Wait  # for a place


def length_spread(traffic: Traffic) -> Array:
    return 3**0.5 * traffic.output_cv


def nonempty(mean: Array) -> Array:
    """The mean of a Poisson count, given that it is not zero."""
    mean = at_least(mean, 1e-4)
    return mean / -xp.expm1(-mean)


def mean_group_size(after_idle: Array, after_busy: Array) -> Array:
    """The mean size of a group that leaves together, from the arrivals in the turn before it.

    That turn held a group too, unless nobody came during the last one that did.
    """
    return after_busy + xp.exp(-after_busy) * nonempty(after_idle)


def interpolation_counts(cap: Array) -> list[Array]:
    """The counts at which `queue` needs the stay."""
    return [1.0, 1 + MIDWAY * (cap - 1), cap]


def _chance_full(rate: Array, cap: Array, stays: list[Array]) -> Array:
    """Erlang's C formula for a stay that depends on the count: a birth-death chain.

    With `p(n − 1) / p(n) = n / (rate × stay(n))`, the states below the cap are summed as a few
    geometric series, which are shortest next to the cap.
    """
    alone, midway, full = stays

    def segment(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        level, total = sums
        width = cap * (2 * index + 1) / SEGMENTS**2
        count = xp.clip(cap * (1 - (index / SEGMENTS) ** 2) + (1 - width) / 2, 1.0, cap)
        place = (count - 1) / at_least(cap - 1, 1e-3)
        upper = at_least(place - MIDWAY, 0.0) / (1 - MIDWAY)
        stay = alone + (midway - alone) * at_most(place / MIDWAY, 1.0) + (full - midway) * upper
        slope = xp.log(count) - xp.log(rate * stay)
        rise = width * slope
        series = xp.log(width) + _log_mean_exp(rise) - _log_mean_exp(-slope)
        return level + rise, xp.logaddexp(total, level + series)

    load = rate * full / cap
    start: tuple[Array, Array] = xp.zeros_like(load), xp.full_like(load, -80.0)
    _, below = repeat(SEGMENTS, segment, start)
    return xp.exp(-xp.logaddexp(0.0, below + xp.log1p(-load)))


def _log_mean_exp(end: Array) -> Array:
    """`ln((e^end − 1) / end)`, which neither overflows nor divides zero by zero."""
    return end / 2 + xp.where(
        xp.abs(end) < 0.1, end * end / 24, _log_sinhc(at_least(xp.abs(end), 0.1))
    )


def _log_sinhc(size: Array) -> Array:
    return size / 2 + xp.log(-xp.expm1(-size) / size)


def served(rate: Array, cap: Array, full_stay: Array) -> tuple[Array, Array]:
    """The load, and the rate that the formulas can bear."""
    capacity = cap / full_stay
    return rate / capacity, xp.clip(rate, TINY, FULLEST * capacity)


def queue(rate: Array, cap: Array, stays: list[Array], spread: Array) -> Queue:
    """The wait for one of `cap` places, given the stays at its `landmarks`."""
    load, rate = served(rate, cap, stays[-1])
    between_exits = stays[-1] / cap
    slack = 1 - rate * between_exits
    # Stays that are alike halve the wait of a long queue, but not the wait for the next exit.
    alike = (1 - spread * spread / 3) / 2
    shortness = 0.15 * slack * (xp.sqrt(cap) - 1)
    length = between_exits / slack * (1 - alike / (1 + shortness))
    overload = at_least(load / FULLEST, 1.0)
    return Queue(cap, load, rate, Wait(_chance_full(rate, cap, stays), length * overload))


def settle(
    line: Queue, most: Array, visit: Callable[[Array, Record], tuple[Array, Record]], start: Record
) -> tuple[Array, Record]:
    """The count that a request sees, `n = 1 − P(full) + rate × stay(n)`, by Newton's method.

    `visit` maps a count and the last record to a stay and a new record. Both are averaged over the
    two Gauss points of a Poisson count, which also give the slope.
    """

    def improve(_: Array, state: tuple[Array, Record]) -> tuple[Array, Record]:
        count, record = state
        reach = xp.sqrt(count - 0.75)
        low = count + 0.5 - reach
        high = at_least(at_most(count + 0.5 + reach, most), low + 0.25)
        below, above = at_each(lambda n: visit(n, record), [low, high])
        weight = (count - low) / (high - low)
        stay, record = jax.tree.map(lambda a, b: a + weight * (b - a), below, above)
        gain = line.rate * (above[0] - below[0]) / (high - low)
        excess = 1 - line.wait.chance + line.rate * stay - count
        count = at_most(at_least(count + excess / at_least(1 - gain, 1e-3), 1.0), most)
        return count, record

    blank = xp.zeros_like(line.wait.mean + most)
    state = jax.tree.map(lambda leaf: leaf + blank, (most, start))
    return repeat(NEWTON_STEPS, improve, state)


def occupied(line: Queue, count: Array, alone: Array) -> Array:
    """The chance that any place is taken, given the count that a request sees and a lone stay."""
    others, full = count - 1, line.wait.chance
    # Requests that slow each other come in clumps, which leave more time empty than Poisson's.
    clumping = xp.sqrt((line.rate * alone + 1e-6) / (others + full + 1e-6))
    return full - (1 - full) * xp.expm1(-others * clumping)


def in_quadrature(*excesses: Array) -> Array:
    """How far the 95th percentile of a sum lies above its floor, given those of its terms."""
    return xp.sqrt(sum((excess * excess for excess in excesses), start=TINY**2))
