"""Traffic cut into hours, each of which can be replayed alone."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from sweep.errors import SweepError
from sweep.replay.requests import Requests

HOUR = 3600.0
MOST_HOURS = 10_000

SLIVER = 180.0
"""Seconds. A last hour that is shorter than this is counted with the one before."""

ENOUGH_REQUESTS = 1000
"""With fewer, an hour's 99th percentile is the luck of a few prompts, and must not set the peak."""

WARM_UP, CACHE_WARM_UP = 120.0, 900.0
"""Seconds before an hour that are replayed with it and not counted; more to fill prefix caches."""

_OUTPUT_WEIGHT = 4  # roughly what a token of output costs in tokens of input, to rank the hours


@dataclass(frozen=True, eq=False)
class Hours:
    """Hours are those of the log's own clock, from its first request. Drawn traffic has one."""

    whole: Requests
    windows: list[Requests | None]  # None for an hour without a request
    seconds: np.ndarray  # the last hour may be shorter
    rates: np.ndarray  # requests a second
    work: np.ndarray  # in weighted tokens a second
    judged: list[int]  # the hours that must keep the limits on their own, busiest first
    others: list[int]  # those with too few requests for that, likewise


@functools.lru_cache(maxsize=4)
def hours_of(requests: Requests) -> Hours:
    clock = requests.arrival * requests.speed
    period = max(clock[-1] * len(requests) / max(len(requests) - 1, 1), 1.0)
    count = 1 if requests.drawn else max(math.ceil((clock[-1] - SLIVER) / HOUR), 1)
    if count > MOST_HOURS:
        raise SweepError(
            f"workload: it spans {count:,} hours, over the limit of {MOST_HOURS:,}. "
            "Check the unit of its times, or give a part of it."
        )
    starts = np.arange(count) * HOUR
    seconds = np.diff(starts, append=period)
    edges = np.append(np.searchsorted(clock, starts), len(requests))
    tokens = requests.input_tokens + _OUTPUT_WEIGHT * requests.output_tokens.astype(float)
    work = np.diff(np.append(0, np.cumsum(tokens))[edges]) / seconds
    sizes, order = np.diff(edges), np.argsort(-work, kind="stable").tolist()
    judged = [hour for hour in order if sizes[hour] >= ENOUGH_REQUESTS or count == 1]
    easing = np.maximum(np.append(0, work[:-1]) / np.where(work > 0, work, np.inf), 1.0)
    windows = [_window(requests, edges[at], edges[at + 1], easing[at]) for at in range(count)]
    others = [hour for hour in order if sizes[hour] and hour not in judged]
    return Hours(requests, windows, seconds, sizes * requests.speed / seconds, work, judged, others)


def _window(requests: Requests, start: int, stop: int, easing: float) -> Requests | None:
    """The warm-up is slowed by `easing`, since a busier hour before has its own larger fleet."""
    if stop - start in (0, len(requests)):
        return requests if stop > start else None
    began, warm_up = requests.arrival[start], CACHE_WARM_UP if requests.prefixes else WARM_UP
    first = int(np.searchsorted(requests.arrival, began - warm_up))
    window = requests.take(np.arange(first, stop))
    since = window.arrival - began
    arrival = np.where(since < 0, since * easing, since)
    return replace(window, arrival=arrival - arrival[0], counted=slice(start - first, None))
