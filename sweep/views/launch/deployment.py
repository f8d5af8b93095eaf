"""One configuration in the terms that engines share, and shell text made from it."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from sweep.catalog.architecture import Architecture
from sweep.grid.shards import Layout

LENGTH_SPREAD = 0.1
"""Varied lengths lie within this share of their mean."""

WIDE_TYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}

_SPARE_TOKENS = 64  # for special tokens, drafts, and prompts that tokenise a little longer
_WAVES = 5
_LEAST_REQUESTS = 20


@dataclass(frozen=True)
class Deployment:
    settings: Mapping[str, Any]  # labels
    model: Architecture
    draft: str  # the draft's checkpoint, where one is named
    layout: Layout
    memory_utilization: float
    static_share: float  # of a chip's memory, for weights and cache
    cache_share: float  # of what the weights and the engine leave, for cache
    prefill_chunk: int
    proposed_tokens: int
    offloaded_gib: int  # from each chip
    samples: float  # sequences that each request holds
    longest: float  # tokens in a sequence, at the mean lengths
    notes: list[str] = field(default_factory=list)

    @property
    def checkpoint(self) -> str:
        return checkpoint_of(self.model)

    @property
    def conversion(self) -> str:
        """The format that the weights must be brought to; empty if they are served as they are."""
        precision = self.settings["precision"]
        return "" if precision in ("native", self.model.precision) else precision

    @property
    def wide_type(self) -> str:
        return WIDE_TYPES.get(self.conversion, "")

    @property
    def stage_chips(self) -> int:
        return self.layout.tp * self.layout.dp

    @property
    def concurrency(self) -> int:
        return math.ceil(self.settings["batch"] * self.samples)

    @property
    def rank_sequences(self) -> int:
        return math.ceil(self.concurrency / self.layout.dp)

    @property
    def requests(self) -> int:
        burst = self.settings["burst"]
        if burst:
            return math.ceil(self.concurrency / burst)
        return max(_WAVES * self.concurrency, _LEAST_REQUESTS)

    @property
    def request_rate(self) -> float | None:
        rate = self.settings.get("request_rate")
        return rate * self.samples if isinstance(rate, float) else None

    @property
    def spread(self) -> float:
        """0 where lengths are fixed, or where longer ones would not fit the model's context."""
        fits = self.longest * (1 + LENGTH_SPREAD) + _SPARE_TOKENS <= self.model.max_context
        return LENGTH_SPREAD if fits and self.settings["lengths"] == "varied" else 0.0

    @property
    def context(self) -> int:
        needed = math.ceil(self.longest * (1 + self.spread)) + _SPARE_TOKENS
        return int(min(needed, self.model.max_context))

    @property
    def prefix_tokens(self) -> int:
        """A client has one way to make a prefix cached: every request shares it."""
        cached = max(self.settings["cached_tokens"], self.settings["shared_tokens"])
        return int(max(min(cached, self.settings["input_tokens"] - 2), 0))

    @property
    def own_tokens(self) -> int:
        return max(round(self.settings["input_tokens"]) - self.prefix_tokens, 2)

    @property
    def output_tokens(self) -> int:
        return max(round(self.settings["output_tokens"]), 2)

    def draft_checkpoint(self) -> str:
        if not self.draft:
            self.notes.append("Put a draft checkpoint for this model in place of DRAFT_CHECKPOINT.")
        return self.draft or "DRAFT_CHECKPOINT"

    def needs_converted_checkpoint(self) -> None:
        self.notes.append(
            f"This engine cannot turn {self.model.precision} weights into {self.conversion} as it "
            f"loads them. Put a {self.conversion} checkpoint of the model in place of this one."
        )

    def lacks(self, what: str) -> None:
        self.notes.append(f"This engine cannot express {what}.")


def checkpoint_of(model: Architecture) -> str:
    """A Hub id, or the folder of a config.json. It never reads as an option."""
    name = str(PurePath(model.id).parent) if model.id.lower().endswith(".json") else model.id
    return f"./{name}" if name.startswith("-") else name


def command(start: list[str], options: Mapping[str, Any]) -> str:
    """One option a line. True is a bare flag; None, False and empty text leave an option out."""
    lines = [shlex.join(start)]
    for flag, value in options.items():
        if value is True:
            lines.append(flag)
        elif value is not None and value is not False and value != "":
            words = value if isinstance(value, list) else [value]
            lines.append(shlex.join([flag, *map(word, words)]))
    return " \\\n  ".join(lines)


def word(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def above_one(degree: int) -> int | None:
    return degree if degree > 1 else None
