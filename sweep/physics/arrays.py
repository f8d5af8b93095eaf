"""The array library that the physics computes with: JAX, or NumPy for small jobs.

Compiling takes seconds, and a few thousand points take NumPy milliseconds. Formulas are written
once, against `xp`, and use the loops of `numerics` in place of `jax.lax`. This module does not
import JAX, so that the catalogue loads quickly.
"""

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    from jax import Array as JaxArray
else:
    JaxArray = np.ndarray  # Annotations are evaluated, and must not import JAX.

Array: TypeAlias = JaxArray | np.ndarray | float
"""A number or an array of them. All the arrays of one configuration broadcast together."""

Mask: TypeAlias = JaxArray | np.ndarray | bool
"""The same, of truth values."""

Record = TypeVar("Record")

_library = ContextVar("array_library", default="jax.numpy")


@functools.cache
def _attribute(library: str, name: str) -> Any:
    return getattr(importlib.import_module(library), name)


class _CurrentLibrary:
    def __getattr__(self, name: str) -> Any:
        return _attribute(_library.get(), name)


if TYPE_CHECKING:
    import jax.numpy as xp
else:
    xp = _CurrentLibrary()


@contextmanager
def on_numpy() -> Iterator[None]:
    """Compute at once with NumPy. Like JAX, it is silent about the unused side of a `where`."""
    token = _library.set("numpy")
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _library.reset(token)


def using_numpy() -> bool:
    return _library.get() == "numpy"


def library_of(value: Array) -> Any:
    """JAX for its own arrays, else NumPy: for code that runs before any kernel is chosen."""
    return value.__array_namespace__() if hasattr(value, "__array_namespace__") else np
