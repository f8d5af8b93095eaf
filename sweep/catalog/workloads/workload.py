"""A workload: the statistics of a request log, which the formulas take in place of its rows."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import ConfigDict, InstanceOf, with_config

from sweep.catalog.workloads.bursts import BurstTables, burst_tables
from sweep.catalog.workloads.request_log import RequestLog
from sweep.catalog.workloads.summary import sentences

QUANTILES = (0.0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 1.0)
CACHE_SIZES = tuple(2.0**power for power in range(12, 35))  # tokens
PEAK_WINDOW = 60.0  # seconds


@dataclass(frozen=True)
class Lengths:
    """The distribution of prompts or of answers, in tokens."""

    mean: float
    cv: float  # standard deviation over mean
    quantiles: tuple[float, ...]  # at QUANTILES

    def quantile(self, level: float) -> float:
        return float(np.interp(level, QUANTILES, self.quantiles))


@with_config(ConfigDict(arbitrary_types_allowed=True, extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Workload:
    """The statistics of a log or a preset. `sources.log_of` gives a log's requests."""

    label: str
    requests: int
    duration: float  # seconds
    rate: float  # requests a second; 0 if they all arrive at once
    peak_rate: float  # the same in the busiest PEAK_WINDOW
    arrival_cv: float  # of the gaps between arrivals
    input: Lengths
    output: Lengths
    # The share of all input tokens found in one LRU cache that sees the whole log, at each of
    # CACHE_SIZES. Empty where the log says nothing of reuse.
    hit_rates: tuple[float, ...] = ()
    bursts: BurstTables | None = None  # a preset has none, and only its arrival_cv
    notes: tuple[str, ...] = ()  # sentences on where it is from, and how it was read
    digest: str = ""  # of the log's requests; empty for a preset
    path: str = ""  # of the log's file, absolute
    log: InstanceOf[RequestLog] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return "\n".join(sentences(self))

    def hit_rate(self, cache_tokens: float) -> float:
        """The share of the input that a cache of this size holds; 0 where reuse is unknown."""
        if not self.hit_rates or cache_tokens <= 0:
            return 0.0
        return float(np.interp(np.log(cache_tokens), np.log(CACHE_SIZES), self.hit_rates))

    def cache_size_for(self, share: float) -> float | None:
        """The least of CACHE_SIZES that finds this share of the reuse, if the size matters."""
        rates = np.array(self.hit_rates or [0.0])
        enough = int(np.argmax(rates >= share * rates[-1]))
        return CACHE_SIZES[enough] if enough else None


def summarize(label: str, log: RequestLog) -> Workload:
    """The statistics of `log`."""
    gaps = np.diff(log.arrival)
    rate = len(gaps) / log.duration if log.duration else 0.0
    return Workload(
        label=label,
        requests=len(log),
        duration=log.duration,
        rate=rate,
        peak_rate=max(rate, _peak_rate(log.arrival)),
        arrival_cv=_cv(gaps) if log.duration else 1.0,
        input=_lengths(log.input_tokens),
        output=_lengths(log.output_tokens),
        hit_rates=_hit_rates(log),
        bursts=burst_tables(log) if log.duration else None,
        notes=log.notes,
        digest=log.digest(),
        log=log,
    )


def _cv(values: np.ndarray) -> float:
    mean = values.mean()
    return float(values.std() / mean) if mean else 0.0


def _lengths(tokens: np.ndarray) -> Lengths:
    quantiles = np.quantile(tokens, QUANTILES)
    return Lengths(float(tokens.mean()), _cv(tokens), tuple(quantiles.tolist()))


def _peak_rate(arrival: np.ndarray) -> float:
    if arrival[-1] < PEAK_WINDOW:
        return 0.0
    within = np.searchsorted(arrival, arrival + PEAK_WINDOW) - np.arange(len(arrival))
    return float(within.max() / PEAK_WINDOW)


def _hit_rates(log: RequestLog) -> tuple[float, ...]:
    if log.blocks is None and log.session is None and log.cached_tokens is None:
        return ()
    from sweep.catalog.workloads.reuse import hit_rates  # numba takes a second to import

    return tuple(hit_rates(log, np.array(CACHE_SIZES)).tolist())
