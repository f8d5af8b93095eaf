"""Step times and memory between the points at which they were tabulated."""

import math

import numpy as np

from sweep.replay.scheduler.compiling import compiled
from sweep.replay.scheduler.state import StepTimes

# Knots are the floats with two bits of mantissa, so a value's own bits say where it lies.
_KNOT_BITS, _SHARE_BITS, _EXPONENT_OF_ONE = 2, 50, 1023


def knots(most: float) -> np.ndarray:
    """0, 1, 1.25, 1.5, 1.75, 2, 2.5 and so on, to beyond `most`."""
    each = 1 << _KNOT_BITS
    doubling, part = np.divmod(np.arange(each * (int(math.log2(max(most, 1))) + 1) + 1), each)
    return np.concatenate([[0.0], np.exp2(doubling) * (1 + part / each)])


@compiled
def _locate(value: float) -> tuple[int, float]:
    """The knot below `value`, and the share of the way to the next."""
    if value < 1:
        return 0, float(value)
    bits = int(np.float64(value).view(np.int64))
    knot = 1 + (bits >> _SHARE_BITS) - (_EXPONENT_OF_ONE << _KNOT_BITS)
    return knot, (bits & ((1 << _SHARE_BITS) - 1)) / (1 << _SHARE_BITS)


@compiled
def _between(below: float, above: float, share: float) -> float:
    return below + share * (above - below)


@compiled
def sequence_needs(times: StepTimes, context: float) -> tuple[float, float]:
    """One sequence's seconds of attention in a step, and its bytes of cache."""
    knot, share = _locate(context)
    below, above = times.by_tokens[knot], times.by_tokens[knot + 1]
    attention = _between(below.attention, above.attention, share)
    return attention, _between(below.memory, above.memory, share)


@compiled
def prompt_attention(times: StepTimes, tokens: float) -> float:
    """Seconds of attention for the first `tokens` of a prompt."""
    knot, share = _locate(tokens)
    below, above = times.by_tokens[knot], times.by_tokens[knot + 1]
    return tokens * _between(below.prompt_attention, above.prompt_attention, share)


@compiled
def outside_delay(times: StepTimes, tokens: float) -> float:
    knot, share = _locate(tokens)
    return _between(times.by_tokens[knot].delay, times.by_tokens[knot + 1].delay, share)


@compiled
def mixed_pass(times: StepTimes, decoding: float, tokens: float, evenness: float) -> float:
    """Seconds, without attention, of a pass with `tokens` of prompts on the busiest rank.

    `evenness` is 0 if the other ranks have no prompt, and 1 if they all have as much.
    """
    row, down = _locate(decoding)
    column, across = _locate(tokens)
    table, seconds = times.mixed, 0.0
    for spread in range(len(table)):
        upper = _between(table[spread, row, column], table[spread, row, column + 1], across)
        lower = _between(table[spread, row + 1, column], table[spread, row + 1, column + 1], across)
        seconds += (evenness if spread else 1 - evenness) * _between(upper, lower, down)
    return seconds
