"""Static batches under arrivals: the wait to depart, and the batch that departs."""

from statistics import NormalDist
from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.batching import open_batch
from sweep.physics.batching import queueing_laws as laws
from sweep.physics.batching.batch_table import Batches, row
from sweep.physics.batching.queueing_laws import Wait
from sweep.physics.batching.service import TAIL_LEVELS, Service, Tails, front_end_time
from sweep.physics.numerics import TINY, at_least, at_most, choose, materialize
from sweep.physics.records.configuration import Static
from sweep.physics.step.replica import Replica
from sweep.physics.step.timing import TimeBreakdown

RAMP = 0.02
"""The share of an interval over which a batch comes to miss the next departure."""

GAP_TAIL = 1.23
"""Scales what chance gaps add to the tail of the wait to fill. It is set by simulation."""


class Batch(NamedTuple):
    """The times of one static batch."""

    prefill: Array
    step: TimeBreakdown
    duration: Array


def _stages_in_use(replica: Replica, requests: Array) -> Array:
    return replica.micro_batches(requests) / replica.pool.shard.pp


def _when_full(replica: Replica, rate: Array, cap: Array, full: Batch) -> Service:
    """Batches come to a server with a fixed time, at gaps that are each `cap` arrivals long."""
    met = laws.arrivals(rate, cap / full.duration)
    busy = met.rate * full.duration / cap
    gap_variance = at_least(replica.traffic.arrival_cv**2, 1e-4) / cap  # over the squared mean
    # Kingman's wait, with Krämer and Langenbach-Belz's factor for regular arrivals.
    regular = at_least(1 - gap_variance, 0.0) ** 2 / gap_variance
    chance = busy * xp.exp(-2 * (1 - busy) * regular / (3 * at_least(busy, 1e-6)))
    server = Wait(chance, full.duration * gap_variance / (2 * (1 - busy)) * met.overload)
    filling = (cap - 1) / (2 * met.rate)
    floor = front_end_time(replica) + filling + full.prefill

    def tail(level: float) -> Array:
        # The wait to fill is uniform. In a small batch, chance gaps add to it.
        chance_gaps = GAP_TAIL * NormalDist().inv_cdf(level) ** 2 * xp.sqrt(gap_variance)
        first = laws.in_quadrature(2 * level - 1, chance_gaps) * filling
        return floor + laws.in_quadrature(server.percentile(level), first)

    return Service(
        ttft=floor + server.mean,
        token=full.step.times(1 / replica.stride.kept),
        rate=rate,
        busy=busy * _stages_in_use(replica, cap),
        ttft_tails=Tails(*map(tail, TAIL_LEVELS)),
        tpot_p95=full.step.total / replica.stride.kept,
        load=met.load,
    )


def _whole_intervals(duration: Array, interval: Array) -> Array:
    """From a departure to the first tick at which the replica is free again."""
    ticks = duration / interval
    whole = xp.floor(ticks)
    return interval * at_least(whole + at_most((ticks - whole) / RAMP, 1.0), 1.0)


def _share_in_cycles(rate: Array, interval: Array, cycle: Array, cap: Array) -> Array:
    """The share of the time that is spent in cycles with a batch, and not in empty intervals."""
    # A batch holds what came in the last cycle or, if nothing did, in the first interval with any.
    arriving = rate * cycle
    batch = arriving + xp.exp(-arriving) * laws.nonempty(rate * interval)
    return at_most(arriving / at_most(batch, cap), 1.0)


def _on_schedule(
    replica: Replica, rate: Array, interval: Array, batches: Batches, table: Batch
) -> Service:
    cap, arrival_cv = batches.cap, replica.traffic.arrival_cv
    cycles = materialize(_whole_intervals(table.duration, interval))
    met = laws.arrivals(rate, cap / row(cycles, -1))

    def gap(cycle: Array) -> Array:
        """Between the two ticks, at which the replica is free, that a request arrives between."""
        return interval + _share_in_cycles(met.rate, interval, cycle, cap) * (cycle - interval)

    others = open_batch.others_running(replica, batches, met.rate * gap(cycles))
    batch, cycle = batches.read((table, cycles), others)
    place = laws.wait_for_place(batches, cycles, met, arrival_cv, 0.0)
    left_behind = Wait(place.chance * at_most(met.load, 1.0), place.length)
    in_cycles, waiting = _share_in_cycles(met.rate, interval, cycle, cap), gap(cycle) / 2
    floor = front_end_time(replica) + batch.prefill + waiting
    # Batches of varied sizes leave half an interval idle, on average.
    blurred = xp.clip(batch.duration + interval / 2, row(cycles, 0), row(cycles, -1))

    def tail(level: float) -> Array:
        longest = cycle * (1 - (1 - level) / at_least(in_cycles, 1 - level + TINY))
        for_tick = at_least(at_least(longest, level * interval) - waiting, 0.0)
        return floor + laws.in_quadrature(for_tick, left_behind.percentile(level))

    return Service(
        ttft=floor + left_behind.mean,
        token=batch.step.times(1 / replica.stride.kept),
        rate=rate,
        busy=in_cycles * batch.duration / blurred * _stages_in_use(replica, 1 + others),
        ttft_tails=Tails(*map(tail, TAIL_LEVELS)),
        tpot_p95=open_batch.tpot_p95(replica, batches, table.step, batch.step, others),
        load=met.load,
    )


def open_static(
    replica: Replica, rate: Array, batches: Batches, decode: TimeBreakdown, schedule: Static
) -> Service:
    """`decode` is the table of decode steps at `batches`."""
    prefill = materialize(replica.prefill_alone(batches.counts))
    table = Batch(prefill, decode, prefill + open_batch.later_steps(replica) * decode.total)
    timed = _on_schedule(replica, rate, at_least(schedule.interval, 1e-6), batches, table)
    full = _when_full(replica, rate, batches.cap, batches.at_cap(table))
    return choose(schedule.timed, timed, full)
