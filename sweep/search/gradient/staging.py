"""Let searches over different models and chips share one compiled step.

`jax.jit` compiles the arrays that a function closes over into its program, and so compiles again
for each new model or chip. Here those arrays become a table of data, and the arithmetic that is
left is compiled once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun


@dataclass(frozen=True)
class _Arithmetic:
    jaxpr: Jaxpr = field(compare=False)
    structure: Any  # of the result
    identity: tuple[str | bytes, ...]

    def __call__(self, table: jax.Array, values: jax.Array) -> Any:
        constants = [
            (row if wanted.aval.shape else row[0]).astype(wanted.aval.dtype)  # type: ignore[attr-defined]
            for row, wanted in zip(table, self.jaxpr.constvars, strict=True)
        ]
        return self.structure.unflatten(jaxpr_as_fun(ClosedJaxpr(self.jaxpr, constants))(values))


class Staged:
    """`function(combinations, values)`, traced ahead of time for every combination.

    It must treat each of its points alone, and do the same arithmetic for all. `example` has the
    shape of `values`, whose last axis is the points.
    """

    def __init__(
        self, function: Callable[..., Any], combinations: int, example: np.ndarray
    ) -> None:
        points = example.shape[-1]
        tables = []
        for start in range(0, combinations, points):
            some = np.arange(start, start + points).clip(max=combinations - 1)
            trace = jax.make_jaxpr(lambda x, some=some: function(some, x), return_shape=True)
            traced, result = trace(example)
            tables.append(np.array([np.broadcast_to(one, points) for one in traced.consts], float))
        self._table = np.hstack(tables)
        operands = [*(one for step in traced.eqns for one in step.invars), *traced.jaxpr.outvars]
        # A jaxpr's text may abbreviate a literal's value.
        literals = (np.asarray(one.val).tobytes() for one in operands if isinstance(one, Literal))
        identity = (str(traced.jaxpr).encode(), *literals)
        self._arithmetic = _Arithmetic(traced.jaxpr, jax.tree.structure(result), identity)

    def of(self, combinations: np.ndarray) -> Callable[[jax.Array], Any]:
        """The function of `values` for these points, fit to be an argument of a jitted function."""
        return jax.tree_util.Partial(self._arithmetic, self._table[:, combinations])
