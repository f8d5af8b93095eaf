"""What the commands of all engines have in common."""

from collections.abc import Callable
from typing import NamedTuple

from sweep.errors import SweepError
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch.shell import Expanded

WIDE_TYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
WORKER_PORTS = {"prefill": 8100, "decode": 8200}
UNNAMED_DRAFT = "DRAFT_CHECKPOINT"


class Step(NamedTuple):
    """A command, and what to say above it."""

    note: str
    command: str


class Measurement(NamedTuple):
    command: str
    result_file: str  # or several, with spaces between
    drives_server: bool = True  # or else it loads the model itself, and times plain batches
    unapplied: tuple[str, ...] = ()  # settings that it has no option for


def check_one_machine(plan: Deployment) -> None:
    if (worker := plan.workers[0]).servers > 1:
        raise SweepError(
            f"{worker.layout.label} takes {worker.servers} machines with {worker.chip.id}, and "
            f"commands for {plan.engine.title} are written for one. Use fewer bits, or offload."
        )


def addresses(worker: Worker, scheme: str = "http://") -> list[Expanded]:
    """Where the router finds each worker of this kind."""
    name, port = worker.role.upper(), WORKER_PORTS[worker.role]
    return [Expanded(f"{scheme}${name}_{number + 1}:{port}") for number in range(worker.count)]


def draft_checkpoint(plan: Deployment) -> str | None:
    """None for `mtp`, whose draft is part of the model's own checkpoint."""
    return None if plan.settings["decoding"] == "mtp" else plan.draft or UNNAMED_DRAFT


def on_each_server(worker: Worker, launch: Callable[[bool], str]) -> list[Step]:
    """`launch(is_first)`, for the worker's first server and then for any others."""
    if worker.servers == 1:
        return [Step("", launch(True))]
    last = worker.servers - 1
    ranks = "1" if last == 1 else f"from 1 to {last}"
    return [
        Step(
            f"On the first of its {worker.servers} servers, with FIRST_HOST its address.",
            launch(True),
        ),
        Step(
            f"On each other server, with the same FIRST_HOST, and NODE_RANK {ranks}.", launch(False)
        ),
    ]
