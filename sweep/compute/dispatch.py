"""The coordinator's side of a sweep on dask: hand out bundles, and collect them as they finish."""

import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, Scheduler

from sweep.compute.build import build
from sweep.compute.progress import announce
from sweep.compute.worker import Assignment, Report, check_build, deliver, do_bundle
from sweep.errors import SweepError

IN_FLIGHT_PER_THREAD = 2
BUNDLE_SECONDS = 5.0  # A task costs the scheduler and client up to 10 ms, whatever its size.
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
            with _answering(client, name, answer):
                yield from _collect(client, name, blocks, context)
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


@contextmanager
def _answering(client: Client, name: str, answer: Callable[[bytes], Any]) -> Iterator[None]:
    """On a thread, since the caller may be waiting for a lost bundle that is being redone."""
    answers = ThreadPoolExecutor(1, thread_name_prefix="sweep-answers")

    def reply(address: str, key: str, outcome: Any) -> None:
        with suppress(Exception):  # The worker or the scheduler is lost, which `_collect` sees.
            client.run(deliver, name, key, outcome, workers=[address], on_error="ignore")

    def respond(address: str, key: str, question: bytes) -> None:
        try:
            outcome = answer(question)
        except Exception as error:  # The worker raises it, and so it reaches the caller.
            outcome = error
        # A reply to a worker that has just died takes long to fail, and must hold up no other.
        threading.Thread(target=reply, args=(address, key, outcome), daemon=True).start()

    def on_question(event: tuple[float, Any]) -> None:
        with suppress(RuntimeError):  # The run has ended.
            answers.submit(respond, *event[1])

    client.subscribe_topic(name, on_question)
    try:
        yield
    finally:
        answers.shutdown(cancel_futures=True)
        if client.status == "running":
            client.unsubscribe_topic(name)


def _collect(
    client: Client, name: str, blocks: Sequence[int], context: Callable[[], Any]
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Dask itself redoes the bundles of a worker that is lost."""
    running: dict[Future, tuple[int, ...]] = {}
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    pace, start = _Pace(client), 0
    # Where the scheduler is in this process, workers are in reach, and relaying only adds copies.
    direct = isinstance(getattr(client.cluster, "scheduler", None), Scheduler) or None
    try:
        while running or start < len(blocks):
            while len(running) < pace.in_flight() and start < len(blocks):
                end = start + pace.bundle_size(len(blocks) - start)
                bundled = tuple(map(int, blocks[start:end]))
                future = client.submit(do_bundle, name, bundled, context(), key=(name, start))
                future.add_done_callback(finished.put)
                running[future], start = bundled, end
            ready = _drain(finished)
            for future, report in zip(ready, client.gather(ready, direct=direct), strict=True):
                future.release()
                pace.learn(len(running[future]), report)
                yield running.pop(future), report.result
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
