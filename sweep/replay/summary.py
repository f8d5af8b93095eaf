"""From each request's times to the results of a replay."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sweep.dataset.results import RESULTS
from sweep.errors import at, unknown
from sweep.grid.goals import COMPARISONS, Constraint, GoalArgument, Goals
from sweep.grid.settings import folded_key
from sweep.replay.requests import Requests
from sweep.replay.simulation import TIMES, Timings

PERCENTILES = (50, 90, 95, 99)
STATISTICS = {
    f"{time}_p{level}" if level else time: (time, level)
    for time in TIMES
    for level in (None, *PERCENTILES)
} | {"speed": ("speed", None)}
"""The results that summarise a time of each request: which time, and at which percentile."""

BACKLOG = 0.01
"""A queue that never again falls below this share of the run's length is taken to keep growing."""


def request_limits(goals: Goals, subject_to: GoalArgument) -> tuple[Constraint, ...]:
    """The limits that a single request can meet or miss. A grid's other goals are passed over."""
    limits = goals.overridden(subject_to=subject_to).subject_to
    limits = tuple(replace(limit, name=folded_key(limit.name)) for limit in limits)
    for limit in limits:
        if limit.name in STATISTICS:
            limit.limit(RESULTS[limit.name].unit)
        elif subject_to is not None:
            hint = "A request has a ttft, tpot, latency and speed. For other limits, use `pareto`."
            with at("subject_to"):
                raise unknown("time", limit.name, STATISTICS, hint)
    return tuple(limit for limit in limits if limit.name in STATISTICS)


def each_request(time: str, timings: Timings, requests: Requests, which: slice) -> np.ndarray:
    """`tpot` and `speed` are NaN for an answer of one token."""
    if time in ("ttft", "latency"):
        return getattr(timings, time)[which]
    later = requests.output_tokens[which] - 1.0
    streaming = timings.latency[which] - timings.ttft[which]
    with np.errstate(all="ignore"):
        return np.where(
            later > 0, streaming / later if time == "tpot" else later / streaming, np.nan
        )


def statistics(
    timings: Timings, requests: Requests, which: slice, names: Collection[str] = STATISTICS
) -> dict[str, float]:
    """The `names` among STATISTICS, over `which` requests. `speed` is one over the mean `tpot`."""
    found: dict[str, float] = {}
    wanted = {STATISTICS["tpot" if name == "speed" else name] for name in names}
    for time in {time for time, _ in wanted}:
        values = each_request(time, timings, requests, which)
        values = values[~np.isnan(values)] if time == "tpot" else values
        values = values if len(values) else np.array([np.nan])
        found[time] = float(values.mean())
        if levels := [level for level in PERCENTILES if (time, level) in wanted]:
            for level, value in zip(levels, np.percentile(values, levels), strict=True):
                found[f"{time}_p{level}"] = float(value)
    if "speed" in names:
        found["speed"] = 1 / found["tpot"]
    return {name: found[name] for name in names}


def goodput(timings: Timings, requests: Requests, limits: Sequence[Constraint]) -> float:
    """Each request is held to every limit: `ttft_p99 <= 2 s` asks that its own `ttft` be."""
    within = np.ones(len(timings.ttft[requests.counted]), bool)
    for limit in limits:
        time = STATISTICS[limit.name][0]
        values = each_request(time, timings, requests, requests.counted)
        bound = limit.limit(RESULTS[limit.name].unit)
        within &= COMPARISONS[limit.comparison](values, bound) | np.isnan(values)
    return float(within.mean())


def cache_hit(timings: Timings, requests: Requests) -> float:
    which = requests.counted
    return timings.cached_tokens[which].sum(dtype=float) / requests.input_tokens[which].sum(
        dtype=float
    )


def output_rate(timings: Timings, requests: Requests) -> float:
    """Tokens a second: over the whole of a log, or the steady middle of drawn requests."""
    finish, arrival = timings.arrival + timings.latency, timings.arrival[requests.counted]
    if not requests.drawn:
        return requests.output_tokens.sum(dtype=float) / (finish.max() - arrival[0])
    inside = (finish > arrival[0]) & (finish <= arrival[-1])
    return requests.output_tokens[inside].sum(dtype=float) / (arrival[-1] - arrival[0])


def keeps_growing(timings: Timings, which: slice) -> bool:
    """Whether steady traffic outran the fleet, so that its times only reflect the run's length."""
    ttft, arrival = timings.ttft[which], timings.arrival[which]
    waited = ttft[len(ttft) * 3 // 4 :].min() - timings.ttft.min()
    return bool(waited > BACKLOG * (arrival[-1] - arrival[0]))
