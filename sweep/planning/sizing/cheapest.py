"""The cheapest of several candidates that keeps the limits in every hour, and what it needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sweep.planning.sizing.trials import WHOLE, Candidate, Check, Counts
from sweep.replay.requests import Requests, requests_of
from sweep.replay.simulation import Timings

# Multiples of the traffic that `headroom` tries in turn. From 2 on a log is copied, not sped up.
_LADDER = (1.2, 1.44, 1.99, 3.0, 5.0, 10.0, 30.0, 100.0)
_HEADROOM_PRECISION = 1.05
_HOURLY_SLACK = 0.1  # an hour may get this share more replicas than it needs, to spare replays
_SURE_TO_FAIL = 1.05  # times the work on each replica of a fleet, no smaller, that failed an hour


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
    hours, hourly = candidate.hours, _by_hour(candidate, peak)
    if isinstance(hourly, Check):
        return hourly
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


def _by_hour(candidate: Candidate, peak: Counts) -> list[Counts] | Check:
    """Each hour's fleet, from the busiest down; or the first hour that even the peak's fails."""
    hours = candidate.hours
    hourly = [candidate.in_proportion(1, peak)] * len(hours.windows)
    bearable, too_much = hours.work.max() / peak.replicas, math.inf  # work on each replica
    for hour in hours.judged + hours.others:
        check, judged, work = Check(hour), hour in hours.judged, hours.work[hour]
        guess = min(math.ceil(work / bearable * (1 - 1e-9)), peak.replicas)
        one_fewer_fails = work > _SURE_TO_FAIL * too_much * (guess - 1)
        found: Counts | None = candidate.in_proportion(guess, peak)
        if not judged and peak.replicas == 1:
            found = peak
        elif peak.prefill_replicas or not (
            one_fewer_fails and candidate.passes(Counts(guess), [check])
        ):
            found = candidate.smallest_fleet([check], guess, peak.replicas, peak, _HOURLY_SLACK)
            if found and judged and found.replicas > 1:
                too_much = work / (found.replicas - 1)
                bearable = (work / found.replicas + too_much) / 2
        if found is None and judged:
            return check
        hourly[hour] = found or peak
    return hourly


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
