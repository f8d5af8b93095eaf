"""Tabulate the physics for the scheduler: step times, memory and delays of one kind of worker.

Nothing here is a formula of its own, so a calibration or a change to the physics moves the replay
too. A step's time is taken apart into what depends on the count of requests and prompt tokens,
and each sequence's attention, which the scheduler adds up for the requests that it holds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.physics.arrays import Array, on_numpy
from sweep.physics.batching.disaggregated import handover
from sweep.physics.batching.prefix_cache import tiers
from sweep.physics.batching.service import front_end_time
from sweep.physics.outcomes.economics import bill
from sweep.physics.placement.memory import memory
from sweep.physics.records.configuration import Configuration, Pool, Traffic
from sweep.physics.step.replica import Replica, busy_stages, replica
from sweep.replay.scheduler.lookup import knots
from sweep.replay.scheduler.state import BY_BATCH, BY_TOKENS, RULES, StepTimes


@dataclass(frozen=True)
class Worker:
    """A replica, or a worker of a prefill pool."""

    rules: np.ndarray  # one RULES record
    by_tokens: np.ndarray
    by_batch: np.ndarray  # at the knots
    mixed: np.ndarray
    chips: float
    dollars_an_hour: float

    def step_times(self, most_decoding: int, slowdown: float = 1.0) -> StepTimes:
        """The scheduler's tables, with every time multiplied by `slowdown`."""
        rules, by_tokens = self.rules.copy(), self.by_tokens.copy()
        rules["launching"] *= slowdown
        for name in ("attention", "prompt_attention", "delay"):
            by_tokens[name] *= slowdown
        counts, tabulated = np.arange(most_decoding + 1), by_tokens["tokens"][: len(self.by_batch)]
        by_batch = np.empty(len(counts), BY_BATCH)
        for name in BY_BATCH.names or ():
            by_batch[name] = np.interp(counts, tabulated, self.by_batch[name])
        by_batch["seconds"] *= slowdown
        by_batch["seconds"][0] = 0.0
        return StepTimes(rules[()], by_tokens, by_batch, self.mixed * slowdown)

    def holds(self, tokens: float) -> bool:
        """Whether one sequence of this length fits in the cache."""
        needed = np.interp(tokens, self.by_tokens["tokens"], self.by_tokens["memory"])
        return bool(needed <= self.rules["room"])


def tabulate(config: Configuration, count: int, *, prefill_pool: bool = False) -> list[Worker]:
    """A worker for each of the `count` configurations in `config`, whose layouts are resolved."""
    pool = config.disaggregated.pool if prefill_pool and config.disaggregated else config.pool
    with on_numpy():
        physics = _Physics(config, pool)
        rules = _records(RULES, physics.rules(), (count,))
        by_tokens = _records(BY_TOKENS, physics.by_tokens(prefill_pool), (-1, count))
        by_batch = _records(BY_BATCH, physics.by_batch(), (-1, count))
        mixed = physics.mixed()
        chips, _, dollars = (np.broadcast_to(part, count) for part in bill(pool, 0.0))
    mixed = np.broadcast_to(mixed, (*mixed.shape[:-1], count))
    return [
        Worker(
            rules=rules[row, ...],
            by_tokens=by_tokens[:, row].copy(),
            by_batch=by_batch[:, row].copy(),
            mixed=mixed[: min(rules["ranks"][row], 2), ..., row].copy(),
            chips=float(chips[row]),
            dollars_an_hour=float(dollars[row]),
        )
        for row in range(count)
    ]


