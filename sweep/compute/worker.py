"""The worker's side of a sweep. The scheduler imports this too, so JAX is imported late."""

import functools
import pickle
import time
import uuid
from concurrent.futures import Future
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from distributed import Worker, WorkerPlugin, get_worker

from sweep.compute.allocator import keep_freed_memory
from sweep.compute.build import build
from sweep.compute.bundle import Bundle
from sweep.errors import SweepError

SECONDS_FOR_AN_ANSWER = 300


class Report(NamedTuple):
    """A bundle's result, and what the coordinator needs to size the next bundles."""

    result: Any
    seconds: float
    nbytes: int


class Assignment(WorkerPlugin):
    """Carries the work to every worker once, those that join or restart later included."""

    def __init__(self, name: str, pickled_work: bytes) -> None:
        self.name = name
        self.pickled_work = pickled_work
        self.build = build()
        self.questions: dict[str, Future[Any]] = {}  # that wait for an answer

    @functools.cached_property
    def work(self) -> Any:
        keep_freed_memory()
        return pickle.loads(self.pickled_work)

    def ask(self, worker: Worker, question: bytes) -> Any:
        """The question travels as an event, under a topic that the coordinator listens to."""
        key = uuid.uuid4().hex
        answer = self.questions[key] = Future()
        try:
            worker.log_event(self.name, [worker.address, key, question])
            return answer.result(SECONDS_FOR_AN_ANSWER)
        except TimeoutError:
            raise SweepError(
                f"worker {worker.name} had no answer from the command in "
                f"{SECONDS_FOR_AN_ANSWER} s. Run the same command again to resume."
            ) from None
        finally:
            del self.questions[key]

    def teardown(self, worker: Worker) -> None:
        for answer in list(self.questions.values()):
            answer.cancel()


def deliver(assignment_name: str, key: str, answer: Any, dask_worker: Any) -> None:
    waiting = dask_worker.plugins[assignment_name].questions[key]
    (waiting.set_exception if isinstance(answer, Exception) else waiting.set_result)(answer)


def do_bundle(assignment_name: str, blocks: tuple[int, ...], context: Any) -> Report:
    from sweep.compute.devices import on_a_device, usable_devices

    worker: Worker = get_worker()
    assignment: Any = worker.plugins[assignment_name]
    check_build(f"{worker.name} at {worker.address}", build(), assignment.build)
    bundle = Bundle(tuple(blocks), context, functools.partial(assignment.ask, worker))
    start = time.perf_counter()
    result = on_a_device(usable_devices(), assignment.work, bundle)
    return Report(result, time.perf_counter() - start, sizeof(result))


def check_build(worker: str, found: str | None, wanted: str) -> None:
    if found != wanted:
        has = f"has sweep {found}" if found else "cannot import sweep"
        raise SweepError(
            f"worker {worker} {has}, and this run needs {wanted}. "
            "Install the same version there and restart the worker, then run the same command."
        )
