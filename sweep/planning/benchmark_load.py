"""The requests that a benchmark must send to repeat a configuration's traffic."""

import math
from dataclasses import dataclass

from sweep.catalog.workloads.workload import Workload
from sweep.compute.what_if import Outcome
from sweep.physics.records.configuration import Traffic

SPARE_TOKENS = 64
"""Room in the context for special tokens, drafts, and prompts that tokenise a little longer."""

_SHORTEST = 3  # tokens; clients refuse to draw from a range that reaches zero
_WAVES, _LEAST_REQUESTS = 5, 20
_LEAST_ARRIVALS, _LEAST_SECONDS, _LEAST_LATENCIES = 50, 120.0, 10.0


@dataclass(frozen=True)
class Load:
    """Lengths are drawn uniformly within `spread` times their mean, either way."""

    prefix_tokens: int  # that every request shares: a client's one way to make a prefix cached
    own_tokens: int
    output_tokens: int
    own_spread: float
    output_spread: float
    narrowed: bool  # the modelled lengths differ more than these do
    context: int  # that the server must allow
    requests: int
    concurrency: int | None  # None where requests arrive at `rate`, however many are waiting
    rate: float | None
    arrival_cv: float


def _spread(cv: float, mean: float) -> float:
    """Of the uniform draw with this `cv`, or else of the widest that there is."""
    return min(math.sqrt(3) * cv, max(1 - _SHORTEST / mean, 0.0))


def _requests(traffic: Traffic, outcome: Outcome, concurrency: int, rate: float | None) -> int:
    """Enough that the start and the end of the run count for little."""
    if rate:
        seconds = max(_LEAST_SECONDS, _LEAST_LATENCIES * outcome["latency"])
        return max(math.ceil(rate * seconds), _LEAST_ARRIVALS)
    if traffic.burst:
        return math.ceil(concurrency / traffic.burst)
    return max(_WAVES * concurrency, _LEAST_REQUESTS)


def benchmark_load(
    traffic: Traffic,
    peak: Traffic,
    outcome: Outcome,
    *,
    workers: int,
    most_context: int,
    workload: Workload | None,
) -> Load:
    """`peak` is the longest that a task or a strategy makes a request. `workers` share the load."""
    prompt, answer = float(traffic.input_tokens), float(traffic.output_tokens)
    hit = outcome.get("cache_hit", float(traffic.prefix_hit or 0))
    cached = max(float(traffic.cached_tokens), float(traffic.shared_tokens), hit * prompt)
    prefix = round(max(min(cached, prompt - 2), 0))
    own, output = max(round(prompt) - prefix, 2), max(round(answer), 2)

    spreads = _spread(float(traffic.input_cv), own), _spread(float(traffic.output_cv), output)
    mean_length = float(peak.input_tokens + peak.output_tokens)
    beyond = spreads[0] * own + spreads[1] * output
    fitting = min(max(most_context - SPARE_TOKENS - mean_length, 0) / max(beyond, 1e-9), 1.0)
    own_spread, output_spread = (
        math.floor(each * fitting * 1000 + 1e-6) / 1000 for each in spreads
    )
    longest = mean_length + fitting * beyond
    if workload is not None:
        longest = max(longest, workload.input.quantile(1.0) + workload.output.quantile(1.0))
    wanted = math.sqrt(3) * float(traffic.input_cv * own + traffic.output_cv * output)

    sequences = workers * float(peak.samples)
    concurrency = math.ceil(float(traffic.batch) * sequences)
    rate = float(traffic.request_rate or 0) * sequences or None
    return Load(
        prefix_tokens=prefix,
        own_tokens=own,
        output_tokens=output,
        own_spread=own_spread,
        output_spread=output_spread,
        narrowed=fitting * beyond < 0.9 * wanted,
        context=min(math.ceil(longest) + SPARE_TOKENS, most_context),
        requests=_requests(traffic, outcome, concurrency, rate),
        concurrency=None if rate else concurrency,
        rate=rate,
        arrival_cv=float(traffic.arrival_cv),
    )