def _records(dtype: np.dtype, fields: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    """A structured array. A length of -1 is that of the first field, and a list is a vector."""
    first = next(iter(fields.values()))
    records = np.zeros([len(first) if length < 0 else length for length in shape], dtype)
    for name, values in fields.items():
        if isinstance(values, list):
            values = np.stack(np.broadcast_arrays(*values), axis=-1)
        records[name] = values
    return records


class _Physics:
    """One pool of several configurations, which lie along the last axis of every array."""

    def __init__(self, config: Configuration, pool: Pool) -> None:
        self.config, self.pool = config, pool
        traffic = config.traffic
        self.held = memory(config, pool, traffic)
        self.cap = np.ceil(traffic.batch / pool.shard.dp)
        self.usual_context = np.maximum(traffic.input_tokens + traffic.output_tokens / 2, 1.0)
        self.counts = knots(np.max(self.cap * pool.shard.dp))[:, None]
        self.prompt_tokens = knots(np.max(pool.engine.prefill_chunk))[:, None]
        longest = max(np.max(config.model.max_context), self.counts.max(), self.prompt_tokens.max())
        self.contexts = knots(longest)[:, None]
        self.plain = self._replica(0.0, pool)
        # The scheduler itself applies the pace of a pipeline and the host's launching.
        self.empty = self.plain._replace(slowest_stage=0.0, launching=0.0)
        self.usual = self._replica(self.usual_context, pool)._replace(slowest_stage=0.0)

    def _replica(self, context: Array, pool: Pool) -> Replica:
        return replica(self.config, pool, Traffic(1.0, context, 0.0, 0.0, 0.0), self.held.offload)

    def _cache(self, sequences: float, context: Array) -> Array:
        """Bytes on one chip, with so many sequences on each rank."""
        shared = self.config.traffic.shared_tokens
        traffic = Traffic(sequences * self.pool.shard.dp, np.maximum(context, shared), 0, 0, shared)
        return memory(self.config, self.pool, traffic).cache

    def _sequence_bytes(self, context: Array) -> Array:
        return self._cache(2, context) - self._cache(1, context)

    def _attention(self, worker: Replica, requests: Array) -> Array:
        return worker.decode(requests).total - self.empty.decode(requests).total

    def by_tokens(self, prefill_pool: bool) -> dict[str, Any]:
        worker = self._replica(self.contexts, self.pool)
        delay = front_end_time(worker)
        if prefill_pool:
            decoder = self._replica(self.contexts, self.config.pool)
            delay = handover(self.config, worker, decoder) - worker.prefill_alone(1.0)
        elif self.config.disaggregated is not None:
            delay = delay * (1 - self.config.disaggregated.used)
        return {
            "tokens": self.contexts,
            "attention": self._attention(worker._replace(slowest_stage=0.0), 1.0),
            "prompt_attention": worker.prompt_attention / np.maximum(self.contexts, 1.0),
            "memory": self._sequence_bytes(self.contexts),
            "delay": delay,
        }

    def by_batch(self) -> dict[str, Any]:
        """The weight makes a step exact when every sequence has the usual context."""
        alone = self._attention(self.usual, 1.0) * np.maximum(self.counts / self.pool.shard.dp, 1)
        return {
            "seconds": self.empty.decode(self.counts).total,
            "attention_weight": self._attention(self.usual, self.counts) / np.maximum(alone, 1e-30),
        }

    def mixed(self) -> np.ndarray:
        worker = self.empty._replace(prompt_tokens=self.prompt_tokens, prompt_attention=0.0)
        ranks = self.pool.shard.dp
        spreads = (1.0, ranks) if np.max(ranks) > 1 else (1.0,)
        passes = (worker.mixed(self.counts[:, None], prompts, 1.0) for prompts in spreads)
        return np.stack(np.broadcast_arrays(*passes))

    def rules(self) -> dict[str, Any]:
        shard, constants, context = self.pool.shard, self.pool.constants, self.usual_context
        one = self._sequence_bytes(context)
        chips, host, disk = tiers(self.config, self.pool, self.held.budget, context)
        return {
            "ranks": shard.dp,
            "cap": self.cap,
            "chunk": self.pool.engine.prefill_chunk,
            "room": self.held.budget - (self._cache(1, context) - one),  # less the shared prefix
            "stages": busy_stages(self.pool),
            "stage_share": np.where(busy_stages(self.pool) > 1, self.plain.slowest_stage, 1.0),
            "kept": self.plain.stride.kept,
            "launching": self.plain.launching,
            "riding": 1 - constants.prefill_first,
            # The scheduler waits out the step in progress, which is half a step on average.
            "lag_steps": np.maximum(constants.admission_steps - 0.5, 0.0),
            "lineup_ranks": np.round(1 + (1 - constants.rank_imbalance) * (shard.dp - 1)),
            "lineup_steps": np.round(constants.lineup_steps * (1 - 1 / shard.dp)),
            "idle_bytes": self.held.budget * shard.dp / np.maximum(chips.tokens, 1e-30),
            "shared_bytes": self._slope(),
            "tier_tokens": [
                (host.tokens > 0) * (chips.tokens + host.tokens),
                (disk.tokens > 0) * (chips.tokens + host.tokens + disk.tokens),
            ],
            "fetch_time": [host.fetch_time, disk.fetch_time],
        }

    def _slope(self) -> Array:
        """Bytes of a further token at the longest context, where windows have stopped growing."""
        longest = self.config.model.max_context
        return (self._sequence_bytes(2 * longest) - self._sequence_bytes(longest)) / longest
