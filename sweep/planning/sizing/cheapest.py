"""The cheapest of several candidates that keeps the limits in every hour, and what it needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sweep.planning.sizing.trials import WHOLE, Candidate, Check, Counts
from sweep.replay.requests import Requests, requests_of
from sweep.replay.simulation import Timings

# Multiples of the traffic that `headroom` tries in turn. From 2 on a log is copied, not sped up.
_LADDER = (1.1, 1.25, 1.5, 1.99, 3.0, 5.0, 10.0, 30.0, 100.0)
_HEADROOM_PRECISION = 1.025
_HOURLY_SLACK = 0.04  # an hour may get this share more replicas than it needs, to spare replays


class Confirmed(NamedTuple):
    candidate: Candidate
    peak: Counts
    hourly: list[Counts]
    timings: Timings  # of all the traffic on the peak's fleet, with no margin
    hardest: list[Check]


def cheapest(
    candidates: Sequence[Candidate], dollars: float, least: int = 1
) -> Confirmed | list[Check]:
    """The cheapest under `dollars` an hour that replays confirm; or the checks that none passes.

    Candidates compete on the busiest hour alone, and only the winner meets the rest of the traffic.
    Any part of it that the winner fails joins the competition, which is then held again.
    The peak has `least` replicas or more.
    """
    judged = candidates[0].hours.judged
    hardest = [Check(judged[0] if judged else WHOLE)]
    while winner := _compete(candidates, hardest, dollars):
        candidate, peak = winner
        outcome = _confirm(candidate, peak._replace(replicas=max(peak.replicas, least)), hardest)
        if isinstance(outcome, Confirmed):
            return outcome
        if outcome in hardest:  # it passed with fewer replicas than `least`, by luck
            least += 1
        else:
            hardest = [outcome, *hardest]
    return hardest


def _compete(
    candidates: Sequence[Candidate], checks: Sequence[Check], dollars: float
) -> tuple[Candidate, Counts] | None:
    best = None
    for candidate in candidates:
        if counts := candidate.cheaper_than(dollars, checks):
            best, dollars = (candidate, counts), candidate.dollars_an_hour(counts)
    return best


def _confirm(candidate: Candidate, peak: Counts, hardest: list[Check]) -> Confirmed | Check:
    """Size every hour and replay the whole, or return the first check that the fleet fails."""
    hours = candidate.hours
    hourly = [candidate.in_proportion(1, peak)] * len(hours.windows)
    previous, previous_work = peak, hours.work.max()
    for hour in hours.judged + hours.others:
        check, judged = Check(hour), hour in hours.judged
        guess = math.ceil(previous.replicas * hours.work[hour] / previous_work)
        found = None
        if judged or peak.replicas > 1:
            found = candidate.smallest_fleet([check], guess, peak.replicas, peak, _HOURLY_SLACK)
        if found is None and judged:
            return check
        hourly[hour] = found or peak
        if found:
            previous, previous_work = found, hours.work[hour]
    # If every hour keeps a limit on a percentile or a mean, so does the whole.
    if hours.others and not candidate.passes(peak, [Check(WHOLE)]):
        return Check(WHOLE)
    timings = candidate.confirmed(peak, hours.whole)
    if timings is None:
        candidate.outcomes[peak, Check(WHOLE, with_margin=False)] = False
        return Check(WHOLE, with_margin=False)
    if peak not in hourly:  # it was the whole that set the peak, and not any one hour
        hourly[int(hours.work.argmax())] = peak
    return Confirmed(candidate, peak, hourly, timings, hardest)


def headroom(confirmed: Confirmed) -> float:
    """The multiple of the traffic at which the peak's fleet breaks a limit, with no margin."""
    candidate = confirmed.candidate
    demand = candidate.scenario.demand

    def traffic(multiple: float) -> list[Requests]:
        if len(candidate.hours.windows) > 1:
            return [candidate.requests(check.hour).faster(multiple) for check in confirmed.hardest]
        more = demand._replace(scale=demand.scale * multiple, rate=demand.rate * multiple)
        return [requests_of(more)]

    def holds(multiple: float) -> bool:
        return all(candidate.confirmed(confirmed.peak, one) for one in traffic(multiple))

    passing = 1.0
    for failing in _LADDER:
        if not holds(failing):
            break
        passing = failing
    while failing / passing > _HEADROOM_PRECISION:
        middle = math.sqrt(passing * failing)
        passing, failing = (middle, failing) if holds(middle) else (passing, middle)
    return passing
