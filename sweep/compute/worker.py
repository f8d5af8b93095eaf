"""The worker's side of a sweep. The scheduler imports this too, so JAX is imported late."""

import functools
import pickle
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker

from sweep.compute.allocator import keep_freed_memory
from sweep.compute.build import build
from sweep.errors import SweepError


class Assignment(WorkerPlugin):
    """Carries the work to every worker once, those that join or restart later included."""

    def __init__(self, name: str, pickled_work: bytes) -> None:
        self.name = name
        self.pickled_work = pickled_work
        self.build = build()

    @functools.cached_property
    def work(self) -> Any:
        keep_freed_memory()
        return pickle.loads(self.pickled_work)


def do_block(assignment_name: str, block: int, value: Any) -> Any:
    from sweep.compute.devices import on_a_device, usable_devices

    worker: Worker = get_worker()
    assignment: Any = worker.plugins[assignment_name]
    check_build(f"{worker.name} at {worker.address}", build(), assignment.build)
    return on_a_device(usable_devices(), assignment.work, block, value)


def check_build(worker: str, found: str | None, wanted: str) -> None:
    if found != wanted:
        has = f"has sweep {found}" if found else "cannot import sweep"
        raise SweepError(
            f"worker {worker} {has}, and this run needs {wanted}. "
            "Install the same version there and restart the worker, then run the same command."
        )
