"""The client's side of a sweep on dask: hand out blocks, and collect them as they finish."""

import itertools
import queue
import time
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, Scheduler

from sweep.compute.build import build
from sweep.compute.progress import announce
from sweep.compute.worker import Assignment, check_build, do_block
from sweep.errors import SweepError

IN_FLIGHT_PER_THREAD = 3
# Finished blocks wait in this process's memory for the writer.
MAX_IN_FLIGHT = 256
SECONDS_BETWEEN_COUNTS = 2.0


def on_workers(
    client: Client, work: Any, tasks: Iterator[tuple[int, Any]]
) -> Generator[tuple[int, Any], None, None]:
    name = f"sweep-{uuid.uuid4().hex}"
    try:
        _check_workers(client)
        client.register_plugin(Assignment(name, cloudpickle.dumps(work)))
        yield from _collect(client, name, tasks)
    except KilledWorker as error:
        raise SweepError(
            f"workers kept dying on one block, the last at {error.last_worker.address}. "
            "Give each more memory or time, then run the same command again."
        ) from None
    except (CancelledError, OSError) as error:
        raise SweepError(
            f"the scheduler was lost ({str(error).partition(chr(10))[0]}). "
            "Start it again, then run the same command."
        ) from None
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(name)


def _check_workers(client: Client) -> None:
    # Nested, so that it travels as code and runs on a worker that lacks the package.
    def describe(dask_worker: Any) -> tuple[str, str | None]:
        found = None
        with suppress(ImportError):
            import sweep

            found = getattr(sweep, "__version__", None)
            from sweep.compute.build import build

            found = build()
        return dask_worker.name, found

    for address, (name, found) in client.run(describe, on_error="ignore").items():
        check_build(f"{name} at {address}", found, build())


def _collect(
    client: Client, name: str, tasks: Iterator[tuple[int, Any]]
) -> Iterator[tuple[int, Any]]:
    """Dask itself redoes the blocks of a worker that is lost."""
    running: dict[Future, int] = {}
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    window = _Window(client)
    # Where the scheduler is in this process, workers are in reach, and relaying only adds copies.
    direct = isinstance(getattr(client.cluster, "scheduler", None), Scheduler) or None
    try:
        while True:
            for block, value in itertools.islice(tasks, max(window.size() - len(running), 0)):
                future = client.submit(do_block, name, block, value, key=(name, block))
                future.add_done_callback(finished.put)
                running[future] = block
            if not running:
                return
            ready = _drain(finished)
            for future, result in zip(ready, client.gather(ready, direct=direct), strict=True):
                future.release()
                yield running.pop(future), result
    finally:
        for future in running:
            future.release()


def _drain(finished: queue.SimpleQueue[Future]) -> list[Future]:
    """All that have finished, after a short wait for the first."""
    try:
        first = finished.get(timeout=SECONDS_BETWEEN_COUNTS)
    except queue.Empty:
        return []
    return [first, *(finished.get() for _ in range(finished.qsize()))]


class _Window:
    """How many blocks to keep in flight, as workers come and go."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._threads = 1
        self._due = 0.0

    def size(self) -> int:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + SECONDS_BETWEEN_COUNTS
            had, self._threads = self._threads, sum(self._client.nthreads().values())
            if had and not self._threads:
                announce("Waiting for workers to join the cluster.")
        return min(IN_FLIGHT_PER_THREAD * max(self._threads, 1), MAX_IN_FLIGHT)
