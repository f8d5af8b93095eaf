"""A discrete-event simulator of one replica's scheduler: the check of every batching formula.

It imports nothing from the product. Its inputs are step times, as tables, and the engine's delays.
It has one pipeline stage and one dp rank, and a step yields one token a sequence.
"""

import heapq
import itertools
import math
import random
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import simpy
from scipy.special import ndtri

WARM_UP = 0.1
"""The share of the requests, at each end of a run, that is not measured."""


class Engine(NamedTuple):
    decode: list  # [n]: a step in which n requests decode
    mixed: list  # [n][i]: the same with prompt_grid(chunk, columns)[i] prompt tokens
    prefill: list  # [n]: n prompts of the mean length, and nothing else
    chunk: float  # the most prompt tokens in a step
    front_end: float  # from a request's sending until the scheduler has it
    admission_steps: float  # the mean wait at a busy scheduler, the step in progress included
    prefill_first: float  # the chance that a step with a prompt advances no decode

    def step(self, decoding, prompt_tokens):
        row = self.mixed[decoding]
        place = math.sqrt(prompt_tokens / self.chunk) * (len(row) - 1)
        i = min(int(place), len(row) - 2)
        return row[i] + (row[i + 1] - row[i]) * (place * place - i * i) / (2 * i + 1)


def prompt_grid(chunk, columns):
    return chunk * np.linspace(0, 1, columns) ** 2


class Workload(NamedTuple):
    batching: str
    cap: int
    input_tokens: float
    output_tokens: float
    rate: float | None = None  # of arrivals; without it, `cap` clients each keep one in flight
    spread: float = 0.5  # lengths are uniform within this share of their mean
    interval: float = 1.0  # between the departures of static-timed
    burst: bool = False  # the clients start at once, and the start is measured
    arrival_cv: float = 1.0  # of the gaps, which are gamma-distributed
    length_cv: float | None = None  # lognormal lengths, in place of `spread`


class Measured(NamedTuple):
    ttft: float
    ttft_p95: float
    ttft_p99: float
    tpot: float
    tpot_p95: float
    throughput: float
    rate: float
    busy: float


@dataclass(slots=True)
class Request:
    prompt: float  # tokens still to prefill
    output: int
    sent: float = 0.0
    due: int = 0  # the first step that may admit it
    first_token: float = 0.0
    ended: float = 0.0


class Server:
    """What every scheduler has: a queue, and clients that fill it."""

    def __init__(self, engine, workload, requests, seed):
        self.env, self.engine, self.workload = simpy.Environment(), engine, workload
        self.random = random.Random(seed)
        self.unsent, self.waiting = deque(requests), deque()
        self.bell = self.env.event()
        self.worked = 0.0

    def send(self, _=None):
        if self.unsent:
            request = self.unsent.popleft()
            request.sent = self.env.now
            self.env.timeout(self.engine.front_end, request).callbacks.append(self.receive)

    def receive(self, event):
        self.waiting.append(event.value)
        if not self.bell.triggered:
            self.bell.succeed()

    def clients(self, gaps):
        for gap in gaps:
            yield self.env.timeout(gap)
            self.send()

    def next_arrival(self):
        self.bell = self.env.event()
        return self.bell

    def work(self, seconds):
        self.worked += seconds
        return self.env.timeout(seconds)

    def finish(self, request):
        request.ended = self.env.now
        if self.workload.rate is None:
            self.send()


class Static(Server):
    """A batch is prefilled together, and holds the replica until its longest answer ends."""

    def schedule(self):
        while True:
            yield from self.departure()
            size = min(len(self.waiting), self.workload.cap)
            batch = [self.waiting.popleft() for _ in range(size)]
            yield self.work(self.engine.prefill[size])
            for request in batch:
                request.first_token = self.env.now
            longest = max(request.output for request in batch)
            yield self.work((longest - 1) * self.engine.decode[size])
            for request in batch:
                self.finish(request)

    def departure(self):
        timed = self.workload.batching == "static-timed"
        while len(self.waiting) < (1 if timed else self.workload.cap):
            yield self.next_arrival()
        if timed:
            yield self.env.timeout(-self.env.now % self.workload.interval)


