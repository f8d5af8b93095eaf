"""The dask client that `--workers`, `--scheduler` or `--cluster` asks for."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from sweep.compute.capacity import free_memory
from sweep.errors import SweepError, extra_module, quoted, unknown

# The names under `jobqueue` in dask's configuration, and their classes in dask-jobqueue.
QUEUES = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "oar": "OARCluster",
    "moab": "MoabCluster",
    "htcondor": "HTCondorCluster",
}
LOOPBACK = "127.0.0.1"
WORKER_BYTES = 400 * 10**6  # JAX, a compiled kernel and one block
CONNECT_SECONDS = 10
SECONDS_BETWEEN_TOP_UPS = 5
CONFIGURATION = "~/.config/dask/jobqueue.yaml"

# Without an address of its own, the status page listens on every interface, even when it is off.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
# Ctrl-C reaches every process of the terminal. This one answers it, and stops the workers.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
# These feed only the status page, and wake every process a hundred times a second.
_NO_SAMPLING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "30s",
    "distributed.client.scheduler-info-interval": "30s",
}


@contextmanager
def connect(
    *, workers: int | None = None, scheduler: str | None = None, cluster: str | None = None
) -> Iterator[Any]:
    """A client, or None if nothing is asked for. With `cluster`, `workers` counts its jobs."""
    if workers is None and scheduler is None and cluster is None:
        yield None
        return
    if scheduler is not None and (workers is not None or cluster is not None):
        raise SweepError(
            "--scheduler uses the workers that its cluster has. Leave out --workers and --cluster."
        )
    if workers is not None and workers < 1:
        raise SweepError(f"--workers: {workers} is too few. Give 1 or more.")
    distributed = _extra("distributed")
    with ExitStack() as stack:
        if scheduler is not None:
            yield stack.enter_context(_joined(scheduler))
            return
        stack.enter_context(_extra("dask").config.set(_NO_SAMPLING))
        started = _local(workers or 1) if cluster is None else _queued(cluster, workers or 1)
        yield stack.enter_context(
            distributed.Client(stack.enter_context(started), set_as_default=False)
        )


def _extra(module: str) -> ModuleType:
    return extra_module(module, "cluster", "workers need")


def _joined(address: str) -> Any:
    if not address.strip():
        raise SweepError("--scheduler: the address is empty. Give one such as tcp://host:8786.")
    try:
        return _extra("distributed").Client(
            address.strip(), timeout=CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SweepError(
            f"--scheduler: cannot reach {quoted(address)} ({error}). "
            "Give the address that `dask scheduler` printed, such as tcp://host:8786."
        ) from None


def _local(workers: int) -> Any:
    room = free_memory() // WORKER_BYTES
    if workers > max(room, 1):
        raise SweepError(
            f"--workers: this machine has memory for about {room}, not {workers}. "
            "Ask for fewer, or use --cluster."
        )
    return _extra("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs=_NO_DASHBOARD,
        scheduler_sync_interval=30,
        memory_limit=0,
        preload=[_IGNORE_CTRL_C],
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def _queued(kind: str, jobs: int) -> Iterator[Any]:
    name = kind.strip().lower()
    if name not in QUEUES:
        raise unknown("cluster", kind, QUEUES)
    queue = getattr(_extra("dask_jobqueue"), QUEUES[name])
    options = _queue_options(name, queue.job_cls.submit_command.split()[0])
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(queue(**options))
            _submit(cluster, jobs)
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).rpartition("stderr:")[2].strip()
            raise SweepError(
                f"--cluster {name}: no job could be submitted ({cause}). "
                f"Check jobqueue.{name} in {CONFIGURATION}."
            ) from None
        stack.enter_context(_resubmitting(cluster, jobs))
        yield cluster


def _submit(cluster: Any, jobs: int) -> None:
    """As `scale` does, but that works in the background and only logs a refusal."""
    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    try:
        cluster.sync(lambda: cluster)
    except BaseException:
        # Dask will not close a cluster over jobs that are neither running nor failed.
        for job in cluster.workers.values():
            job.status = _extra("distributed").Status.failed
        raise


def _queue_options(name: str, submit_command: str) -> dict[str, Any]:
    configured = _extra("dask").config.get(f"jobqueue.{name}")
    if not (configured.get("cores") and configured.get("memory")):
        raise SweepError(
            f"--cluster {name}: the size of a job is not set. In {CONFIGURATION}, write: "
            f"jobqueue: {{{name}: {{cores: 8, memory: 8GB}}}}"
        )
    if not shutil.which(submit_command):
        raise SweepError(
            f"--cluster {name}: {submit_command} is not on the PATH. "
            "Run this on a login node, or use --workers alone for local processes."
        )
    return {
        # Blocks release the interpreter's lock, so one process serves a job, and compiles once.
        "processes": configured.get("processes") or 1,
        "scheduler_options": _NO_DASHBOARD | (configured.get("scheduler-options") or {}),
        "silence_logs": logging.CRITICAL,
    }


@contextmanager
def _resubmitting(cluster: Any, jobs: int) -> Iterator[None]:
    """Replace the jobs that a time limit or `scancel` ends."""
    stop = threading.Event()

    def top_up() -> None:
        while not stop.wait(SECONDS_BETWEEN_TOP_UPS):
            cluster.scale(jobs=jobs)

    thread = threading.Thread(target=top_up, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
