"""Small functions that keep values and gradients finite in float32."""

from typing import TypeVar

import jax
import jax.numpy as jnp

from sweep.physics.records import Array

Record = TypeVar("Record")

TINY = 1e-12


def roofline(first: Array, second: Array) -> Array:
    """`a ⊕ b = √(a² + b²)`: the longer of two overlapping times, with a smooth corner.

    The tiny term keeps the gradient finite where both are zero.
    """
    return jnp.sqrt(first * first + second * second + TINY**2)


def at_least(value: Array, floor: Array) -> Array:
    """`max`, but with the whole gradient at a tie, where `max` gives half: batch 1 is a tie."""
    return jnp.where(value >= floor, value, floor)


def at_most(value: Array, ceiling: Array) -> Array:
    return jnp.where(value < ceiling, value, ceiling)


def per(amount: Array, rate: Array) -> Array:
    """`amount / rate` for rates in the trillions, whose squares would overflow in a gradient."""
    return (amount * 1e-12) / (rate * 1e-12)


def none_of(chance: Array, tries: Array) -> Array:
    """`(1 − chance) ^ tries`. A floor, not an added epsilon, which XLA would fold into the 1."""
    return jnp.exp(tries * jnp.log(at_least(1 - chance, TINY)))


def whole_up(value: Array) -> Array:
    """`ceil`, forgiving a quotient that float32 left just above a whole number."""
    return jnp.ceil(value * (1 - 1e-6))


def divides(divisor: Array, number: Array) -> Array:
    return jnp.round(number / divisor) * divisor == number


def once(record: Record) -> Record:
    """Compute these numbers once and keep them. It changes no value.

    Left alone, XLA on a CPU recomputes shared work for every result, and at every point of a block
    even where the work depends on few of its axes.
    """

    def keep(leaf: Array) -> Array:
        return jax.lax.optimization_barrier(leaf) if isinstance(leaf, jax.Array) else leaf

    return jax.tree.map(keep, record)


def choose(flag: Array, chosen: Record, otherwise: Record) -> Record:
    """`where` over whole records."""
    return jax.tree.map(lambda yes, no: jnp.where(flag > 0, yes, no), chosen, otherwise)