class Continuous(Server):
    """First come, first served. Each step decodes all it can, and prefills up to a chunk."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.prefilling = deque()
        self.decoding = []  # a heap, by the round in which each ends
        self.tickets = itertools.count()  # breaks the heap's ties
        self.steps = self.rounds = 0  # steps begun; steps ended that advanced the decodes

    def receive(self, event):
        # The step in progress is half a step on average. The rest of the delay is whole steps.
        further = max(self.engine.admission_steps - 0.5, 0.0)
        event.value.due = self.steps + int(further + self.random.random())
        super().receive(event)

    def schedule(self):
        while True:
            if not (self.waiting or self.prefilling or self.decoding):
                yield self.next_arrival()
            elif self.env.peek() == self.env.now:
                yield self.env.timeout(0)  # whoever arrives at this instant is in time
            self.admit()
            if self.prefilling:
                yield from self.mixed_step()
            elif self.decoding:
                yield from self.decode_steps()
            while self.decoding and self.decoding[0][0] <= self.rounds:
                self.finish(heapq.heappop(self.decoding)[-1])

    def room(self):
        return self.workload.cap - len(self.prefilling) - len(self.decoding)

    def admit(self):
        idle = not (self.prefilling or self.decoding)
        while self.waiting and self.room() and (idle or self.waiting[0].due <= self.steps):
            if self.workload.batching == "disaggregated":
                self.start_decoding(self.waiting.popleft())
            else:
                self.prefilling.append(self.waiting.popleft())

    def start_decoding(self, request):
        request.first_token = self.env.now
        last_round = self.rounds + request.output - 1
        heapq.heappush(self.decoding, (last_round, next(self.tickets), request))

    def mixed_step(self):
        budget, prefilled = self.engine.chunk, []
        while self.prefilling and budget > 0:
            request = self.prefilling[0]
            taken = min(request.prompt, budget)
            request.prompt, budget = request.prompt - taken, budget - taken
            if request.prompt == 0:
                prefilled.append(self.prefilling.popleft())
        self.steps += 1
        yield self.work(self.engine.step(len(self.decoding), self.engine.chunk - budget))
        self.rounds += self.random.random() >= self.engine.prefill_first
        for request in prefilled:
            self.start_decoding(request)

    def decode_steps(self):
        """As many equal steps at once as pass before anything can change."""
        step = self.engine.decode[len(self.decoding)]
        count = self.decoding[0][0] - self.rounds
        if self.waiting and self.room():
            count = min(count, self.waiting[0].due - self.steps)
        if self.env.peek() < self.env.now + count * step:
            count = int((self.env.peek() - self.env.now) / step) + 1
        self.steps += count
        yield self.work(count * step)
        self.rounds += count


def _lengths(mean, workload, count, generator):
    """Evenly spaced quantiles, shuffled, so that a run's mean is the stated one."""
    if workload.length_cv is None:
        shape = np.linspace(1 - workload.spread, 1 + workload.spread, count)
    else:
        sigma = math.sqrt(math.log1p(workload.length_cv**2))
        shape = np.exp(sigma * ndtri((np.arange(count) + 0.5) / count))
    return generator.permutation(mean * shape / shape.mean())


def _gaps(engine, workload, count, generator):
    if workload.rate is not None:
        # Scaled to the number of arrivals, so that a run's load is the stated one.
        gaps = generator.gamma(1 / max(workload.arrival_cv, 1e-3) ** 2, size=count)
        return gaps / (gaps.mean() * workload.rate)
    if workload.burst or workload.batching.startswith("static"):
        return np.zeros(workload.cap)
    ramp = workload.output_tokens * engine.decode[workload.cap] + engine.prefill[workload.cap]
    return generator.exponential(ramp / workload.cap, workload.cap)


def _measure(requests, server):
    ends = np.sort([request.ended for request in requests])
    skipped = 0
    if not server.workload.burst:
        skipped = server.workload.cap * math.ceil(WARM_UP * len(requests) / server.workload.cap)
    kept = requests[skipped : len(requests) - skipped]
    ttft = [request.first_token - request.sent for request in kept]
    tpot = [(r.ended - r.first_token) / (r.output - 1) for r in kept if r.output > 1] or [0.0]
    rate = len(kept) / (ends[-1 - skipped] - (ends[skipped - 1] if skipped else 0.0))
    return Measured(
        ttft=np.mean(ttft),
        ttft_p95=np.percentile(ttft, 95),
        ttft_p99=np.percentile(ttft, 99),
        tpot=np.mean(tpot),
        tpot_p95=np.percentile(tpot, 95),
        throughput=rate * np.mean([request.output for request in kept]),
        rate=rate,
        busy=server.worked / ends[-1],
    )


def simulate(engine, workload, count, seed=0):
    """Serve about `count` requests: a whole number of batches."""
    count = workload.cap * math.ceil(count / workload.cap)
    generator = np.random.default_rng(seed)
    prompts = _lengths(workload.input_tokens, workload, count, generator)
    outputs = _lengths(workload.output_tokens, workload, count, generator)
    lengths = zip(prompts.tolist(), outputs.tolist(), strict=True)
    requests = [Request(prompt, max(round(output), 1)) for prompt, output in lengths]
    kind = Static if workload.batching.startswith("static") else Continuous
    server = kind(engine, workload, requests, seed)
    server.env.process(server.clients(_gaps(engine, workload, count, generator).tolist()))
    server.env.process(server.schedule())
    server.env.run()
    return _measure(requests, server)


def capacity(engine, workload, count, seed=0):
    """Requests a second when the queue is never empty."""
    at_once = engine._replace(front_end=0.0, admission_steps=0.0)
    return simulate(at_once, workload._replace(rate=None), count, seed).rate
