"""Requests join a replica's decoding batch, and leave it by finishing or by preemption.

A decoding request's attention and memory grow along straight lines. A rank keeps only their
sums, so a step costs the same however many requests are in it.
"""

import numpy as np

from sweep.replay.scheduler import tiers, tournament
from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.lookup import sequence_needs
from sweep.replay.scheduler.state import NONE, FleetState, PrefixCaches, Record, StepTimes


@compiled
def join(fleet: FleetState, times: StepTimes, index: int, number: int, now: float) -> None:
    """A request's prompt is done, which gives it a token."""
    request, replica, rules = fleet.requests[number], fleet.replicas[index], times.rules
    if request.generated == 0:
        request.first_token = now
        request.delay += replica.draining + rules.lag_steps * replica.step_time
    request.generated += 1
    tokens = request.output_tokens - request.generated
    steps = max(int(tokens / rules.kept + 0.5), min(tokens, 1))

    rank = fleet.ranks[request.rank]
    rank.memory -= request.memory
    _draw_lines(times, request, tokens, max(steps, 1))
    request.since = replica.step
    _add_to_sums(rank, request, 0, 1.0)

    batch, place = fleet.batches[index], replica.decoding
    while place > 0 and batch[place - 1].last_step <= replica.step + steps:
        _move(batch, place - 1, place)
        place -= 1
    batch[place].last_step, batch[place].request = replica.step + steps, number
    replica.decoding += 1


@compiled
def _draw_lines(times: StepTimes, request: Record, tokens: int, steps: int) -> None:
    context = request.input_tokens + request.generated
    first, memory = sequence_needs(times, context)
    middle, _ = sequence_needs(times, context + tokens / 2)
    last, final_memory = sequence_needs(times, context + tokens)
    # A window bends the line. It is shifted to keep the mean, by Simpson's rule.
    request.attention = first + (2 * middle - first - last) / 3
    request.attention_growth = (last - first) / steps
    request.memory = memory
    request.memory_growth = (final_memory - memory) / steps


@compiled
def _add_to_sums(rank: Record, request: Record, steps: int, sign: float) -> None:
    rank.attention += sign * (request.attention + steps * np.float64(request.attention_growth))
    rank.attention_growth += sign * request.attention_growth
    rank.memory += sign * (request.memory + steps * np.float64(request.memory_growth))
    rank.memory_growth += sign * request.memory_growth


@compiled
def _move(batch: np.ndarray, source: int, target: int) -> None:
    batch[target].last_step, batch[target].request = batch[source].last_step, batch[source].request


@compiled
def _stop_running(
    fleet: FleetState, rules: Record, caches: PrefixCaches, number: int, computed: int
) -> None:
    request = fleet.requests[number]
    rank = fleet.ranks[request.rank]
    tiers.store(fleet, rules, caches, number, computed)
    _add_to_sums(rank, request, fleet.replicas[rank.replica].step - request.since, -1)
    request.attention = request.attention_growth = request.memory_growth = 0.0
    rank.running -= 1
    if rank.running == 0:  # so that rounding cannot build up
        rank.attention = rank.attention_growth = rank.memory = rank.memory_growth = 0.0


@compiled
def finish_those_due(
    fleet: FleetState, rules: Record, caches: PrefixCaches, index: int, now: float
) -> None:
    replica, batch = fleet.replicas[index], fleet.batches[index]
    while replica.decoding and batch[replica.decoding - 1].last_step <= replica.step:
        replica.decoding -= 1
        number = batch[replica.decoding].request
        _stop_running(fleet, rules, caches, number, tiers.EVERYTHING)
        request = fleet.requests[number]
        request.finish = now
        fleet.ranks[request.rank].load -= 1
        tournament.update(fleet.load, index, tournament.key_of(fleet.load, index) - 1)
        if fleet.run.counted[0] <= number < fleet.run.counted[1]:
            _count_misses(fleet.run, request)
        _send_next(fleet, now + request.delay)


@compiled
def _count_misses(run: Record, request: Record) -> None:
    ttft = request.first_token + request.delay - request.arrival
    streaming = request.finish - request.first_token
    tpot = streaming / max(request.output_tokens - 1, 1)
    for kind, seconds in enumerate((ttft, tpot, ttft + streaming)):
        if seconds > run.limits[kind]:
            run.misses_left[kind] -= 1
            run.given_up |= run.misses_left[kind] < 0


@compiled
def _send_next(fleet: FleetState, answered: float) -> None:
    """In a closed loop, a user who has an answer sends the next request."""
    run = fleet.run
    if run.known < len(fleet.requests):
        fleet.arrivals.time[run.known] = max(answered, fleet.arrivals.time[run.known - 1])
        run.known += 1


@compiled
def preempt_latest(fleet: FleetState, rules: Record, caches: PrefixCaches, rank_index: int) -> None:
    """Send a rank's latest running request back to the head of its queue, to be computed anew."""
    rank = fleet.ranks[rank_index]
    fleet.run.preemptions += 1
    number, computed = rank.first, rank.prefilled
    if rank.prefilled == NONE:
        number, computed = _take_out_latest(fleet, rank.replica, rank_index)
        fleet.requests[number].behind = rank.first
        rank.last = number if rank.first == NONE else rank.last
        rank.first = number
    rank.prefilled = NONE
    _stop_running(fleet, rules, caches, number, computed)


@compiled
def _take_out_latest(fleet: FleetState, index: int, rank_index: int) -> tuple[int, int]:
    """Returns the request, and its context. Requests are admitted in the order of their numbers."""
    replica, batch = fleet.replicas[index], fleet.batches[index]
    number = place = NONE
    for other in range(replica.decoding):
        if (
            batch[other].request > number
            and fleet.requests[batch[other].request].rank == rank_index
        ):
            number, place = batch[other].request, other
    request = fleet.requests[number]
    done, steps = replica.step - request.since, batch[place].last_step - request.since
    request.generated += (request.output_tokens - request.generated) * done // steps
    replica.decoding -= 1
    for later in range(place, replica.decoding):
        _move(batch, later + 1, later)
    return number, request.input_tokens + request.generated
