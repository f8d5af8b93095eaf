"""The step times of `simple_simulator`, as tables for the real scheduler."""

import numpy as np

from sweep.replay.requests import Requests
from sweep.replay.scheduler.lookup import knots
from sweep.replay.scheduler.state import BY_BATCH, BY_TOKENS, RULES
from sweep.replay.step_tables import Worker
from tests.replay import simple_simulator as simple


def linear_worker(ranks=1, cap=256, chunk=8192, room=1e9, prefills_first=False, **further):
    rules = np.zeros((), RULES)
    usual = {"stages": 1, "stage_share": 1, "kept": 1, "lineup_ranks": 1}
    cache = {"room": room, "idle_bytes": 1, "shared_bytes": 1}
    given = {"ranks": ranks, "cap": cap, "chunk": chunk, "riding": 1 - prefills_first}
    for name, value in (usual | cache | given | further).items():
        rules[name] = value
    tokens = knots(1e6)
    by_tokens, by_batch = np.zeros(len(tokens), BY_TOKENS), np.zeros(len(tokens), BY_BATCH)
    by_tokens["tokens"] = by_tokens["memory"] = tokens
    by_tokens["attention"] = simple.PER_CONTEXT_TOKEN * tokens
    by_tokens["prompt_attention"] = simple.PER_PAIR * tokens / 2
    by_batch["seconds"], by_batch["attention_weight"] = simple.BASE + simple.PER_REQUEST * tokens, 1
    mixed = [
        by_batch["seconds"][:, None] + simple.PER_PROMPT_TOKEN * tokens * spread
        for spread in sorted({1, ranks})
    ]
    return Worker(rules, by_tokens, by_batch, np.array(mixed), chips=1.0, dollars_an_hour=1.0)


def plain_requests(arrival, inputs, outputs, **further):
    arrival = np.asarray(arrival, float)
    inputs, outputs = (
        np.broadcast_to(x, arrival.shape).astype(np.int32) for x in (inputs, outputs)
    )
    return Requests(arrival, inputs, outputs, np.zeros_like(inputs), **further)
