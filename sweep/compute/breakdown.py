"""One configuration's results, time and memory, part by part and beside the ideal."""

from dataclasses import replace
from typing import Any

import numpy as np

from sweep.compute.diagnosis import launch_gaps, reasons, value_of
from sweep.compute.points import row_configuration
from sweep.compute.sensitivity import MORE, gains
from sweep.compute.what_if import (
    Outcome,
    layout_of,
    outcomes,
    remedies,
    resolved_configuration,
    status_of,
)
from sweep.dataset.masking import mask_unrun
from sweep.dataset.results import RESULTS
from sweep.dataset.selection import labels_of
from sweep.grid.axes import Axis
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple, label
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import mask_unscored
from sweep.physics.records.configuration import Configuration
from sweep.physics.records.flags import BOTTLENECKS


def breakdown(grid: Grid) -> dict[str, Any]:
    """Every field of an `Explanation` but its notes."""
    (own,), labels, config = outcomes(grid, [{}]), labels_of(grid), resolved_configuration(grid)
    chosen = {"shard": layout_of(own).label, "offload": min(own["offloaded"], 1.0)}
    pinned = {name: value for name, value in chosen.items() if "auto" in str(labels[name])}
    larger = {"hardware_memory": _more_memory(grid)}
    ideal, roomier = outcomes(grid, [pinned | {"engine": "ideal"}, pinned | larger])
    runs = status_of(own) == "ok"
    # The largest batch is a whole number, with no slope, so this gain is evaluated.
    more_room = {"memory": {"max_batch": roomier["max_batch"] / max(own["max_batch"], 1) - 1}}
    return {
        "settings": labels,
        "status": status_of(own),
        "results": _public(config, own),
        "ideal_results": _public(config, ideal if runs else ideal | {"status": own["status"]}),
        "time": _time(own) if runs else {},
        "ideal_time": _time(ideal) if runs else {},
        "memory": _memory(config, own),
        "ideal_memory": _memory(config, ideal),
        "gains": gains(_pinned(grid, own)) | more_room if runs else {},
        "remedies": [] if runs else remedies(grid, own),
        "reasons": launch_gaps(grid) if runs else reasons(grid, own),
    }


def _pinned(grid: Grid, outcome: Outcome) -> Configuration:
    """The configuration with the layout that `auto` chose, which a gain must not move."""
    shard = Axis((layout_of(outcome),), is_dimension=False)
    return row_configuration(Rows(replace(grid, axes=grid.axes | {"shard": shard}), {}, 1))


def _more_memory(grid: Grid) -> str | float:
    given = value_of(grid, "hardware_memory") or Multiple(1.0)
    if isinstance(given, Multiple):
        return label(Multiple(given.factor * MORE))
    return min(given * MORE, SETTINGS["hardware_memory"].high)


def _public(config: Configuration, outcome: Outcome) -> dict[str, Any]:
    """The results as a dataset has them, with words for flags."""
    with on_numpy():
        found = mask_unrun(config.traffic, mask_unscored(config, outcome))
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
    taken = outcome["weight_memory"] + outcome["kv_budget"] + outcome["reserved_memory"]
    return {
        "weights": outcome["weight_memory"],
        "cache": outcome["kv_memory"],
        "engine": outcome["reserved_memory"],
        "free": outcome["kv_budget"] - outcome["kv_memory"],
        "unused": float(config.pool.chip.memory) - taken,
    }
