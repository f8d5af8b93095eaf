"""The requests that a fleet is sent: a log's, as the settings change it, or drawn from them."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sweep.catalog.workloads.bursts import superposed
from sweep.catalog.workloads.request_log import RequestLog
from sweep.catalog.workloads.sources import log_of
from sweep.catalog.workloads.workload import QUANTILES, Lengths, Workload
from sweep.physics.records.configuration import VARIED_CV
from sweep.replay.prefixes import Prefixes, prefixes_of

FEWEST_DRAWN = 50_000
TURNOVERS = 20
"""Drawn traffic lasts at least this many times as long as one request, so that it settles."""

MOST_MADE = 4_000_000
"""Requests that are drawn, or that copies of a log come to."""

MOST_USERS = MOST_MADE // TURNOVERS
_SLOW_TOKEN = 0.03  # seconds; only to guess how long a request lasts

WARM_UP, RUN_DOWN = 0.15, 0.1
"""The first and last shares of drawn requests, which meet a fleet that is filling or emptying."""


class Demand(NamedTuple):
    """The settings that decide a fleet's requests."""

    workload: Workload | None
    scale: float  # of the workload's traffic
    rate: float  # requests a second on the whole fleet, without a log; 0 in a closed loop
    users: int  # of a closed loop, on the whole fleet; else 0
    input_tokens: float
    output_tokens: float
    input_cv: float
    output_cv: float
    arrival_cv: float
    prefix_hit: float | None  # None leaves it to the caches
    cached_tokens: float
    context: float  # the model's, which drawn requests keep within

    @property
    def has_log(self) -> bool:
        return self.workload is not None and bool(self.workload.digest)


@dataclass(frozen=True, eq=False)
class Requests:
    """In order of arrival. Each has at least one token of input and one of output."""

    arrival: np.ndarray
    input_tokens: np.ndarray
    output_tokens: np.ndarray
    cached_tokens: np.ndarray  # known to need no prefill, whatever the caches hold
    prefixes: Prefixes | None = None
    users: int = 0  # of a closed loop, in which the arrivals follow from the answers
    drawn: bool = False  # they stand for steady traffic with no beginning or end
    counted: slice = field(default_factory=lambda: slice(0, None))  # others only add load
    speed: float = 1.0  # seconds of the log in one second of `arrival`
    rows: np.ndarray | None = None  # where the log's own requests are, among their copies

    def __len__(self) -> int:
        return len(self.arrival)

    @functools.cached_property
    def longest(self) -> int:
        return int(np.max(self.input_tokens + self.output_tokens))

    def take(self, which: np.ndarray, copy: np.ndarray | int = 0) -> "Requests":
        return Requests(
            self.arrival[which],
            self.input_tokens[which],
            self.output_tokens[which],
            self.cached_tokens[which],
            self.prefixes and self.prefixes.take(which, copy),
            speed=self.speed,
        )

    def faster(self, factor: float) -> "Requests":
        return replace(self, arrival=self.arrival / factor, speed=self.speed * factor)


def requests_of(demand: Demand) -> Requests:
    """The same demand always gives the same requests."""
    if demand.has_log:
        return _from_log(demand._replace(rate=0.0, context=0.0))
    return _drawn(demand)


@functools.lru_cache(maxsize=2)
def _from_log(demand: Demand) -> Requests:
    workload = demand.workload
    assert workload is not None
    log = log_of(workload)
    assert log is not None
    random = np.random.default_rng(0)
    inputs = _logged(log.input_tokens, workload.input, demand.input_tokens, demand.input_cv, random)
    outputs = _logged(
        log.output_tokens, workload.output, demand.output_tokens, demand.output_cv, random
    )
    arrival = log.arrival
    if workload.rate and not _same(demand.arrival_cv, workload.arrival_cv):
        arrival = _arrivals(len(log), workload.rate, demand.arrival_cv, random)
    prefixes, cached = _reuse(log, demand, inputs)
    return _multiplied(Requests(arrival, inputs, outputs, cached, prefixes), demand.scale)


def _reuse(
    log: RequestLog, demand: Demand, inputs: np.ndarray
) -> tuple[Prefixes | None, np.ndarray]:
    """What the caches may find, and the tokens that are cached whatever they hold."""
    if demand.prefix_hit is not None:
        return None, _cached(inputs, demand.prefix_hit, demand.cached_tokens)
    prefixes = prefixes_of(log)
    if prefixes is None and log.cached_tokens is not None:
        shares = log.cached_tokens / np.maximum(log.input_tokens, 1)
        return None, _cached(inputs, shares, demand.cached_tokens)
    return prefixes, _cached(inputs, 0.0, demand.cached_tokens)


