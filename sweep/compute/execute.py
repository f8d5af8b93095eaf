"""Do one piece of work for each block: on threads here, or on a dask cluster."""

import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeAlias

from sweep.compute.allocator import expect_large_arrays
from sweep.compute.devices import on_a_device, usable_devices
from sweep.errors import SweepError

BlockFunction: TypeAlias = Callable[[int, Any], Any]
BlockCall: TypeAlias = tuple[int, Any]  # a block, and the context's value when it was handed out
Finished: TypeAlias = Generator[tuple[int, Any], None, None]

# Each thread holds a block's intermediate arrays, so this bounds memory on a large machine.
MAX_THREADS = 8


def execute(
    work: BlockFunction,
    blocks: Iterable[int],
    *,
    client: Any = None,
    context: Callable[[], Any] | None = None,
) -> Finished:
    """Yield `(block, work(block, context()))` in order of finishing, with few blocks in flight.

    `context` is called on the caller's thread, as each block is handed out. With a `client`,
    `work` is pickled and sent to each worker once. Close the generator to stop early.
    """
    expect_large_arrays()
    tasks = ((block, context() if context else None) for block in blocks)
    if client is None:
        return _on_threads(work, tasks)
    check_client(client)
    from sweep.compute.dispatch import on_workers  # dask is an extra

    return on_workers(client, work, tasks)


def check_client(client: Any) -> None:
    distributed = sys.modules.get("distributed")
    if client is None:
        return
    if not (distributed and isinstance(client, distributed.Client)):
        raise SweepError(
            f"client: a {type(client).__name__} is not a dask client. "
            "Pass dask.distributed.Client(address_or_cluster)."
        )
    if client.asynchronous or client.status != "running":
        raise SweepError("client: it is closed or asynchronous. Pass an open, blocking client.")


def _on_threads(work: BlockFunction, tasks: Iterator[BlockCall]) -> Finished:
    first = list(itertools.islice(tasks, 2))
    if len(first) < 2:
        yield from ((block, work(block, value)) for block, value in first)
        return
    devices = usable_devices()
    # A second thread keeps a device busy while the first copies or compresses.
    threads = max(min(_cores(), MAX_THREADS), 2 * len(devices) if len(devices) > 1 else 1)
    tasks = itertools.chain(first, tasks)
    running: dict[Future[Any], int] = {}
    pool = ThreadPoolExecutor(threads, thread_name_prefix="sweep")
    try:
        while True:
            for block, value in itertools.islice(tasks, 2 * threads - len(running)):
                running[pool.submit(on_a_device, devices, work, block, value)] = block
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
