"""A scheduler that takes every step one by one, in plain Python, to hold the fast one against.

A step takes `BASE + PER_REQUEST × decoding + PER_PROMPT_TOKEN × prompt tokens`, plus the most that
any rank spends on attention: `PER_CONTEXT_TOKEN` for each token read and `PER_PAIR` for each pair
in a prompt. A token of cache is one byte.
"""

from collections import deque
from dataclasses import dataclass, field

BASE, PER_REQUEST, PER_PROMPT_TOKEN = 0.01, 2.0**-13, 2.0**-14
PER_CONTEXT_TOKEN, PER_PAIR = 2.0**-21, 2.0**-27


@dataclass
class Request:
    arrival: float
    prompt: int
    answer: int
    generated: int = 0
    to_prefill: int = 0
    first_token: float | None = None
    finish: float | None = None

    @property
    def context(self):
        return self.prompt + self.generated


@dataclass
class Rank:
    waiting: deque = field(default_factory=deque)
    running: list = field(default_factory=list)

    @property
    def load(self):
        return len(self.waiting) + len(self.running)

    @property
    def memory(self):
        return sum(request.context for request in self.running)


class Replica:
    def __init__(self, ranks, cap, chunk, room, prefills_first):
        self.ranks = [Rank() for _ in range(ranks)]
        self.cap, self.chunk, self.room, self.prefills_first = cap, chunk, room, prefills_first
        self.clock, self.producing, self.preemptions = 0.0, None, 0

    @property
    def load(self):
        return sum(rank.load for rank in self.ranks)

    def run_until(self, time):
        """A step that ends at `time` or later is left under way."""
        while self.load and self.clock < time:
            if self.producing is not None:
                self.end_step()
            if self.load:
                self.begin_step()
        if not self.load:
            self.clock, self.producing = time, None

    def begin_step(self):
        decoding, prefilled, tokens, attention = [], [], 0, []
        for rank in self.ranks:
            while rank.memory > self.room:
                rank.waiting.appendleft(rank.running.pop())
                self.preemptions += 1
            own = [request for request in rank.running if not request.to_prefill]
            decoding += own
            attention.append(PER_CONTEXT_TOKEN * sum(request.context for request in own))
            budget = self.chunk
            while budget and (request := self.next_prompt(rank)):
                start, taken = request.context - request.to_prefill, min(budget, request.to_prefill)
                attention[-1] += PER_PAIR * ((start + taken) ** 2 - start**2) / 2
                request.to_prefill -= taken
                budget, tokens = budget - taken, tokens + taken
                prefilled += [] if request.to_prefill else [request]
        self.clock += (
            BASE + PER_REQUEST * len(decoding) + PER_PROMPT_TOKEN * tokens + max(attention)
        )
        self.producing = prefilled if tokens and self.prefills_first else prefilled + decoding

    def next_prompt(self, rank):
        if rank.running and rank.running[-1].to_prefill:
            return rank.running[-1]
        if not rank.waiting or len(rank.running) == self.cap:
            return None
        if rank.memory + rank.waiting[0].context > self.room:
            return None
        request = rank.waiting.popleft()
        request.to_prefill = request.context
        rank.running.append(request)
        return request

    def end_step(self):
        for request in self.producing:
            request.generated += 1
            if request.generated == 1:
                request.first_token = self.clock
            if request.generated == request.answer:
                request.finish = self.clock
        for rank in self.ranks:
            rank.running = [request for request in rank.running if request.finish is None]


def serve(rows, *, replicas=1, routing="least-loaded", ranks=1, prefills_first=False, **limits):
    """Each request's time to its first token and to its last, and the count of preemptions."""
    fleet = [Replica(ranks, prefills_first=prefills_first, **limits) for _ in range(replicas)]
    requests = [Request(*row) for row in rows]
    for number, request in enumerate(requests):
        for replica in fleet:
            replica.run_until(request.arrival)
        chosen = min(fleet, key=lambda replica: replica.load)
        if routing == "round-robin":
            chosen = fleet[number % replicas]
        min(chosen.ranks, key=lambda rank: rank.load).waiting.append(request)
    for replica in fleet:
        replica.run_until(float("inf"))
    return (
        [request.first_token - request.arrival for request in requests],
        [request.finish - request.arrival for request in requests],
        sum(replica.preemptions for replica in fleet),
    )
