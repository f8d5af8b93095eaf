"""`explain`: one configuration, part by part."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from sweep.api.function import traced_configuration
from sweep.compute.what_if import Outcome, layout_of, outcomes, remedies, status_of
from sweep.dataset.results import NEED_A_RUN, RESULTS
from sweep.dataset.selection import labels_of, one_configuration
from sweep.grid.columns import NameColumn
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.grid.source import GridSource
from sweep.grid.values import Multiple, label
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import mask_unscored, predict
from sweep.physics.records.configuration import Configuration, Pool
from sweep.physics.records.flags import BOTTLENECKS
from sweep.views.terminal.explanation import MORE, Explanation
from sweep.views.terminal.provenance import estimates_note, quality_basis

RESOURCES = {
    "memory_bandwidth": ("memory_bandwidth",),
    "flops": ("flops_bf16", "flops_fp8", "flops_int8", "flops_fp4"),
    "link_bandwidth": ("link_bandwidth",),
    "link_latency": ("link_latency",),
    "network_bandwidth": ("network_bandwidth",),
    "network_latency": ("network_latency",),
    "host_bandwidth": ("host_bandwidth",),
    "layer_latency": ("layer_latency",),
}
_RESPONSES = ("tpot", "ttft", "cost")
_STEP = 1e-5


def explain(*, grid: GridSource | xr.Dataset = None, **settings: Any) -> Explanation:
    """One configuration's time and memory beside the ideal, and what would help it most.

    `grid` is a grid, a result or one point of a front, and `settings` must leave one value for
    each setting. The answer prints as text, and holds its numbers as plain dicts: `results`,
    `time`, `memory`, their `ideal_` twins, `gains` and, where it cannot run, `remedies`.
    """
    one = one_configuration(grid, settings)
    (own,) = outcomes(one, [{}])
    layout = {"shard": layout_of(own).label, "offload": min(own["offloaded"], 1.0)}
    pinned = {name: value for name, value in layout.items() if "auto" in str(labels_of(one)[name])}
    larger = {"hardware_memory": _more_memory(one)}
    ideal, roomier = outcomes(one, [pinned | {"engine": "ideal"}, pinned | larger])
    config = traced_configuration(one, {"shard": NameColumn([layout_of(own)])})
    runs, labels = status_of(own) == "ok", labels_of(one)
    return Explanation(
        settings=labels,
        status=status_of(own),
        results=_public(config, own, runs),
        ideal_results=_public(config, ideal, runs),
        time=_time(own) if runs else {},
        ideal_time=_time(ideal) if runs else {},
        memory=_memory(config, own),
        ideal_memory=_memory(config, ideal),
        gains=_gains(config) | _memory_gain(own, roomier) if runs else {},
        remedies=[] if runs else remedies(one, own),
        notes=_notes(one, labels),
    )


def _more_memory(grid: Grid) -> str | float:
    axis = grid.axes.get("hardware_memory")
    given = (axis and axis.values[0]) or Multiple(1.0)
    if isinstance(given, Multiple):
        return label(Multiple(given.factor * MORE))
    return min(given * MORE, SETTINGS["hardware_memory"].high)


def _public(config: Configuration, outcome: Outcome, runs: bool) -> dict[str, Any]:
    found = {name: float(value) for name, value in mask_unscored(config, outcome).items()}
    if not runs:
        found |= dict.fromkeys(found.keys() & NEED_A_RUN, np.nan) | {"bottleneck": 0}
    elif not config.traffic.output_tokens:
        found |= {"cost": np.inf, "energy": np.inf}
    return {
        name: result.flags[int(found[name])]
        if result.flags
        else np.dtype(result.dtype).type(found[name]).item()
        for name, result in RESULTS.items()
        if name in found
    }


def _time(outcome: Outcome) -> dict[str, float]:
    return {part: outcome[f"{part}_time"] for part in BOTTLENECKS[1:]}


def _memory(config: Configuration, outcome: Outcome) -> dict[str, float]:
    """The parts add up to the chip's memory."""
    parts = {
        "weights": outcome["weight_memory"],
        "cache": outcome["kv_memory"],
        "engine": outcome["reserved_memory"],
        "free": outcome["kv_budget"] - outcome["kv_memory"],
    }
    pool = config.pool
    return parts | {"unused": float(pool.chip.memory * (1 - pool.engine.memory_utilization))}


def _slowed(pool: Pool, slowness: np.ndarray) -> Pool:
    chip = pool.chip
    changes = {
        field: getattr(chip, field) * (factor if field.endswith("latency") else 1 / factor)
        for factor, fields in zip(slowness, RESOURCES.values(), strict=True)
        for field in fields
    }
    return pool._replace(chip=chip._replace(**changes))


def _elasticities(config: Configuration) -> np.ndarray:
    """`d log(response) / d log(slowness)`, by response and resource, from a step in float64."""
    count = len(RESOURCES)
    slowness = 1 - _STEP * np.eye(count, count + 1)  # the last column changes nothing
    config = jax.tree.map(lambda leaf: np.asarray(leaf, float), config)
    config = config._replace(pool=_slowed(config.pool, slowness))
    if (second := config.disaggregated) is not None:
        config = config._replace(disaggregated=second._replace(pool=_slowed(second.pool, slowness)))
    with on_numpy():
        results = predict(config)
        logs = np.log(np.array([results[name] for name in _RESPONSES]))
        return (logs[:, -1:] - logs[:, :-1]) / _STEP


def _gains(config: Configuration) -> dict[str, dict[str, float]]:
    """Times are nearly linear in a resource's slowness, so the slope is taken in that."""
    slopes = _elasticities(config)
    changes = np.nan_to_num(slopes) * (1 / MORE - 1)  # a free chip has no relative change in cost
    gains = {
        resource: {"speed": 1 / (1 + tpot) - 1, "ttft": ttft, "cost": cost}
        for resource, (tpot, ttft, cost) in zip(RESOURCES, changes.T.tolist(), strict=True)
    }
    return dict(sorted(gains.items(), key=lambda item: -item[1]["speed"]))


def _memory_gain(own: Outcome, roomier: Outcome) -> dict[str, dict[str, float]]:
    """The largest batch is a whole number, with no gradient, so this one is evaluated."""
    return {"memory": {"max_batch": roomier["max_batch"] / max(own["max_batch"], 1) - 1}}


def _notes(grid: Grid, labels: dict[str, Any]) -> dict[str, Any]:
    model, chip = grid.axes["model"].values[0], grid.axes["hardware"].values[0]
    chips = {chip.id: chip}
    if other := grid.axes.get("prefill_hardware"):
        chips |= {one.id: one for one in other.values if one}
    records = replace(grid.records, models={model.label: model}, chips=chips)
    return {
        "quality_basis": str(quality_basis(labels, records)),
        "estimates": estimates_note([labels], records),
        "max_context": model.max_context,
    }
