"""`export`: the commands that serve a configuration, measure it, and calibrate on the result."""

import math
import shlex
from types import ModuleType
from typing import Any

import xarray as xr

from sweep.api.function import traced_configuration
from sweep.catalog import engines
from sweep.catalog.chips import in_catalog
from sweep.catalog.models import in_catalog as is_known_model
from sweep.compute.what_if import Outcome, layout_of, outcomes, status_of
from sweep.dataset.provenance import is_set
from sweep.dataset.selection import labels_of, one_configuration
from sweep.errors import SweepError, quoted
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.grid.source import GridSource
from sweep.physics.outcomes.strategy import passes
from sweep.physics.outcomes.task import last_step
from sweep.physics.placement.memory import GIB
from sweep.views.launch import sglang, trtllm, vllm
from sweep.views.launch.deployment import Deployment, checkpoint_of, word
from sweep.views.terminal.provenance import is_rescaled
from sweep.views.terminal.words import amount, counted, paragraph, percent

ENGINES: dict[str, ModuleType] = {"vllm": vllm, "sglang": sglang, "trtllm": trtllm}

_COMMENT_WIDTH = 96
_USUAL_SERVER_CHIPS = 8
# What a client's file does not record. It gives the batch, the rate and the lengths itself.
_DESCRIBE_THE_SERVER = ("model", "hardware", "precision", "kv_precision", "engine", "decoding")


def export(
    point: GridSource | xr.Dataset = None, *, engine: str | None = None, **settings: Any
) -> str:
    """Shell commands that serve one configuration, measure it, and calibrate on the result.

    `point` is one point of a front, as in `front.isel(point=3)`, or a grid; `settings` override
    it. `engine` is "vllm", "sglang" or "trtllm": by default the point's own. Comments say what the
    engine cannot express.
    """
    grid = one_configuration(point, settings | ({} if engine is None else {"engine": engine}))
    name = _engine(grid)
    (outcome,) = outcomes(grid, [{}])
    if status_of(outcome) != "ok":
        raise SweepError(
            f"this configuration cannot run ({status_of(outcome)}). "
            "`sweep explain` with the same arguments gives the nearest that can."
        )
    plan = _deployment(grid, outcome)
    serve, benchmark = ENGINES[name].serve(plan), ENGINES[name].benchmark(plan)
    return "\n".join([
        *map(_comment, (*_opening(plan, name, outcome), *plan.notes, *_caveats(grid, plan))),
        f"\n# Serve.\n{serve}",
        f"\n# Measure, in a second shell, once the server is ready.\n{benchmark}",
        f"\n# Calibrate.\n{_calibrate(plan, name)}",
    ])  # fmt: skip


def _engine(grid: Grid) -> str:
    chip = grid.axes["hardware"].values[0]
    name = engines.stack(grid.axes["engine"].values[0], chip)
    able = [known for known in ENGINES if engines.ENGINES[known].runs_on(chip)]
    if not able:
        raise SweepError(
            f"none of {', '.join(ENGINES)} runs on {chip.id}. "
            "Choose another point, or keep to other hardware."
        )
    if name not in able:
        raise SweepError(
            f"engine: there are no commands for {name} on {chip.id}. Choose from {', '.join(able)}."
        )
    return name


