"""Small functions that keep values and gradients finite in float32, on JAX and NumPy alike."""

from collections.abc import Callable

import jax

from sweep.physics.arrays import Array, Mask, Record, using_numpy, xp

TINY = 1e-12


def roofline(first: Array, second: Array) -> Array:
    """`a ⊕ b = √(a² + b²)`: the longer of two overlapping times, with a smooth corner.

    The tiny term keeps the gradient finite where both are zero.
    """
    return xp.sqrt(first * first + second * second + TINY**2)


def at_least(value: Array, floor: Array) -> Array:
    """`max`, but with the whole gradient at a tie, where `max` gives half: batch 1 is a tie."""
    return xp.where(value >= floor, value, floor)


def at_most(value: Array, ceiling: Array) -> Array:
    return xp.where(value < ceiling, value, ceiling)


def per(amount: Array, rate: Array) -> Array:
    """`amount / rate` for rates in the trillions, whose squares would overflow in a gradient."""
    return (amount * 1e-12) / (rate * 1e-12)


def none_of(chance: Array, tries: Array) -> Array:
    """`(1 − chance) ^ tries`. A floor, not an added epsilon, which XLA would fold into the 1."""
    return xp.exp(tries * xp.log(at_least(1 - chance, TINY)))


def whole_up(value: Array) -> Array:
    """`ceil`, forgiving a quotient that float32 left just above a whole number."""
    return xp.ceil(value * (1 - 1e-6))


def divides(divisor: Array, number: Array) -> Mask:
    return xp.round(number / divisor) * divisor == number


def materialize(record: Record) -> Record:
    """Compute these numbers once and keep them. It changes no value.

    Left alone, XLA on a CPU recomputes shared work for every result, and at every point of a block
    even where the work depends on few of its axes.
    """

    def keep(leaf: Array) -> Array:
        return jax.lax.optimization_barrier(leaf) if isinstance(leaf, jax.Array) else leaf

    return jax.tree.map(keep, record)


def choose(flag: Array, chosen: Record, otherwise: Record) -> Record:
    """`where` over whole records."""
    return jax.tree.map(lambda yes, no: xp.where(flag > 0, yes, no), chosen, otherwise)


def stop_gradient(record: Record) -> Record:
    return record if using_numpy() else jax.lax.stop_gradient(record)


def repeat(times: int, body: Callable[[Array, Record], Record], state: Record) -> Record:
    """`state = body(index, state)` for each index below `times`, with the body compiled once.

    The index is a float. Every array of the state must keep its shape.
    """
    if using_numpy():
        for index in range(times):
            state = body(float(index), state)
        return state
    # Recomputing the body in a gradient compiles faster than storing all of its terms.
    step = jax.checkpoint(lambda carry, index: (body(index, carry), None), prevent_cse=False)
    dtype = xp.result_type(*jax.tree.leaves(state))
    return jax.lax.scan(step, state, xp.arange(times, dtype=dtype))[0]


def for_each(count: int, function: Callable[[Array], Record]) -> Record:
    """`function` of each index below `count`, traced once, along a new leading dimension."""
    if using_numpy():
        return jax.tree.map(lambda *rows: xp.stack(rows), *map(function, map(float, range(count))))
    return jax.vmap(function)(xp.arange(float(count)))


def sum_of_rows(table: Array) -> Array:
    """`sum` over the first dimension, kept apart: XLA seldom vectorises a formula around a sum."""
    return materialize(xp.sum(materialize(table), axis=0))


def running_sums(table: Array) -> Array:
    """`cumsum` over the first dimension, which XLA on a CPU would do a number at a time."""
    table = xp.asarray(table)
    if using_numpy():
        return xp.cumsum(table, axis=0)
    return jax.lax.scan(lambda total, row: (total + row,) * 2, xp.zeros_like(table[0]), table)[1]
