"""Run the scheduler: one fleet, one list of requests, and each request's times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sweep.replay.requests import Requests
from sweep.replay.scheduler import state
from sweep.replay.scheduler.events import serve
from sweep.replay.scheduler.lru import empty_caches
from sweep.replay.scheduler.state import NONE, Arrivals, FleetState, PrefixCaches, StepTimes
from sweep.replay.scheduler.tiers import FURTHER_TIERS
from sweep.replay.scheduler.tournament import tournament
from sweep.replay.step_tables import Worker

TIMES = ("ttft", "tpot", "latency")


class Tolerance(NamedTuple):
    """A run is given up once more than `share` of its requests have taken over `seconds`."""

    seconds: float
    share: float


@dataclass(frozen=True)
class Fleet:
    """Replicas of one kind behind a router."""

    replica: Worker
    replicas: int = 1
    routing: str = state.ROUTINGS[0]
    prefill_worker: Worker | None = None  # of a disaggregated pool that all the replicas share
    prefill_replicas: int = 0
    slowdown: float = 1.0  # multiplies every time
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)  # by a name of TIMES

    @property
    def dollars_an_hour(self) -> float:
        prefilling = self.prefill_worker.dollars_an_hour if self.prefill_worker else 0.0
        return self.replicas * self.replica.dollars_an_hour + self.prefill_replicas * prefilling

    @property
    def chips(self) -> float:
        prefilling = self.prefill_worker.chips if self.prefill_worker else 0.0
        return self.replicas * self.replica.chips + self.prefill_replicas * prefilling


class Timings(NamedTuple):
    """Of each request, in seconds."""

    arrival: np.ndarray
    ttft: np.ndarray
    latency: np.ndarray
    cached_tokens: np.ndarray  # of its prompt, that needed no prefill
    preemptions: int  # of the whole run


def simulate(fleet: Fleet, requests: Requests) -> Timings | None:
    """None if the run was given up. Every request must fit in the context and in the cache."""
    if fleet.prefill_worker is None:
        return _on_one_pool(fleet, requests)
    pool = replace(fleet, replica=fleet.prefill_worker, replicas=fleet.prefill_replicas)
    prompts = replace(requests, output_tokens=np.ones_like(requests.output_tokens))
    prefilled = _on_one_pool(pool, prompts)
    if prefilled is None:
        return None
    handed_over = requests.arrival + prefilled.latency
    order = np.argsort(handed_over, kind="stable")
    inputs = requests.input_tokens[order]
    decoding = Requests(handed_over[order], inputs, requests.output_tokens[order], inputs)
    if requests.counted != slice(0, None):  # those that count are no longer in one range
        fleet = replace(fleet, tolerances={})
    decoded = _on_one_pool(fleet, decoding, requests.arrival[order])
    if decoded is None:
        return None
    back = np.argsort(order)
    return prefilled._replace(
        ttft=decoded.ttft[back],
        latency=decoded.latency[back],
        preemptions=prefilled.preemptions + decoded.preemptions,
    )


def _on_one_pool(
    fleet: Fleet, requests: Requests, sent: np.ndarray | None = None
) -> Timings | None:
    rules = fleet.replica.rules
    most_decoding = int(min(rules["cap"] * rules["ranks"], len(requests)))
    times = fleet.replica.step_times(most_decoding, fleet.slowdown)
    if sent is not None:  # prefilled already, so there are no prompts to line up
        times.rules["lineup_ranks"] = 1
    running = _starting_state(fleet, requests, times, sent)
    serve(running, times, _caches(running, requests))
    if running.run["given_up"]:
        return None
    served = running.requests
    began = running.arrivals.time - served["delay"]
    return Timings(
        arrival=running.arrivals.sent,
        ttft=served["first_token"] - began,
        latency=served["finish"] - began,
        cached_tokens=served["cached_tokens"].copy(),
        preemptions=int(running.run["preemptions"]),
    )


def _starting_state(
    fleet: Fleet, requests: Requests, times: StepTimes, sent: np.ndarray | None
) -> FleetState:
    count = fleet.replicas
    ranks = np.zeros(count * times.rules["ranks"], state.RANK)
    ranks["replica"] = np.repeat(np.arange(count), times.rules["ranks"])
    ranks["first"] = ranks["prefilled"] = NONE
    replicas = np.zeros(count, state.REPLICA)
    replicas["starting"] = replicas["lineup_due"] = NONE
    replicas["interruptible"] = True
    conversation = np.zeros(0, np.int32)
    if requests.prefixes is not None and fleet.routing == "prefix":
        conversation = requests.prefixes.conversation
    return FleetState(
        run=_run(fleet, requests),
        arrivals=_arrivals(requests, times, sent),
        requests=np.zeros(len(requests), state.REQUEST),
        ranks=ranks,
        replicas=replicas,
        batches=np.empty((count, len(times.by_batch)), state.SLOT),
        wake=tournament(count, np.inf),
        load=tournament(count, 0.0),
        conversation=conversation,
        homes=np.full(conversation.max(initial=0) + 1, NONE, np.int32),
    )


def _arrivals(requests: Requests, times: StepTimes, sent: np.ndarray | None) -> Arrivals:
    arrival = requests.arrival.copy()  # a closed loop writes to it
    if requests.users:
        # Users join over the time of one answer, or those with equal lengths would stay in step.
        answer = requests.output_tokens.mean() * times.by_batch["seconds"][-1]
        arrival[: requests.users] = np.linspace(0, answer, requests.users, endpoint=False)
    lengths = requests.input_tokens, requests.output_tokens, requests.cached_tokens
    return Arrivals(arrival, arrival if sent is None else sent, *lengths)


def _run(fleet: Fleet, requests: Requests) -> state.Record:
    run = np.zeros((), state.RUN)
    run["routing"] = state.ROUTINGS.index(fleet.routing)
    run["known"] = requests.users or len(requests)
    counted = range(len(requests))[requests.counted]
    run["counted"] = counted.start, counted.stop
    tolerances = [fleet.tolerances.get(name, Tolerance(np.inf, 1.0)) for name in TIMES]
    run["limits"] = [tolerance.seconds for tolerance in tolerances]
    run["misses_left"] = [tolerance.share * len(counted) + 2 for tolerance in tolerances]
    return run[()]


def _caches(running: FleetState, requests: Requests) -> PrefixCaches:
    if requests.prefixes is None:
        return empty_caches(0, np.zeros(0, np.int64), np.zeros(0, state.SPAN), 0)
    count = len(running.ranks) + FURTHER_TIERS * len(running.replicas)
    return empty_caches(
        count, requests.prefixes.offsets, requests.prefixes.spans, 1 + FURTHER_TIERS
    )
