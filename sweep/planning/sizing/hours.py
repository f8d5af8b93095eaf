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

WARM_UP, CACHE_WARM_UP, RUN_DOWN = 180.0, 900.0, 30.0
"""Seconds around an hour that are replayed with it and not counted; more to fill prefix caches."""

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
    windows = [_window(requests, *edges[hour : hour + 2]) for hour in range(count)]
    others = [hour for hour in order if sizes[hour] and hour not in judged]
    return Hours(requests, windows, seconds, sizes * requests.speed / seconds, work, judged, others)


def _window(requests: Requests, start: int, stop: int) -> Requests | None:
    if stop - start in (0, len(requests)):
        return requests if stop > start else None
    arrival, warm_up = requests.arrival, CACHE_WARM_UP if requests.prefixes else WARM_UP
    first = int(np.searchsorted(arrival, arrival[start] - warm_up))
    last = int(np.searchsorted(arrival, arrival[stop - 1] + RUN_DOWN, "right"))
    return replace(
        requests.take(np.arange(first, last)), counted=slice(start - first, stop - first)
    )
