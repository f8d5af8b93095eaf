"""The event loop: route each arrival, and wake each replica when its steps end."""

import math
from collections.abc import Callable

from sweep.replay.scheduler import admission, steps, tournament
from sweep.replay.scheduler.compiling import cached, compiled, source_digest
from sweep.replay.scheduler.lookup import outside_delay
from sweep.replay.scheduler.state import NONE, ROUTINGS, FleetState, PrefixCaches, Record, StepTimes

_ROUND_ROBIN, _PREFIX = ROUTINGS.index("round-robin"), ROUTINGS.index("prefix")


@compiled
def _route(fleet: FleetState, rules: Record, number: int) -> int:
    """The rank that a request goes to."""
    sticky = fleet.run.routing == _PREFIX and len(fleet.conversation) > 0
    if sticky and fleet.homes[fleet.conversation[number]] != NONE:
        return fleet.homes[fleet.conversation[number]]
    index = tournament.least(fleet.load)
    if fleet.run.routing == _ROUND_ROBIN:
        index = number % len(fleet.replicas)
    chosen = index * rules.ranks
    for rank in range(chosen + 1, chosen + rules.ranks):
        if fleet.ranks[rank].load < fleet.ranks[chosen].load:
            chosen = rank
    if sticky:
        fleet.homes[fleet.conversation[number]] = chosen
    return chosen


@compiled
def _arrive(fleet: FleetState, times: StepTimes, number: int) -> None:
    request, rank = fleet.requests[number], _route(fleet, times.rules, number)
    given = fleet.arrivals
    request.arrival, request.first_token = given.time[number], NONE
    request.input_tokens = given.input_tokens[number]
    request.output_tokens = given.output_tokens[number]
    request.cached_tokens = given.cached_tokens[number]
    request.delay = request.arrival - given.sent[number]
    request.delay += outside_delay(times, request.input_tokens)
    index = fleet.ranks[rank].replica
    replica = fleet.replicas[index]
    # Behind a request that cannot be admitted, a new one changes nothing.
    if replica.interruptible and fleet.ranks[rank].first == NONE:
        tournament.update(fleet.wake, index, steps.cut_short(replica, request.arrival))
    admission.enqueue(fleet, rank, number)
    tournament.update(fleet.load, index, tournament.key_of(fleet.load, index) + 1)


def _event_loop(digest: int) -> Callable[[FleetState, StepTimes, PrefixCaches], int]:
    """Numba's cache watches only this file, and a closure's variables: `digest` covers the rest."""

    @cached
    def serve(fleet: FleetState, times: StepTimes, caches: PrefixCaches) -> int:
        arrived = 0
        while not fleet.run.given_up:
            index = tournament.least(fleet.wake)
            now = tournament.key_of(fleet.wake, index)
            if arrived < fleet.run.known and fleet.arrivals.time[arrived] <= now:
                _arrive(fleet, times, arrived)
                arrived += 1
            elif now < math.inf:
                steps.complete(fleet, times, caches, index, now)
                tournament.update(fleet.wake, index, steps.plan(fleet, times, caches, index, now))
            else:
                break
        return digest

    return serve


serve = _event_loop(source_digest())
"""Serve every request of a fleet, filling in its times."""
