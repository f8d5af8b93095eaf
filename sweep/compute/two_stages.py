"""Compile a function in two stages, and optimise only the one that works on large arrays.

Most of the physics does not depend on the batch. It is five sixths of the operations, and so of the
compiler's work, but it runs over a hundredth of the points.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Var, jaxpr_as_fun

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]

LARGE_SHARE = 0.01
"""An array is large from this share of the largest result."""


def in_two_stages(
    function: Callable[[Sequence[Any]], Any], quickly: Compiler, well: Compiler
) -> Callable[[Sequence[Any]], Any]:
    """`function` of a sequence of arrays, with its small work compiled `quickly`."""
    lock = threading.Lock()  # Blocks start side by side, and one trace serves them all.

    @functools.cache
    def stages(inputs: tuple[jax.ShapeDtypeStruct, ...]) -> Callable[..., Any]:
        whole, results = jax.make_jaxpr(function, return_shape=True)(inputs)
        small, large = _split(whole)
        first, second = quickly(jaxpr_as_fun(small)), well(jaxpr_as_fun(large))
        structure = jax.tree.structure(results)
        return lambda *arrays: jax.tree.unflatten(structure, second(*first(*arrays)))

    def call(arrays: Sequence[Any]) -> Any:
        with lock:
            both = stages(tuple(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in arrays))
        return both(*arrays)

    return call


def _size(atoms: Sequence[Any]) -> int:
    return max((math.prod(atom.aval.shape) for atom in atoms), default=0)


def _split(whole: ClosedJaxpr) -> tuple[ClosedJaxpr, ClosedJaxpr]:
    """The second stage has each operation that makes a large array, and all that follows it."""
    program, least = whole.jaxpr, LARGE_SHARE * _size(whole.jaxpr.outvars)
    early: list[JaxprEqn] = []
    late: list[JaxprEqn] = []
    made_late: set[Var] = set()
    for operation in program.eqns:
        follows = any(isinstance(atom, Var) and atom in made_late for atom in operation.invars)
        if follows or _size(operation.outvars) >= least:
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
