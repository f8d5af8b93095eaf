"""The exported script: serve, route, measure and calibrate.

An engine's entry names its module here as `commands`. The module has `serve(plan, worker)`,
`benchmark(plan)` and, if the engine disaggregates, `route(plan)`. Where a checkpoint must first be
converted, `prepare(plan)` does that.
"""

import importlib
import shlex
from typing import Any

from sweep.dataset.provenance import is_set
from sweep.grid.settings import SETTINGS
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch.comments import opening
from sweep.views.launch.common import Step
from sweep.views.launch.shell import comment, text
from sweep.views.terminal.words import counted

# A client's file gives the batch, the rate and the mean lengths. It records none of these.
_CALIBRATING = "Calibrate. To keep the runs of an earlier file, add calibration=calibration.json."
_UNRECORDED = (
    "model", "hardware", "precision", "kv_precision", "engine", "decoding", "offload",
    "prefill_hardware",
)  # fmt: skip


def script(plan: Deployment) -> str:
    writer = importlib.import_module(f"sweep.views.launch.{plan.engine.commands}")
    steps = writer.prepare(plan) if hasattr(writer, "prepare") else []
    steps += [
        Step(f"{_heading(worker)} {step.note}", step.command)
        for worker in plan.workers
        for step in writer.serve(plan, worker)
    ]
    if len(plan.workers) > 1:
        names = "PREFILL_1, DECODE_1 and so on"
        steps.append(Step(f"Route, with {names} each worker's first server.", writer.route(plan)))
    measurement = writer.benchmark(plan)
    beside = "router" if len(plan.workers) > 1 else "server"
    when = f"in a second shell, once the {beside} is ready"
    if not measurement.drives_server:
        when = "with the server stopped: the benchmark loads the model itself"
    describe = _served if measurement.drives_server else _loaded
    given = {k: v for k, v in describe(plan).items() if k not in measurement.unapplied}
    steps += [
        Step(f"Measure, {when}.", measurement.command),
        Step(_CALIBRATING, _calibrate(measurement.result_file, given)),
    ]
    blocks = (f"{comment(step.note.strip())}\n{step.command}" for step in steps)
    return "\n\n".join(["\n".join(map(comment, opening(plan))), *blocks])


def _heading(worker: Worker) -> str:
    if not worker.role:
        return "Serve."
    return (
        f"Start {counted(worker.count, f'{worker.role} worker')}, each on servers or containers of "
        "its own, with THIS_HOST the address of each."
    )


def _served(plan: Deployment) -> dict[str, Any]:
    """The settings of a run against the server that the client's file does not record."""
    settings, load = dict(plan.settings) | {"engine": plan.engine.name}, plan.load
    if not plan.proposed_tokens:
        settings = {k: v for k, v in settings.items() if not k.startswith("decoding")}
    given: dict[str, Any] = {
        name: value
        for name, value in settings.items()
        if (name in _UNRECORDED or SETTINGS[name].record in ("engine", "decoding"))
        and is_set(value)
        and value != SETTINGS[name].default
    }
    *prefill, decode = plan.workers
    given |= {
        "model": plan.model.id if "/" in plan.model.id or plan.is_on_disk else plan.model.label
    }
    given |= {"shard": decode.layout.label}
    if prefill:
        given |= {"batching": settings["batching"], "prefill_shard": prefill[0].layout.label}
    if load.rate or decode.count > 1:
        # The file has no cap for an open run, and it counts the requests of all decode workers.
        given["batch"] = settings["batch"]
    if load.rate and decode.count > 1:
        given["request_rate"] = load.rate / decode.count
    if load.long_tailed:
        given |= {"input_cv": round(load.own.cv, 3), "output_cv": round(load.output.cv, 3)}
    if load.prefix_tokens:
        given["shared_tokens"] = load.prefix_tokens
    return given


def _loaded(plan: Deployment) -> dict[str, Any]:
    """The same for a benchmark that loads the model itself, and so has no traffic or draft."""
    given = {
        name: value
        for name, value in _served(plan).items()
        if name in (*_UNRECORDED, "shard") or SETTINGS[name].record == "engine"
    }
    for name in ("decoding", "offload"):
        given.pop(name, None)
    if share := plan.outcome["offloaded"] * (plan.settings["offload_kind"] != "stream"):
        given |= {"offload": round(share, 4), "offload_kind": plan.settings["offload_kind"]}
    changed = (name for name in plan.settings if SETTINGS[name].record == "hardware")
    return given | {name: plan.settings[name] for name in changed if is_set(plan.settings[name])}


def _calibrate(result_files: str, given: dict[str, Any]) -> str:
    words = [f"{name}={text(value)}" for name, value in given.items()]
    lines = [["sweep", "calibrate", *result_files.split(), "-o", "calibration.json"], words]
    return " \\\n  ".join(map(shlex.join, lines))
