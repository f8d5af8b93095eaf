"""The coordinator's side of a sweep on dask: hand out bundles, and collect them as they finish."""

import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, Scheduler

from sweep.compute.build import build
from sweep.compute.progress import announce
from sweep.compute.worker import Assignment, Report, check_build, deliver, do_bundle
from sweep.errors import SweepError

IN_FLIGHT_PER_THREAD = 2
BUNDLE_SECONDS = 1.0  # A task costs the scheduler and client about 3 ms, whatever its size.
BUNDLE_BYTES = 16 * 10**6
BYTES_IN_FLIGHT = 1.5e9  # Results wait in this process's memory until they are used.
SECONDS_BETWEEN_COUNTS = 2.0
_GROWTH = 4  # A few blocks say little about the cost of many.


def on_workers(
    client: Client,
    work: Any,
    blocks: Sequence[int],
    context: Callable[[], Any],
    answer: Callable[[bytes], Any],
) -> Generator[tuple[tuple[int, ...], Any], None, None]:
    name = f"sweep-{uuid.uuid4().hex}"
    try:
        with _explaining_failure():
            _check_workers(client)
            client.register_plugin(Assignment(name, cloudpickle.dumps(work)))
            yield from _Coordinator(client, name, context, answer).collect(blocks)
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(name)


def ask_workers(client: Client, question: Callable[[], Any]) -> list[Any]:
    """A worker that cannot answer is left out here, and refused by name when work starts."""

    # Nested, so that it travels as code, and a worker that lacks the package fails inside it.
    def ask(pickled: bytes) -> Any:
        import pickle

        return pickle.loads(pickled)()

    with _explaining_failure():
        return list(client.run(ask, cloudpickle.dumps(question), on_error="ignore").values())


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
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


class _Coordinator:
    """Dask itself redoes the bundles of a worker that is lost."""

    def __init__(
        self, client: Client, name: str, context: Callable[[], Any], answer: Callable[[bytes], Any]
    ) -> None:
        self._client, self._name, self._context, self._answer = client, name, context, answer
        self._pace = _Pace(client)
        self._running: dict[Future, tuple[int, ...]] = {}
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # futures, and questions

    def collect(self, blocks: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Any]]:
        client, handed_out = self._client, 0
        # Where the scheduler is in this process, workers are in reach, and relaying adds copies.
        direct = isinstance(getattr(client.cluster, "scheduler", None), Scheduler) or None
        client.subscribe_topic(self._name, lambda event: self._inbox.put(event[1]))
        try:
            while self._running or handed_out < len(blocks):
                while handed_out < len(blocks) and len(self._running) < self._pace.in_flight():
                    size = self._pace.bundle_size(len(blocks) - handed_out)
                    self._submit(tuple(map(int, blocks[handed_out : handed_out + size])))
                    handed_out += size
                ready = self._finished()
                for future, report in zip(ready, client.gather(ready, direct=direct), strict=True):
                    future.release()
                    self._pace.learn(len(self._running[future]), report)
                    yield self._running.pop(future), report.result
        finally:
            for future in self._running:
                future.release()
            if client.status == "running":
                client.unsubscribe_topic(self._name)

    def _submit(self, blocks: tuple[int, ...]) -> None:
        key = (self._name, blocks[0])
        future = self._client.submit(do_bundle, self._name, blocks, self._context(), key=key)
        future.add_done_callback(self._inbox.put)
        self._running[future] = blocks

    def _finished(self) -> list[Future]:
        """Answer questions until some bundles have finished, or until nothing happens for long."""
        ready: list[Future] = []
        with suppress(queue.Empty):
            while True:
                message = self._inbox.get(block=not ready, timeout=SECONDS_BETWEEN_COUNTS)
                if isinstance(message, Future):
                    ready.append(message)
                else:
                    address, key, question = message
                    reply = address, key, self._answer(question)
                    # On a thread, since a reply to a worker that has just died takes long to fail.
                    threading.Thread(target=self._reply, args=reply, daemon=True).start()
        return ready

    def _reply(self, address: str, key: str, answer: Any) -> None:
        with suppress(Exception):  # The worker or the scheduler is lost, which `collect` sees.
            self._client.run(deliver, self._name, key, answer, workers=[address], on_error="ignore")


class _Pace:
    """How large to make bundles, and how many to keep in flight, as workers come and go."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._threads, self._due = 1, 0.0
        self._blocks, self._nbytes = 1, BUNDLE_BYTES

    def learn(self, blocks: int, report: Report) -> None:
        room = min(BUNDLE_SECONDS / max(report.seconds, 1e-6), BUNDLE_BYTES / report.nbytes)
        self._blocks, self._nbytes = max(int(blocks * min(room, _GROWTH)), 1), report.nbytes

    def bundle_size(self, remaining: int) -> int:
        """Smaller towards the end, so that the workers finish together."""
        return min(self._blocks, math.ceil(remaining / self.in_flight()))

    def in_flight(self) -> int:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + SECONDS_BETWEEN_COUNTS
            had, self._threads = self._threads, sum(self._client.nthreads().values())
            if had and not self._threads:
                announce("Waiting for workers to join the cluster.")
        wanted = IN_FLIGHT_PER_THREAD * max(self._threads, 1)
        return min(wanted, math.ceil(BYTES_IN_FLIGHT / self._nbytes))
