"""Do some work on each block of a grid: on threads here, or on a dask cluster."""

import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from sweep.compute import devices
from sweep.compute.allocator import expect_large_arrays
from sweep.compute.bundle import Bundle
from sweep.compute.capacity import free_memory
from sweep.errors import SweepError

Finished: TypeAlias = Generator[tuple[tuple[int, ...], Any], None, None]

THREAD_BYTES = 200 * 10**6  # a block's results and intermediate arrays, with room to spare
BLOCKS_ON_A_DEVICE = 3  # one computing, one on its way to the host, and one being launched


def execute_bundles(
    work: Callable[[Bundle], Any],
    blocks: Sequence[int],
    *,
    client: Any = None,
    context: Callable[[], Any] = lambda: None,
    answer: Callable[[bytes], Any] = lambda question: None,
) -> Finished:
    """Yield each bundle's blocks and `work(bundle)`, in order of finishing, with few in flight.

    `context` is called on the caller's thread as each bundle is handed out. `answer` serves
    `Bundle.ask`, on any thread. With a `client`, `work` is pickled and sent to each
    worker once. Close the generator to stop early.
    """
    expect_large_arrays()
    if client is not None:
        check_client(client)
        from sweep.compute.dispatch import on_workers  # dask is an extra

        return on_workers(client, work, blocks, context, answer)
    bundles = (Bundle((int(block),), context(), answer) for block in blocks)
    if len(blocks) < 2:
        return ((bundle.blocks, work(bundle)) for bundle in bundles)
    return _on_threads(work, bundles)


def execute(
    work: Callable[[int, Any], Any], blocks: Sequence[int], *, client: Any = None
) -> Generator[tuple[int, Any], None, None]:
    """Yield `(block, work(block, None))`, for work that gains nothing from seeing a bundle."""
    with closing(execute_bundles(partial(_each, work), blocks, client=client)) as finished:
        for bundled, results in finished:
            yield from zip(bundled, results, strict=True)


def _each(work: Callable[[int, Any], Any], bundle: Bundle) -> list[Any]:
    return [work(block, bundle.context) for block in bundle.blocks]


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


def from_every_process(client: Any, question: Callable[[], Any]) -> list[Any]:
    """The distinct answers of the processes that compute: this one, or the present workers."""
    if client is None:
        return [question()]
    from sweep.compute.dispatch import ask_workers

    return list(dict.fromkeys(ask_workers(client, question)))


def thread_count() -> int:
    """One for each core, as far as memory allows, and enough to keep every device busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    on_host = max(min(cores or 1, free_memory() // THREAD_BYTES), 1)
    count = len(devices.usable_devices())
    several = count > 1 or devices.accelerator_memory() is not None
    return max(on_host, BLOCKS_ON_A_DEVICE * count) if several else on_host


def _on_threads(work: Callable[[Bundle], Any], bundles: Iterator[Bundle]) -> Finished:
    usable, threads = devices.usable_devices(), thread_count()
    running: dict[Future[Any], tuple[int, ...]] = {}
    pool = ThreadPoolExecutor(threads, thread_name_prefix="sweep")
    try:
        while True:
            for bundle in itertools.islice(bundles, 2 * threads - len(running)):
                running[pool.submit(devices.on_a_device, usable, work, bundle)] = bundle.blocks
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)
