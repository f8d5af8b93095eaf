"""Compile a function in two stages, and optimise only the one that works on large arrays.

Most of the physics does not depend on the batch. It is five sixths of the operations, and so of the
compiler's work, but it seldom is a hundredth of the arithmetic.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Var, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

Jit = Callable[[Callable[..., Any]], Any]

SMALL_SHARE = 0.01
"""The most of the arithmetic that the first stage may have. It runs some ten times as slowly."""


def in_two_stages(
    function: Callable[[Sequence[Any]], Any], quickly: Jit, well: Jit
) -> Callable[[Sequence[Any]], Any]:
    """`function` of a sequence of arrays, with its small work compiled `quickly`."""
    lock = threading.Lock()  # Blocks start side by side, and one compilation serves them all.

    @functools.cache
    def stages(shapes: tuple[tuple[int, ...], ...], device: Any) -> Callable[..., Any]:
        inputs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
        whole, results = jax.make_jaxpr(function, return_shape=True)(inputs)
        small, large, handed = _with_stacked_handover(*_split(whole))
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(well(large).lower(*handed).compile)
            first = quickly(small).lower(*inputs).compile()
        second, structure = compiling.result(), jax.tree.structure(results)
        return lambda *arrays: jax.tree.unflatten(structure, second(*first(*arrays)))

    def call(arrays: Sequence[Any]) -> Any:
        with lock:
            both = stages(tuple(array.shape for array in arrays), jax.default_device.value)
        return both(*arrays)

    return call


def _with_stacked_handover(
    small: ClosedJaxpr, large: ClosedJaxpr
) -> tuple[Callable[..., Any], Callable[..., Any], list[jax.ShapeDtypeStruct]]:
    """Both stages, and the arrays between them: one for all values of a shape and type.

    There are hundreds of values, and handing each over alone takes a third of a block's time.
    """
    stacks: dict[tuple[tuple[int, ...], Any], list[int]] = {}
    for position, value in enumerate(large.in_avals):
        stacks.setdefault((value.shape, value.dtype), []).append(position)

    def first(*arrays: Any) -> list[Any]:
        values = jaxpr_as_fun(small)(*arrays)
        return [jnp.stack([values[position] for position in stack]) for stack in stacks.values()]

    def second(*arrays: Any) -> Any:
        values = {
            position: jax.lax.index_in_dim(array, row, keepdims=False)
            for array, stack in zip(arrays, stacks.values(), strict=True)
            for row, position in enumerate(stack)
        }
        return jaxpr_as_fun(large)(*(values[position] for position in sorted(values)))

    handed = [
        jax.ShapeDtypeStruct((len(stack), *shape), dtype)
        for (shape, dtype), stack in stacks.items()
    ]
    return first, second, handed


def _size(operation: JaxprEqn) -> int:
    shapes = (atom.aval.shape for atom in operation.outvars)  # type: ignore[attr-defined]
    return max(map(math.prod, shapes), default=0)


def _least_large(operations: Sequence[JaxprEqn]) -> int:
    """The size of array below which all operations together make up `SMALL_SHARE` of the work."""
    sizes = np.sort([0, *map(_size, operations)])
    return int(sizes[np.searchsorted(np.cumsum(sizes), SMALL_SHARE * sizes.sum())])


def _split(whole: ClosedJaxpr) -> tuple[ClosedJaxpr, ClosedJaxpr]:
    """The second stage has each operation that makes a large array, and all that follows it."""
    # Drop what no result needs, which XLA cannot do across two programs.
    program, _ = dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals), instantiate=True)
    least = _least_large(program.eqns)
    early: list[JaxprEqn] = []
    late: list[JaxprEqn] = []
    made_late: set[Var] = set()
    for operation in program.eqns:
        follows = any(isinstance(atom, Var) and atom in made_late for atom in operation.invars)
        if follows or _size(operation) >= least:
            late.append(operation)
            made_late.update(operation.outvars)
        else:
            early.append(operation)
    used = [*(atom for operation in late for atom in operation.invars), *program.outvars]
    handed = list(dict.fromkeys(a for a in used if isinstance(a, Var) and a not in made_late))
    return (
        ClosedJaxpr(program.replace(eqns=early, outvars=handed), whole.consts),
        ClosedJaxpr(program.replace(constvars=[], invars=handed, eqns=late), []),
    )
