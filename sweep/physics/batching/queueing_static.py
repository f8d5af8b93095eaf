"""Static batches under Poisson arrivals: the wait to depart, and the batch that departs."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.queueing_laws import (
    FULLEST,
    Wait,
    in_quadrature,
    interpolation_counts,
    mean_group_size,
    queue,
    served,
    settle,
)
from sweep.physics.batching.service import Service, arrival, latency
from sweep.physics.batching.static import trip
from sweep.physics.numerics import at_each, at_least, at_most, choose
from sweep.physics.records.configuration import Static
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

RAMP = 0.02
"""The share of an interval over which a trip comes to miss the next departure."""


class Trip(NamedTuple):
    prefill: Array
    token: TimeBreakdown
    duration: Array


def _trip(replica: Replica, requests: Array) -> Trip:
    prefill, token = trip(replica, requests)
    return Trip(prefill, token, latency(prefill, token.total, replica.traffic.output_tokens))


def _stages_in_use(replica: Replica, requests: Array) -> Array:
    return replica.micro_batches(requests) / replica.pool.shard.pp


def _when_full(replica: Replica, rate: Array, cap: Array, full: Trip) -> Service:
    """Batches come at Erlang intervals to a server with a fixed time."""
    load, rate_served = served(rate, cap, full.duration)
    busy = rate_served * full.duration / cap
    filling = (cap - 1) / (2 * rate_served)
    # Kingman's wait, with Krämer and Langenbach-Belz's factor for regular arrivals.
    regular = 2 * (1 - busy) * (cap - 1) ** 2 / (3 * at_least(busy, 1e-6) * cap)
    length = full.duration / (2 * cap * (1 - busy)) * at_least(load / FULLEST, 1.0)
    server = Wait(busy * xp.exp(-regular), length)
    # A uniform wait's p95 is 0.9 means above its mean. In a small batch, chance gaps add to it.
    first = xp.sqrt(0.9**2 + 11 / cap)
    floor = arrival(replica) + filling + full.prefill
    return Service(
        ttft=floor + server.mean,
        token=full.token,
        rate=rate,
        busy=busy * _stages_in_use(replica, cap),
        ttft_p95=floor + in_quadrature(server.p95, first * filling),
        load=load,
    )


def _whole_intervals(duration: Array, interval: Array) -> Array:
    """From a departure to the first tick at which the replica is free again."""
    ticks = duration / interval
    whole = xp.floor(ticks)
    return interval * at_least(whole + at_most((ticks - whole) / RAMP, 1.0), 1.0)


def _on_schedule(replica: Replica, rate: Array, interval: Array, marks: list[Trip]) -> Service:
    cap, alone, full = at_least(replica.traffic.batch, 1.0), marks[0], marks[-1]
    shortest, longest = (_whole_intervals(end.duration, interval) for end in (alone, full))

    def unrounded(taken: Trip) -> Array:
        return at_least(taken.duration - interval / 2, 0.01 * taken.duration)

    def cycle(taken: Trip) -> Array:
        """Exact for one request and for the cap. Between them, varied batches blur the ticks."""
        span = at_least(unrounded(full) - unrounded(alone), 1e-6 * longest)
        return shortest + (longest - shortest) * (unrounded(taken) - unrounded(alone)) / span

    line = queue(rate, cap, [cycle(mark) for mark in marks], 0.0)

    def away(taken: Trip) -> Array:
        """The share of the time that is spent in cycles with a batch."""
        arriving = line.rate * cycle(taken)
        return at_most(
            arriving / at_most(mean_group_size(line.rate * interval, arriving), cap), 1.0
        )

    def gap(taken: Trip) -> Array:
        """Between the two ticks, at which the replica is free, that a request arrives between."""
        return interval + away(taken) * (cycle(taken) - interval)

    def visit(count: Array, _: Trip) -> tuple[Array, Trip]:
        taken = _trip(replica, count)
        return gap(taken), taken

    count, taken = settle(line, cap, visit, full)
    left_behind = Wait(line.wait.chance * at_most(line.load, 1.0), line.wait.length)
    floor = arrival(replica) + taken.prefill
    last = at_least(cycle(taken) * (1 - 0.05 / at_least(away(taken), 0.05)), 0.95 * interval)
    return Service(
        ttft=floor + gap(taken) / 2 + left_behind.mean,
        token=taken.token,
        rate=rate,
        busy=away(taken) * taken.duration / cycle(taken) * _stages_in_use(replica, count),
        ttft_p95=floor + gap(taken) / 2 + in_quadrature(last - gap(taken) / 2, left_behind.p95),
        load=line.load,
    )


def open_static(replica: Replica, rate: Array, schedule: Static) -> Service:
    cap = at_least(replica.traffic.batch, 1.0)
    marks = at_each(lambda count: _trip(replica, count), interpolation_counts(cap))
    timed = _on_schedule(replica, rate, at_least(schedule.interval, 1e-6), marks)
    return choose(schedule.timed, timed, _when_full(replica, rate, cap, marks[-1]))
