"""One configuration with a few settings changed: what each gives, and which make it run."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sweep.catalog.chips import Hardware, catalog_chips
from sweep.catalog.engines import ENGINES
from sweep.compute.points import row_configuration, row_results
from sweep.dataset.selection import labels_of
from sweep.grid.axes import Axis
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.grid.shards import Layout
from sweep.grid.values import parse_value
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import resolved
from sweep.physics.records.configuration import DEGREES, Configuration
from sweep.physics.records.flags import STATUSES

Change = dict[str, Any]
Outcome = dict[str, float]

_MOST_CHANGES = 3
_POWERS = (1, 2, 4, 8, 16, 32)
_NARROWING = ("fp8", "int4")


def outcomes(grid: Grid, changes: Sequence[Change]) -> list[Outcome]:
    """Every result of each variant, the private ones too, whether or not it runs."""
    rows = [*changes, {}]
    axes, codes = dict(grid.axes), {}
    for name in dict.fromkeys(name for change in rows for name in change):
        own = grid.axes[name].values[0] if name in grid.axes else None
        values = (
            parse_value(SETTINGS[name], change[name], grid.records) if name in change else own
            for change in rows
        )
        axes[name], codes[name] = Axis(tuple(values), is_dimension=True), np.arange(len(rows))
    found = row_results(Rows(replace(grid, axes=axes), codes, len(rows)), masked=False)
    return [{name: found[name][at].item() for name in found} for at in range(len(changes))]


def resolved_configuration(grid: Grid) -> Configuration:
    """The numbers of a grid's one configuration, with its layouts chosen."""
    with on_numpy():
        return resolved(row_configuration(Rows(grid, {}, 1)))


def status_of(outcome: Outcome) -> str:
    return STATUSES[int(outcome["status"])]


def layout_of(degrees: Mapping[str, Any]) -> Layout:
    """From an outcome, or from the fields of a `Shard`."""
    return Layout(*(int(degrees[name] or 1) for name in DEGREES))


def remedies(grid: Grid, outcome: Outcome, made: Mapping[str, Any] | None = None) -> list[Change]:
    """For each setting that alone can make it run, its nearest value that does.

    Where none can, a change that clears this fault is made, and the next fault is taken up.
    """
    made = dict(made or {})
    now = labels_of(grid) | made
    options = _options(grid, now, outcome).items()
    tried = [
        made | {name: value}
        for name, values in options
        for value in values
        if value != now.get(name)
    ]
    results = list(zip(tried, outcomes(grid, tried), strict=True))
    nearest: dict[tuple[str, ...], Change] = {}
    for change, result in results:
        if status_of(result) == "ok":
            nearest.setdefault(tuple(key for key in change if change[key] != made.get(key)), change)
    if nearest or len(made) + 1 >= _MOST_CHANGES:
        return list(nearest.values())
    for change, result in results:
        if status_of(result) != status_of(outcome) and len(change) > len(made):
            return remedies(grid, result, change)
    return []


def _options(grid: Grid, now: Mapping[str, Any], outcome: Outcome) -> dict[str, list[Any]]:
    """Values to try, by setting: the mildest setting first, and the nearest value first."""
    status, layouts = status_of(outcome), _layouts_near(layout_of(outcome))
    if status == "not_supported":
        return {
            "shard": layouts,
            "engine": ["auto", *(name for name, engine in ENGINES.items() if engine.commands)],
            "kv_precision": ["fp8", "bf16"],
            "precision": ["native", "bf16", *_NARROWING],
            "decoding": ["plain"],
            "offload": [0],
            "hardware": _chips_near(grid.axes["hardware"].values[0]),
            **_prefill_layouts(now),
        }
    if status == "shard_not_possible":
        return {"shard": layouts, **_prefill_layouts(now)}
    if status == "context_too_long":
        return _shorter(now, grid.axes["model"].values[0].max_context)
    if status == "host_memory_does_not_fit":
        enough = 2.0 ** math.ceil(math.log2(outcome["host_memory"]))
        return {"hardware_host_memory": [enough], "precision": list(_NARROWING)}
    if status == "overloaded":
        rate = now["request_rate"] / outcome["load"]
        rates = [max(float(f"{rate * share:.2g}"), 1e-6) for share in (0.9, 0.7, 0.5, 0.25)]
        batches = [min(math.ceil(now["batch"] * factor), 10**7) for factor in _POWERS[1:]]
        return {"request_rate": rates, "batch": batches}
    return {
        "batch": [int(outcome["max_batch"])] if 1 <= outcome["max_batch"] < now["batch"] else [],
        "kv_precision": ["fp8"] if status == "cache_does_not_fit" else [],
        "shard": layouts,
        "precision": list(_NARROWING),
        **_prefill_layouts(now),
    }


def _prefill_layouts(now: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {"prefill_shard": ["auto"]} if now["batching"] == "disaggregated" else {}


def _chips_near(own: Hardware) -> list[str]:
    """The same vendor's chips, the nearest in price first."""
    others = [chip for chip in catalog_chips().values() if chip.vendor == own.vendor]
    return [chip.id for chip in sorted(others, key=lambda chip: abs(chip.price - own.price))]


def _layouts_near(own: Layout) -> list[str]:
    def distance(other: Layout) -> tuple[float, ...]:
        ratios = [abs(math.log(one / two)) for one, two in zip(other, own, strict=True)]
        return round(sum(ratios), 6), other.chips != own.chips, other.chips, other.pp

    near = {
        Layout(tp, pp, dp, ep, dcp)
        for tp, pp in itertools.product({own.tp, *_POWERS[:5]}, {own.pp, *_POWERS[:4]})
        for dp in {1, own.dp}
        for ep in {1, own.ep, tp * dp if own.ep > 1 else 1}
        for dcp in {1, own.dcp}
    }
    return [*(layout.label for layout in sorted(near - {own}, key=distance)[:60]), "auto"]


def _shorter(now: Mapping[str, Any], context: float) -> dict[str, list[Any]]:
    """A task or a strategy lengthens the context too, so shorter ones are tried as well."""
    rooms = {
        "input_tokens": context - now["output_tokens"],
        "output_tokens": context - now["input_tokens"],
    }
    return {
        name: [length for part in _POWERS if 1 <= (length := int(room / part)) < now[name]]
        for name, room in rooms.items()
    } | ({} if max(rooms.values()) >= 1 else {"input_tokens": [0], "output_tokens": [1]})
