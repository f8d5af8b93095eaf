"""Which prompts of a log begin alike, in the form that the scheduler's caches take."""

from dataclasses import dataclass

import numpy as np

from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog
from sweep.catalog.workloads.reuse import reusable_tokens
from sweep.replay.scheduler.state import NONE, SPAN

LONGEST_CONVERSATION = 100
"""Requests. A prefix that more of them share, and over 1% of the log, is a common preamble."""


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Request `r` is in `conversation[r]`, and its prompt is `spans[offsets[r]:offsets[r + 1]]`."""

    offsets: np.ndarray
    spans: np.ndarray
    conversation: np.ndarray

    def take(self, requests: np.ndarray, copy: np.ndarray | int = 0) -> "Prefixes":
        """These requests, in this order. Those of different copies share nothing."""
        counts = np.diff(self.offsets)[requests]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        shifts = np.repeat(self.offsets[requests] - offsets[:-1], counts)
        spans, conversation = (
            self.spans[np.arange(offsets[-1]) + shifts],
            self.conversation[requests],
        )
        if np.any(copy):
            spans["segment"] += np.repeat(copy, counts) * (self.spans["segment"].max(initial=0) + 1)
            conversation = conversation + copy * (self.conversation.max() + 1)
        return Prefixes(offsets, spans, conversation.astype(np.int32))


def prefixes_of(log: RequestLog) -> Prefixes | None:
    """None for a log with neither block hashes nor sessions."""
    if log.blocks is not None:
        offsets, spans = _segments(log.blocks, log.input_tokens)
        known = log.session if log.session is not None else _conversations(offsets, spans)
        return Prefixes(offsets, spans, known.astype(np.int32))
    if log.session is None:
        return None
    spans = np.zeros(len(log), SPAN)
    spans["segment"], spans["reusable"] = log.session, reusable_tokens(log)
    spans["stored"] = log.input_tokens + log.output_tokens
    return Prefixes(np.arange(len(log) + 1), spans, log.session.astype(np.int32))


def _segments(blocks: PromptBlocks, input_tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge blocks that always occur together, which leaves a few spans in a prompt of hundreds."""
    ids, starts = blocks.ids, blocks.offsets[:-1]
    places = np.flatnonzero(~_joins_previous(ids, starts))
    offsets = np.searchsorted(places, blocks.offsets)
    request = np.repeat(np.arange(len(starts)), np.diff(offsets))
    spans = np.zeros(len(places), SPAN)
    spans["segment"] = np.unique(ids[places], return_inverse=True)[1]
    spans["start"] = (places - starts[request]) * blocks.size
    spans["stored"] = np.diff(places, append=len(ids)) * blocks.size
    spans["reusable"] = np.clip(input_tokens[request] - spans["start"], 0, spans["stored"])
    return offsets, spans


def _joins_previous(ids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Whether each block always follows the one before it, and is used as often."""
    previous = np.roll(ids, 1)
    previous[starts[starts < len(ids)]] = NONE
    uses = np.bincount(ids)
    usual = np.empty(len(uses), ids.dtype)
    usual[ids] = previous
    # Only where a log hashes each block alone, and not with its prefix, can it follow several.
    usual[ids[usual[ids] != previous]] = NONE
    return ((usual != NONE) & (uses == uses[usual]))[ids]


def _conversations(offsets: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """A request's conversation is its first segment that is no common preamble."""
    count, segments = len(offsets) - 1, spans["segment"]
    uses = np.bincount(segments)
    own = np.flatnonzero(uses[segments] <= max(min(LONGEST_CONVERSATION, count / 2), count / 100))
    requests, first = np.unique(np.searchsorted(offsets, own, "right") - 1, return_index=True)
    conversation = len(uses) + np.arange(count)
    conversation[requests] = segments[own[first]]
    return conversation
