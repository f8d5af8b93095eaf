"""The unit in which work is handed out."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Bundle(NamedTuple):
    """One block on a thread of this process; on a dask worker, a few seconds' worth."""

    blocks: tuple[int, ...]
    context: Any  # the coordinator's, as of when the bundle was handed out
    ask: Callable[[bytes], Any]  # puts a question to the coordinator, and waits for its answer
