"""Why none of a chip's configurations serves the traffic."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sweep.errors import listed
from sweep.pareto.criteria import Limit
from sweep.physics.records.flags import STATUSES
from sweep.planning.sizing.limits import Limits, excess
from sweep.planning.sizing.trials import MOST_REPLICAS, WHOLE, Candidate, Check, Counts
from sweep.replay.simulation import simulate
from sweep.replay.summary import STATISTICS

_APART = 1e5  # seconds between requests that must not meet
_NEAREST = 3  # candidates whose lone requests are timed

# From the nearest to running to the furthest.
_FAULTS = {
    "not_replayable": "a replay cannot schedule these settings",
    "overloaded": "a replica cannot keep up with any rate",
    "context_too_long": "the requests are longer than the model's context",
    "cache_does_not_fit": "the weights fit, but not the cache of a request",
    "host_memory_does_not_fit": "the host cannot hold what is offloaded or cached there",
    "weights_do_not_fit": "the weights do not fit in any layout that was tried",
    "not_supported": "the engine does not run these settings on this chip",
    "shard_not_possible": "the model cannot be split in any layout that was tried",
}


class Reason(NamedTuple):
    """The nearer a chip came to serving, the earlier its reason sorts."""

    stage: int  # 0: it misses a limit; 1: it cannot hold the requests; 2: it cannot run at all
    distance: float
    text: str


def cannot_run(statuses: np.ndarray, allowed: np.ndarray, limits: Limits) -> Reason:
    """For configurations of which the screen left none."""
    if not allowed.any() or 0 in statuses:
        fixed = listed(str(limit.constraint) for limit in limits.fixed)
        return Reason(2, -1, f"nothing that runs has {fixed}")
    found = {STATUSES[code] for code in statuses[allowed]}
    nearest = next((status for status in _FAULTS if status in found), "shard_not_possible")
    return Reason(2, list(_FAULTS).index(nearest), _FAULTS[nearest])


def cannot_hold(candidates: Sequence[Candidate]) -> Reason:
    """For candidates of which none can be replayed."""
    found = {candidate.status for candidate in candidates}
    status = next(status for status in _FAULTS if status in found)
    requests, context = candidates[0].hours.whole, candidates[0].scenario.demand.context
    text = _FAULTS[status]
    if status == "context_too_long":
        over = np.count_nonzero(requests.input_tokens + requests.output_tokens > context)
        text = (
            f"the model's context is {context:,.0f} tokens, and the longest request has "
            f"{requests.longest:,} ({over:,} of {len(requests):,} are too long). Leave those out"
        )
    if status == "cache_does_not_fit":
        text = f"the cache cannot hold the longest request, of {requests.longest:,} tokens"
    return Reason(1, list(_FAULTS).index(status), text)


def cannot_meet(candidates: Sequence[Candidate], check: Check) -> Reason:
    """For candidates that run, and fail `check` however many replicas they have."""
    nearest = sorted(candidates, key=lambda one: one.idle_excess)[:_NEAREST]
    several = check.hour != WHOLE and len(candidates[0].hours.windows) > 1
    when = f" in hour {check.hour}" if several else ""
    tried = [(_missed_alone(one, check.hour, one.margin), one) for one in nearest]
    missed, best = min(tried, key=lambda pair: _worst(pair[0]))
    if not missed:
        return Reason(0, 0, f"no fleet of up to {MOST_REPLICAS:,} replicas keeps the limits{when}")
    plain = _missed_alone(best, check.hour, 1.0)
    limit, value = max((plain or missed).items(), key=lambda pair: float(excess(*pair)))
    margin = "" if plain else " with the margin for the model's error (see confidence)"
    alone = f"{_alone(limit, value, best.limits)} on this chip{when}{margin}"
    return Reason(0, _worst(missed), f"{alone}, against {limit.constraint}")


def _worst(missed: dict[Limit, float]) -> float:
    return max((float(excess(*pair)) for pair in missed.items()), default=0.0)


def _missed_alone(candidate: Candidate, hour: int, factor: float) -> dict[Limit, float]:
    """The limits that the requests break even if each has a replica to itself."""
    requests = candidate.requests(hour)
    requests = replace(requests, arrival=_APART * np.arange(len(requests)))
    one = candidate.fleet(Counts(1, min(candidate.guess.prefill_replicas, 1)))
    timings = simulate(replace(one, slowdown=factor), requests)
    assert timings is not None
    return candidate.limits.missed(candidate.results(timings, requests))


def _alone(limit: Limit, value: float, limits: Limits) -> str:
    if limit.name not in STATISTICS or limit.name == "speed":
        shown = limits.criteria.quantities[limit.name].shown(float(f"{value:.3g}"))
        return f"for a request that runs alone, {limit.name} is {shown}"
    time, level = STATISTICS[limit.name]
    thing = {"ttft": "prompt", "tpot": "token", "latency": "request"}[time]
    shown = f"{value:#.3g}".rstrip(".") + " s" if value >= 1 else f"{value * 1e3:.3g} ms"
    return f"the {f'p{level}' if level else 'mean'} {thing} alone takes {shown}"
