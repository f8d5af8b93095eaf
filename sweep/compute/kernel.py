"""The physics as one function of a few packed arrays: compiled by JAX, or run on NumPy."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from sweep.compute.folding import Fold
from sweep.compute.two_stages import in_two_stages
from sweep.dataset.masking import predict_masked
from sweep.dataset.results import result_dtype
from sweep.physics.arrays import Array, on_numpy, xp
from sweep.physics.predict import predict
from sweep.physics.records.configuration import Configuration

# The first pass would undo `physics.numerics.materialize`. The second would split each loop over
# threads, where whole blocks run side by side already.
_UNWANTED_PASSES = "cse_barrier_expander,cpu-parallel-task-assigner"
_ALWAYS = {
    "xla_disable_hlo_passes": _UNWANTED_PASSES,
    # The YNNPACK library sums the rows of a table ten times as slowly as XLA's own loops.
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_FAST_TO_RUN = _ALWAYS | {"xla_cpu_prefer_vector_width": 512}
_FAST_TO_COMPILE = _ALWAYS | {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
}


Packed: TypeAlias = Sequence[Any]
"""NumPy or JAX arrays, each with a row for every number of one shape."""


@dataclass(frozen=True)
class Program:
    """All that compilation depends on, but for shapes.

    A configuration has hundreds of numbers, and passing each as an argument would cost more than
    a block's arithmetic. So those that vary along the same dimensions travel as one array.
    """

    structure: Any
    slots: tuple[tuple[int, int], ...]  # for each number: its array, and its row there
    variables: tuple[str, ...] | None = None  # None for every one, the private ones too
    masked: bool = True
    fold: Fold | None = None
    on_numpy: bool = False  # in float64 and at once, for a job too small to repay compiling

    def configuration(self, packed: Packed) -> Configuration:
        return self.structure.unflatten([packed[array][row] for array, row in self.slots])

    def __call__(self, packed: Packed) -> dict[str, Array]:
        """Traceable, so that a caller can compile more around it."""
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            if self.fold is not None:
                packed = [self.fold.join(array) for array in packed]
            found = (predict_masked if self.masked else predict)(self.configuration(packed))
            results: dict[str, Any] = {
                name: xp.asarray(found[name], result_dtype(name))
                for name in self.variables or found
            }
        if self.fold is None:
            return results
        return {name: self.fold.part(name, result) for name, result in results.items()}


def plan_packing(probe: Configuration) -> Program:
    """Group the numbers of a configuration by their shape."""
    leaves, structure = jax.tree.flatten(probe)
    counts: dict[tuple[int, ...], int] = {}
    slots = []
    for leaf in leaves:
        shape = np.shape(leaf)
        counts[shape] = counts.get(shape, 0) + 1
        slots.append((list(counts).index(shape), counts[shape] - 1))
    return Program(structure, tuple(slots))


def pack(program: Program, config: Configuration) -> tuple[np.ndarray, ...]:
    rows: dict[int, list[Array]] = {}
    for (array, _), leaf in zip(program.slots, jax.tree.leaves(config), strict=True):
        rows.setdefault(array, []).append(leaf)
    return tuple(np.array(leaves, np.float32) for leaves in rows.values())


@functools.lru_cache(maxsize=256)
def result_shapes(
    program: Program, shapes: tuple[tuple[int, ...], ...]
) -> dict[str, tuple[int, ...]]:
    inputs = [np.ones(shape) for shape in shapes]
    return {name: np.shape(result) for name, result in _with_numpy(program, inputs).items()}


@functools.cache
def _is_known(option: str, value: object) -> bool:
    """Options come and go between releases of XLA."""
    try:
        jax.jit(jnp.negative, compiler_options={option: value}).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def tuned_jit(function: Callable[..., Any], *, few_points: bool = False) -> Callable[..., Any]:
    """`jax.jit`, with the compiler options that the physics is written for.

    With `few_points` it compiles several times as fast, to code that is several times as slow.
    """
    wanted: dict[str, Any] = _FAST_TO_COMPILE if few_points else _FAST_TO_RUN
    if jax.default_backend() != "cpu":
        return jax.jit(function)
    options = {option: value for option, value in wanted.items() if _is_known(option, value)}
    return jax.jit(function, compiler_options=options)


@functools.lru_cache(maxsize=128)
def kernel(program: Program) -> Callable[[Packed], dict[str, Array]]:
    if program.on_numpy:
        return functools.partial(_with_numpy, program)
    if jax.default_backend() == "cpu":
        quickly = functools.partial(tuned_jit, few_points=True)
        return in_two_stages(program.__call__, quickly, tuned_jit)
    return tuned_jit(program.__call__)


def _with_numpy(program: Program, packed: Packed) -> dict[str, Array]:
    with on_numpy():
        return program([np.asarray(array, float) for array in packed])
