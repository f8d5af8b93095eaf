"""The batch and the waits under a log's own bursts, percentile by percentile of its arrivals.

The log's tables say how much work an arrival finds at a single server, and how many others
surround it. A request is taken to be at the same percentile of both.
"""

from typing import NamedTuple

import jax

from sweep.physics.arrays import Array, xp
from sweep.physics.batching.batch_table import Batches, column, row
from sweep.physics.batching.open_batch import Running, Seen, Steps, later_steps
from sweep.physics.batching.queueing_laws import Arrivals
from sweep.physics.batching.service import TAIL_LEVELS, Tails
from sweep.physics.numerics import (
    TINY,
    at_least,
    at_most,
    choose,
    for_each,
    materialize,
    sum_of_rows,
)
from sweep.physics.records.burst_axes import LEVEL_WEIGHTS, LEVELS, WINDOWS, stretched
from sweep.physics.records.observed import FEW, LogTable, Observed
from sweep.physics.step.replica import Replica

# These four are set against replays of the public logs.
ROOM = 0.8
"""The share of the cap that takes in a backlog before any of it waits for a place."""

FOLLOWING = 0.3
"""The prompts that wait when a request begins to decode, over those that it found waiting."""

LONG_PROMPTS = 0.6
"""The worst backlogs hold long prompts, whose attention counts this much more than the mean's."""

SLOWEST_SHARE = 0.0125
"""The part of the slowest 5% that the short answers at one level of the bursts account for."""

ANSWER_LEVELS = (0.025, 0.075, 0.175, 0.375, 0.75)
ANSWER_WEIGHTS = (0.05, 0.05, 0.15, 0.25, 0.5)
"""The percentiles of the answers' lengths that make up a mean, and the share of each."""


class _Percentile(NamedTuple):
    running: Running
    prompts: Array  # that a request finds waiting with a place
    wait: Array


def as_poisson(replica: Replica) -> Replica:
    """Where a log's tables stand for its bursts, the formulas are left with chance alone."""
    traffic, observed = replica.traffic, replica.traffic.observed
    if observed is None or observed.bursts is None:
        return replica
    arrival_cv = xp.where(observed.bursts.used > 0, 1.0, traffic.arrival_cv)
    return replica._replace(traffic=traffic._replace(arrival_cv=arrival_cv))


def as_logged(
    replica: Replica, batches: Batches, steps: Steps, service_time: Array, met: Arrivals, seen: Seen
) -> Seen:
    """`seen`, replaced in the configurations whose arrivals are a log's."""
    observed = replica.traffic.observed
    if observed is None or observed.bursts is None:
        return seen
    used, backlog, neighbours = observed.bursts
    cap, copies = batches.cap, observed.copies(met.rate)
    between_exits = row(service_time, -1) / cap
    # Decoding requests ride along in every step of prompts.
    decode = row(steps.table.decode, -1)
    riding = at_most(steps.prompt_tokens, 1.0) * decode / steps.prompts_a_step
    per_prompt = at_most(steps.packed + riding, between_exits)

    def percentile(level: Array) -> _Percentile:
        def count(table: LogTable, along: Array) -> Array:
            logarithm = table.at(observed.workload, level, between=(copies, along))
            return at_least(xp.exp(logarithm) - FEW, 0.0) / observed.replicas

        prompts = at_most(count(backlog, stretched(met.rate * per_prompt)), cap - 1)
        unplaced = count(backlog, stretched(met.rate * between_exits)) - ROOM * (cap - 1)
        overlap = service_time + 2 * prompts * per_prompt * (1 - batches.fullness)
        window = met.rate * observed.replicas * overlap
        beside = count(neighbours, window) * at_least(window / WINDOWS[-1], 1.0)
        others = batches.balance(beside - batches.others - batches.fullness**2)
        wait = prompts * per_prompt + at_least(unplaced, 0.0) * between_exits
        result = _Percentile(batches.read(steps.table, others), prompts, wait)
        return jax.tree.map(lambda part: xp.broadcast_arrays(part, others)[0], result)

    found = materialize(for_each(len(LEVELS), percentile))
    attention = at_most(
        replica.prompt_attention / (steps.packed + TINY), at_most(steps.prompt_tokens, 1.0)
    )
    tails = (row(found.wait, LEVELS.index(level)) for level in TAIL_LEVELS)
    logged = Seen(
        jax.tree.map(_mean, found.running),
        *_token_times(replica, observed, found, steps, per_prompt),
        wait=_mean(found.wait),
        wait_tails=Tails(*(wait * (1 + LONG_PROMPTS * attention) for wait in tails)),
    )
    return choose(used, logged, seen)


def _mean(by_level: Array) -> Array:
    return xp.sum(column(LEVEL_WEIGHTS, row(by_level, 0)) * by_level, axis=0)


def _token_times(
    replica: Replica, observed: Observed, found: _Percentile, steps: Steps, per_prompt: Array
) -> tuple[Array, Array]:
    """`tpot_p95`, and what short answers add to the mean of `tpot`.

    The prompts that follow a request fill its first steps, which may be all that a short one has.
    """
    step, kept = found.running.step.total, replica.stride.kept
    slower = at_least(per_prompt * steps.prompts_a_step - step, 0.0)
    filled = FOLLOWING * found.prompts / steps.prompts_a_step
    usual = at_most(filled / at_least(later_steps(replica), 1.0), 1.0)

    def added(answer_level: Array) -> Array:
        used, table = observed.short_answers
        ratio = xp.where(used > 0, table.at(observed.workload, between=(answer_level,)), 1.0)
        own_steps = at_least(ratio * replica.traffic.output_tokens - 1, 1.0) / kept
        return (at_most(filled / own_steps, 1.0) - usual) * slower

    short = sum_of_rows(column(ANSWER_WEIGHTS, step) * added(column(ANSWER_LEVELS, step)))
    slow = step + at_least(added(SLOWEST_SHARE / (1 - column(LEVELS, row(step, 0)))), 0.0)
    highest = xp.max(row(slow, slice(LEVELS.index(0.95) + 1)), axis=0)
    return highest / kept, at_least(_mean(short), 0.0) / kept