def _deployment(grid: Grid, outcome: Outcome) -> Deployment:
    labels, config = labels_of(grid), traced_configuration(grid, {})
    for name in ("model", "hardware", "decoding_draft"):
        if not str(labels.get(name, "")).isprintable():
            raise SweepError(
                f"{name}: {quoted(labels[name])} holds a control character. Rename it."
            )
    traffic = config.traffic if config.task is None else last_step(config.traffic, config.task)
    peak = passes(traffic, config.strategy).longest
    draft = grid.axes["decoding_draft"].values[0] if "decoding_draft" in grid.axes else None
    weights, budget, share = (outcome[key] for key in ("weight_memory", "kv_budget", "offloaded"))
    memory, kept = float(config.pool.chip.memory), outcome["reserved_memory"]
    return Deployment(
        settings=labels,
        model=grid.axes["model"].values[0],
        draft=checkpoint_of(draft) if draft and labels["decoding"] == "draft" else "",
        layout=layout_of(outcome),
        memory_utilization=round(float(config.pool.engine.memory_utilization), 4),
        static_share=(weights + budget) / memory,
        cache_share=budget / (memory - weights - kept),
        prefill_chunk=round(float(config.pool.engine.prefill_chunk)),
        proposed_tokens=0 if config.decoding is None else round(float(config.decoding.tokens)),
        offloaded_gib=math.ceil(weights * share / max(1 - share, 1e-9) / GIB),
        samples=float(peak.samples),
        longest=float(peak.input_tokens + peak.output_tokens),
    )


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in paragraph(text, _COMMENT_WIDTH).split("\n"))


def _opening(plan: Deployment, engine: str, outcome: Outcome) -> tuple[str, str]:
    chips = plan.stage_chips * plan.layout.pp
    return (
        f"{plan.model.label} on {chips} × {plan.settings['hardware']} as {plan.layout.label}, "
        f"batch {word(plan.settings['batch'])}, for {ENGINES[engine].NAME}.",
        f"Predicted: {amount(outcome['speed'], 'tokens/s')} a user "
        f"(±{percent(outcome['uncertainty'])}), the first token in {amount(outcome['ttft'], 's')}, "
        f"{amount(outcome['cost'], '$/Mtok')}.",
    )


def _caveats(grid: Grid, plan: Deployment) -> list[str]:
    """What no engine's command can carry."""
    settings, chips = plan.settings, plan.stage_chips * plan.layout.pp
    changed = [
        name
        for name, value in settings.items()
        if SETTINGS[name].record == "hardware" and name != "hardware_price" and is_set(value)
    ]
    imagined = is_rescaled(settings, grid.records) or plan.model.id.endswith("(changed)")
    applies = {
        f"{counted(chips, 'chip')} span several servers. Start the engine on each, with its own "
        "options for that.": chips > _USUAL_SERVER_CHIPS,
        f"These commands start one server that batches continuously; batching="
        f"{settings['batching']} takes a router in front.": settings["batching"] != "continuous",
        "Diffusion needs a model trained for it; these commands decode plainly.": (
            settings["decoding"] == "diffusion"
        ),
        "A strategy or a task is the client's work. The server has room for it, and the benchmark "
        "sends single requests.": settings["strategy"] != "single" or is_set(settings.get("task")),
        "The grid changes this model, so no checkpoint matches it. Put in your own.": imagined,
        f"The prediction takes {', '.join(changed)} as set, which no option can do.": bool(changed),
        "A chip or model of your own is known to `sweep calibrate` only through --grid FILE.": not (
            in_catalog(settings["hardware"])
            and (is_known_model(plan.model.id) or plan.model.source not in ("", "given"))
        ),
    }
    return [text for text, holds in applies.items() if holds]


def _calibrate(plan: Deployment, engine: str) -> str:
    settings = dict(plan.settings) | {"engine": engine}
    if settings["decoding"] == "diffusion":
        settings["decoding"] = "plain"
    given = {
        name: value
        for name, value in settings.items()
        if (name in _DESCRIBE_THE_SERVER or SETTINGS[name].record in ("engine", "decoding"))
        and is_set(value)
        and value != SETTINGS[name].default
    }
    given |= {"model": plan.model.id if "/" in plan.model.id else plan.model.label}
    given |= {"shard": plan.layout.label}
    if plan.prefix_tokens:
        given["shared_tokens"] = plan.prefix_tokens
    if settings["offload"]:
        given["offload"] = settings["offload"]
    words = [f"{name}={word(value)}" for name, value in given.items()]
    lines = [["sweep", "calibrate", ENGINES[engine].RESULT_FILE, "-o", "calibration.json"], words]
    return " \\\n  ".join(map(shlex.join, lines))
