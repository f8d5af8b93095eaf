"""Fold a block's short last dimensions into one. A CPU vectorises only the innermost loop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from sweep.physics.numerics import materialize

SHORTEST_LOOP = 64


@dataclass(frozen=True)
class Fold:
    sides: tuple[int, ...]  # of the dimensions that become one
    varying: tuple[tuple[str, tuple[bool, ...]], ...]  # along which of them each result varies

    def join(self, array: Array) -> Array:
        if array.ndim == 1:
            return array
        kept, last = array.shape[: -len(self.sides)], array.shape[-len(self.sides) :]
        if math.prod(last) == 1:
            return array.reshape(*kept, 1)
        return materialize(jnp.broadcast_to(array, kept + self.sides).reshape(*kept, -1))

    def part(self, name: str, result: Array) -> Array:
        if result.ndim == 0:
            return result
        if result.shape[-1] == 1:
            return result.reshape(result.shape[:-1] + (1,) * len(self.sides))
        wanted = (slice(None) if varies else slice(1) for varies in dict(self.varying)[name])
        return materialize(result).reshape(result.shape[:-1] + self.sides)[(..., *wanted)]


def plan_fold(block: tuple[int, ...], depends: Mapping[str, set[int]]) -> Fold | None:
    """`depends` gives the positions of the dimensions that each result has."""
    first = len(block) - 1
    while first > 0 and math.prod(block[first:]) < SHORTEST_LOOP:
        first -= 1
    if first >= len(block) - 1:
        return None
    folded = range(first, len(block))
    varying = ((name, tuple(axis in own for axis in folded)) for name, own in depends.items())
    return Fold(block[first:], tuple(varying))
