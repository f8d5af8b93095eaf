"""The requests that a benchmark must send to repeat a configuration's traffic."""

import math
from dataclasses import dataclass

from sweep.catalog.workloads.workload import Workload
from sweep.compute.what_if import Outcome
from sweep.physics.records.configuration import Traffic

SPARE_TOKENS = 64
"""Room in the context for special tokens, drafts, and prompts that tokenise a little longer."""

MOST_UNIFORM_CV = 1 / math.sqrt(3)

_SHORTEST = 3  # tokens; clients refuse to draw from a range that reaches zero
_WAVES, _LEAST_REQUESTS = 5, 20
_LEAST_ARRIVALS, _LEAST_SECONDS, _LEAST_LATENCIES = 50, 120.0, 10.0


@dataclass(frozen=True)
class Lengths:
    """Tokens of the prompts or of the answers that are drawn."""

    mean: int
    cv: float  # standard deviation over mean
    most: int

    @property
    def spread(self) -> float:
        """A uniform draw within this share of the mean has this `cv`, unless `most` cuts it."""
        share = min(math.sqrt(3) * self.cv, self.most / self.mean - 1, 1 - _SHORTEST / self.mean)
        return max(math.floor(share * 1000 + 1e-6) / 1000, 0.0)


@dataclass(frozen=True)
class Load:
    prefix_tokens: int  # that every request shares: a client's one way to make a prefix cached
    own: Lengths  # of a prompt, after the prefix
    output: Lengths
    narrowed: bool  # the longest requests are cut, to fit the context
    context: int  # that the server must allow
    requests: int
    concurrency: int | None  # None where requests arrive at `rate`, however many are waiting
    rate: float | None
    arrival_cv: float

    @property
    def long_tailed(self) -> bool:
        """Lengths differ more than a uniform draw can, so they are log-normal."""
        return max(self.own.cv, self.output.cv) > MOST_UNIFORM_CV


def _beyond_mean(mean: float, cv: float) -> float:
    """How far the longest lies above the mean. Of a log-normal draw, one in a thousand is cut."""
    if cv <= MOST_UNIFORM_CV:
        return math.sqrt(3) * cv * mean
    sigma = math.sqrt(math.log1p(cv**2))
    return max(mean * math.expm1(3.09 * sigma - sigma**2 / 2), 0.0)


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

    parts = (own, float(traffic.input_cv)), (output, float(traffic.output_cv))
    beyond = [_beyond_mean(*part) for part in parts]
    mean_length = float(peak.input_tokens + peak.output_tokens)
    fitting = min(max(most_context - SPARE_TOKENS - mean_length, 0) / max(sum(beyond), 1e-9), 1.0)
    drawn = [
        Lengths(mean, cv, math.ceil(mean + fitting * more - 1e-6))
        for (mean, cv), more in zip(parts, beyond, strict=True)
    ]
    longest = mean_length + fitting * sum(beyond)
    if workload is not None:
        longest = max(longest, workload.input.quantile(1.0) + workload.output.quantile(1.0))

    sequences = workers * float(peak.samples)
    concurrency = math.ceil(float(traffic.batch) * sequences)
    rate = float(f"{(traffic.request_rate or 0) * sequences:.6g}") or None
    return Load(
        prefix_tokens=prefix,
        own=drawn[0],
        output=drawn[1],
        narrowed=fitting < 1 and any(beyond),
        context=min(math.ceil(longest) + SPARE_TOKENS, most_context),
        requests=_requests(traffic, outcome, concurrency, rate),
        concurrency=None if rate else concurrency,
        rate=rate,
        arrival_cv=float(traffic.arrival_cv),
    )
