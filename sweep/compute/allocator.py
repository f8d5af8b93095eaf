"""Stop glibc from handing each block's memory back to the system, only to fault it in again."""

import ctypes
import platform

import numpy as np

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MIB = 2**20


def keep_freed_memory() -> None:
    """This holds for the whole process: call it in the command and in workers, never in a host."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
    mallopt(_M_TRIM_THRESHOLD, 256 * _MIB)
    mallopt(_M_TOP_PAD, 64 * _MIB)


def expect_large_arrays() -> None:
    """Safe in a host, since it sets nothing.

    Glibc keeps freed memory up to twice the largest piece under 32 MiB that it has seen freed.
    The piece is never touched, so it costs no memory.
    """
    np.empty(31 * _MIB, np.uint8)
