"""Queueing theory for a replica with `cap` places, whose holders slow each other down.

A request's service time is how long it holds its place. It depends on the number of places that
are taken, so it comes as a table. docs/queueing.md has the formulas and their sources.
"""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import Batches, column, row
from sweep.physics.numerics import TINY, at_least, at_most, materialize, running_sums, sum_of_rows

HIGHEST_LOAD = 0.999
"""Past this load the queue is held as it is, and the wait only grows in proportion."""

LEAST_PEAKEDNESS = 0.05
"""Even arrivals of equal requests would never queue. Real steps jitter about this much."""

SHORT_QUEUE = 0.15
"""How fast, as a queue shortens, a wait becomes that for the next of many unrelated exits."""

SEGMENTS = 16
"""The geometric series that stand for the states below the cap in Erlang's formula."""

MIDWAY = 0.6
"""That formula takes the service time as linear below this share of the cap, and above it."""


class Wait(NamedTuple):
    chance: Array  # that a request has to wait
    length: Array  # the mean over those that do

    @property
    def mean(self) -> Array:
        return self.chance * self.length

    def percentile(self, level: float) -> Array:
        """Of an exponential tail: `length × ln(chance / (1 − level))`, rounded off to zero."""
        return self.length * xp.log1p((self.chance / (1 - level)) ** 4) / 4

    def or_else(self, other: Array) -> Array:
        """The mean where the rest wait `other` seconds. Nobody waits less than they do."""
        return other + self.chance * at_least(self.length - other, 0.0)


class Arrivals(NamedTuple):
    """Arrivals as a replica of a given capacity meets them."""

    load: Array  # arrivals over capacity
    rate: Array  # clipped just below capacity, so that the formulas stay finite

    @property
    def overload(self) -> Array:
        """The factor on a wait that stands for the load that was clipped."""
        return at_least(self.load / HIGHEST_LOAD, 1.0)


def arrivals(rate: Array, capacity: Array) -> Arrivals:
    return Arrivals(rate / capacity, xp.clip(rate, TINY, HIGHEST_LOAD * capacity))


def peakedness(arrival_cv: Array, service_cv: Array) -> Array:
    """Variance over mean of the requests present, were there no cap. Poisson arrivals give 1.

    The divisor approximates the mean service time over the mean of the shorter of two.
    """
    return at_least(1 + (arrival_cv * arrival_cv - 1) / (1 + 0.8 * service_cv), LEAST_PEAKEDNESS)


def as_found(share: Array, peakedness: Array) -> Array:
    """How often arrivals find a server busy that is busy for `share` of the time.

    Poisson arrivals see the time average. Even ones see less of it, and bursts see more.
    """
    return xp.exp(xp.log(xp.clip(share, TINY, 1.0)) / peakedness)


def nonempty(mean: Array) -> Array:
    """The mean of a Poisson count, given that it is not zero."""
    mean = at_least(mean, 1e-4)
    return mean / -xp.expm1(-mean)


def _chance_full(batches: Batches, service_time: Array, rate: Array, peakedness: Array) -> Array:
    """Erlang's C formula for a service time that depends on the count: a birth-death chain.

    With `p(n − 1) / p(n) = n / (rate × service_time(n))`, the states below the cap are summed as
    geometric series, which are shortest next to the cap. Peakedness widens the distribution.
    """
    cap = batches.cap
    alone, full = row(service_time, 0), row(service_time, -1)
    midway = batches.read(service_time, MIDWAY * (cap - 1))

    index = column(tuple(map(float, range(SEGMENTS))), (midway, rate, peakedness))
    width = cap * (2 * index + 1) / SEGMENTS**2
    count = xp.clip(cap * (1 - (index / SEGMENTS) ** 2) + (1 - width) / 2, 1.0, cap)
    place = (count - 1) / at_least(cap - 1, 1e-3)
    time = alone + (midway - alone) * at_most(place / MIDWAY, 1.0)
    time = time + (full - midway) * at_least(place - MIDWAY, 0.0) / (1 - MIDWAY)
    log_capacity = xp.log(count / time)
    # The logarithm of p(n) / p(cap) at the end of each segment is linear in that of the rate.
    ends, filled = running_sums(width * log_capacity), cap * ((index + 1) / SEGMENTS) ** 2

    log_rate = xp.log(rate)
    slope = (log_capacity - log_rate) / peakedness
    level = (ends - filled * log_rate) / peakedness - slope * width / 2 + slope / 2
    series = level + _log_sinhc(slope * width / 2) - _log_sinhc(slope / 2)
    below = sum_of_rows(width * xp.exp(at_most(series, 30.0)))
    return materialize(1 / (1 + below * _slack(rate * full / cap, peakedness)))


def _log_sinhc(value: Array) -> Array:
    """`ln(sinh(x) / x)`, in a form that neither overflows nor divides zero by zero."""
    size = at_least(xp.abs(value), 0.05)
    large = size + xp.log(-xp.expm1(-2 * size) / (2 * size))
    return xp.where(xp.abs(value) < 0.05, value * value / 6, large)


def _slack(load: Array, peakedness: Array) -> Array:
    """`1 − as_found(load)`, without the cancellation."""
    return -xp.expm1(xp.log(at_least(load, TINY)) / peakedness)


def wait_for_place(
    batches: Batches, service_time: Array, met: Arrivals, arrival_cv: Array, service_cv: Array
) -> Wait:
    """The wait of a request that finds all places taken."""
    peaked = peakedness(arrival_cv, service_cv)
    between_exits = row(service_time, -1) / batches.cap
    slack = _slack(met.rate * between_exits, peaked)
    # Kingman's factor holds for a long queue. The wait for the next exit knows no such gain.
    kingman = (arrival_cv * arrival_cv + service_cv * service_cv) / (2 * peaked)
    shortness = SHORT_QUEUE * slack * (xp.sqrt(batches.cap) - 1)
    length = between_exits / slack * (kingman + shortness) / (1 + shortness)
    return Wait(_chance_full(batches, service_time, met.rate, peaked), length * met.overload)


def in_quadrature(*excesses: Array) -> Array:
    """How far a percentile of a sum lies above its floor, given the same of each of its terms."""
    return xp.sqrt(sum((excess * excess for excess in excesses), start=TINY**2))
