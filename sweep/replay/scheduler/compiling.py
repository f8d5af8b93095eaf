"""How the scheduler is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The scheduler allocates nothing, and is several times faster without numba's reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def compiled(function: Function) -> Function:
    """A function that only other compiled functions call."""
    inner: dict[str, Any] = {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, numba.njit(**_OPTIONS, **inner)(function))


def cached(function: Function) -> Function:
    """A function that Python calls. Its machine code is kept on disk."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def source_digest() -> int:
    """Changes with any file of the scheduler."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
    return int.from_bytes(digest[:4])