def changes_prompts(demand: Demand) -> bool:
    """Whether the settings give other prompts than the workload's."""
    own = demand.workload and demand.workload.input
    return not (own and _same(demand.input_tokens, own.mean) and _same(demand.input_cv, own.cv))


def _copies(count: int, scale: float) -> int:
    return max(min(math.floor(scale), MOST_MADE // count), 1)


def _multiplied(requests: Requests, scale: float) -> Requests:
    """Whole multiples are copies, as from further users. What is left speeds up the clock."""
    count, copies = len(requests), _copies(len(requests), scale)
    if copies > 1:
        arrival, order = superposed(requests.arrival, copies)
        copy, row = np.divmod(order, count)
        rows = np.flatnonzero(copy == 0)
        requests = replace(requests.take(row, copy), arrival=arrival, rows=rows)
    return requests if scale == copies else requests.faster(scale / copies)


@functools.lru_cache(maxsize=8)
def _drawn(demand: Demand) -> Requests:
    in_flight = demand.users or demand.rate * (1 + _SLOW_TOKEN * demand.output_tokens)
    count = int(np.clip(TURNOVERS * in_flight, FEWEST_DRAWN, MOST_MADE))
    workload, random = demand.workload, np.random.default_rng(0)
    own_inputs, own_outputs = (workload.input, workload.output) if workload else (None, None)
    inputs = _lengths(count, demand.input_tokens, demand.input_cv, random, own_inputs)
    outputs = _lengths(count, demand.output_tokens, demand.output_cv, random, own_outputs)
    if demand.input_tokens + demand.output_tokens <= demand.context:
        outputs = np.minimum(outputs, int(demand.context) - 1)
        inputs = np.minimum(inputs, int(demand.context) - outputs)
    arrival = np.zeros(count)
    if not demand.users:
        arrival = _arrivals(count, demand.rate, demand.arrival_cv, random)
    cached = _cached(inputs, demand.prefix_hit or 0.0, demand.cached_tokens)
    counted = slice(int(count * WARM_UP), int(count * (1 - RUN_DOWN)))
    return Requests(
        arrival, inputs, outputs, cached, users=demand.users, drawn=True, counted=counted
    )


def _same(setting: float, own: float) -> bool:
    """A result passes a workload's own figure back as a setting, perhaps rounded."""
    return math.isclose(setting, own, rel_tol=1e-6)


def _logged(
    tokens: np.ndarray, own: Lengths, mean: float, cv: float, random: np.random.Generator
) -> np.ndarray:
    if not _same(cv, own.cv) or not own.mean:
        return _lengths(len(tokens), mean, cv, random)
    return _whole(tokens if _same(mean, own.mean) else np.rint(tokens * (mean / own.mean)))


def _lengths(
    count: int, mean: float, cv: float, random: np.random.Generator, own: Lengths | None = None
) -> np.ndarray:
    """A preset's own distribution; else uniform, or lognormal where that is too wide."""
    levels = (random.permutation(count) + 0.5) / count
    if own is not None and own.mean and _same(cv, own.cv):
        tokens = np.interp(levels, QUANTILES, own.quantiles)
    elif cv <= VARIED_CV * (1 + 1e-6):
        tokens = 1 + math.sqrt(3) * cv * (2 * levels - 1)
    else:
        tokens = np.exp(math.sqrt(math.log1p(cv * cv)) * ndtri(levels))
    return _whole(np.rint(tokens * (mean / tokens.mean())))


def _whole(tokens: np.ndarray) -> np.ndarray:
    return np.clip(tokens, 1, 1e9).astype(np.int32)


def _arrivals(count: int, rate: float, cv: float, random: np.random.Generator) -> np.ndarray:
    """Gaps from a gamma distribution, which is Poisson's exponential at a `cv` of 1."""
    gaps = random.gamma(cv**-2, size=count) + 1e-300 if cv > 1e-6 else np.ones(count)
    return (np.cumsum(gaps) - gaps[0]) / (gaps.mean() * rate)


def _cached(inputs: np.ndarray, share: np.ndarray | float, tokens: float) -> np.ndarray:
    return np.minimum(np.maximum(np.rint(inputs * share), tokens), inputs - 1).astype(np.int32)
