"""Step times and memory between the points at which they were tabulated."""

import math

import numpy as np

from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.state import StepTimes

KNOTS_A_DOUBLING = 4


def knots(most: float) -> np.ndarray:
    """0, 1, and on by equal ratios to beyond `most`. They hit every power of two, as windows do."""
    count = int(KNOTS_A_DOUBLING * math.log2(max(most, 1))) + 3
    return np.concatenate([[0.0], np.exp2(np.arange(count) / KNOTS_A_DOUBLING)])


@compiled
def _locate(times: StepTimes, value: float) -> tuple[int, float]:
    """The knot below `value`, and the share of the way to the next."""
    knot = 0 if value < 1 else 1 + int(KNOTS_A_DOUBLING * math.log2(value))
    below, above = times.by_tokens[knot].tokens, times.by_tokens[knot + 1].tokens
    return knot, (value - below) / (above - below)


@compiled
def _between(below: float, above: float, share: float) -> float:
    return below + share * (above - below)


@compiled
def sequence_needs(times: StepTimes, context: float) -> tuple[float, float]:
    """One sequence's seconds of attention in a step, and its bytes of cache."""
    knot, share = _locate(times, context)
    below, above = times.by_tokens[knot], times.by_tokens[knot + 1]
    attention = _between(below.attention, above.attention, share)
    return attention, _between(below.memory, above.memory, share)


@compiled
def prompt_attention(times: StepTimes, tokens: float) -> float:
    """Seconds of attention for the first `tokens` of a prompt."""
    knot, share = _locate(times, tokens)
    below, above = times.by_tokens[knot], times.by_tokens[knot + 1]
    return tokens * _between(below.prompt_attention, above.prompt_attention, share)


@compiled
def outside_delay(times: StepTimes, tokens: float) -> float:
    knot, share = _locate(times, tokens)
    return _between(times.by_tokens[knot].delay, times.by_tokens[knot + 1].delay, share)


@compiled
def mixed_pass(times: StepTimes, decoding: float, tokens: float, evenness: float) -> float:
    """Seconds, without attention, of a pass with `tokens` of prompts on the busiest rank.

    `evenness` is 0 if the other ranks have no prompt, and 1 if they all have as much.
    """
    row, down = _locate(times, decoding)
    column, across = _locate(times, tokens)
    table, seconds = times.mixed, 0.0
    for spread in range(len(table)):
        upper = _between(table[spread, row, column], table[spread, row, column + 1], across)
        lower = _between(table[spread, row + 1, column], table[spread, row + 1, column + 1], across)
        seconds += (evenness if spread else 1 - evenness) * _between(upper, lower, down)
    return seconds
