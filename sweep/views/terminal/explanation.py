"""What `explain` found, and its text."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from sweep.compute.diagnosis import value_of
from sweep.compute.sensitivity import MORE
from sweep.compute.what_if import layout_of
from sweep.dataset.selection import labels_of
from sweep.dataset.statuses import ADVICE
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import amount, byte_count, figure, percent
from sweep.pareto.no_answer import memory_shortfall
from sweep.views.terminal.points import setting_text
from sweep.views.terminal.provenance import estimates_note, quality_basis
from sweep.views.terminal.records import as_records
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import counted, paragraphs, screen, screen_width

_BAR = 20
_LEAST_GAIN = 0.0005
_LEAST_TIME = 1e-10  # seconds; the formulas' guards against 0 leave less than this
_HEADLINES = {
    "speed": "tokens/s", "ttft": "s", "ttft_p95": "s", "latency": "s", "throughput": "tokens/s",
    "cost": "$/Mtok", "power": "W", "task_time": "s", "task_cost": "$",
}  # fmt: skip
_MEMORY_PARTS = {"engine": "engine's own", "unused": "left unused"}


@dataclass(frozen=True, repr=False)
class Explanation:
    """`ideal_` figures are those of `engine="ideal"` on the same layout."""

    settings: dict[str, Any]
    status: str
    results: dict[str, Any]
    ideal_results: dict[str, Any]
    time: dict[str, float]  # seconds of one output token, by part; empty if it cannot run
    ideal_time: dict[str, float]
    memory: dict[str, float]  # bytes of the fullest chip, by part
    ideal_memory: dict[str, float]
    gains: dict[str, dict[str, float]]  # relative changes from 10% more of each resource
    remedies: list[dict[str, Any]]  # changes of settings, each found to run; the mildest first
    notes: dict[str, Any]
    reasons: list[str] = field(default_factory=list)  # why it is refused, or not launchable

    def __repr__(self) -> str:
        return explanation_text(self, screen_width())


def notes(grid: Grid, chips_used: float) -> dict[str, Any]:
    """Where the score comes from, which figures of the chips are estimates, and the context."""
    model, labels = value_of(grid, "model"), labels_of(grid)
    chips = (value_of(grid, "hardware"), value_of(grid, "prefill_hardware"))
    records = replace(
        grid.records, models={model.label: model}, chips={chip.id: chip for chip in chips if chip}
    )
    return {
        "quality_basis": str(quality_basis(labels, records)),
        "estimates": estimates_note([labels | {"chips": chips_used}], records),
        "max_context": model.max_context,
    }


def explanation_text(found: Explanation, width: int) -> str:
    shown = "  ".join(
        f"{name}={setting_text(name, value)}"
        for name, value in found.settings.items()
        if value != SETTINGS[name].default or name in ("batch", "input_tokens", "output_tokens")
    )
    opening = [shown, _verdict(found), *_remedy_lines(found)]
    blocks = [_headlines, _time, _memory, _gains] if found.time else [_memory]
    return screen(
        paragraphs(opening, width),
        *(block(found, width) for block in blocks),
        paragraphs(_closing(found), width),
    )


def _verdict(found: Explanation) -> str:
    results, settings = found.results, found.settings
    layout = layout_of(results)
    place = f"{counted(layout.chips, 'chip')} as {layout.label}"
    if found.status == "ok":
        held = results["host_memory"]
        host = f" The host holds {byte_count(held)}." if held else ""
        return (
            f"It runs on {place}, with room for a batch of {results['max_batch']:,.0f}.{host} "
            f"The largest part of a token's time is {results['bottleneck']}."
        )
    cause = "; ".join(found.reasons) or ADVICE[found.status].cause
    if shortfall := memory_shortfall(found.status, results):
        cause = f"on {place}, {shortfall}"
    if found.status == "context_too_long":
        context = found.notes["max_context"]
        cause = f"a request grows past the model's context of {context:,.0f} tokens"
    cache_fits = results["kv_memory"] <= results["kv_budget"]
    if settings["batching"] == "disaggregated" and found.status.endswith("fit") and cache_fits:
        cause = "the prefill pool's chips lack the memory"
    return f"It cannot run ({found.status}): {cause}."


def _remedy_lines(found: Explanation) -> list[str]:
    if found.status == "ok":
        return [f"It is not launchable: {'; '.join(found.reasons)}."] * bool(found.reasons)
    changes = [
        " ".join(f"{name}={setting_text(name, value)}" for name, value in change.items())
        for change in found.remedies
    ]
    if not changes:
        return ["No nearby change makes it run. Try a larger chip or a smaller model."]
    others = f" Or with {', or with '.join(changes[1:])}." * (len(changes) > 1)
    return [f"It would run with {changes[0]}.{others}"]


def _headlines(found: Explanation, width: int) -> str:
    names = [name for name in _HEADLINES if name in found.results]
    figures = [
        Column(header, [amount(results[name], _HEADLINES[name]) for name in names], numeric=True)
        for header, results in (("predicted", found.results), ("ideal", found.ideal_results))
    ]
    return table([Column("result", names), *figures], width)


def _parts(header: str, rows: dict[str, tuple[float, float]], unit: str, width: int) -> str:
    """Each part beside its ideal, in one unit, and then their sums."""
    scale = {"ms": 1e3, "GB": 1e-9}[unit]
    total, ideal_total = (sum(column) for column in zip(*rows.values(), strict=True))
    shares = [own / total for own, _ in rows.values()]
    bars = ["█" * round(_BAR * min(max(share, 0), 1)) for share in shares]
    pairs = [*rows.values(), (total, ideal_total)]
    columns = [
        Column(header, [*rows, "total"]),
        Column(unit, [figure(own * scale) for own, _ in pairs], numeric=True),
        Column("ideal", [figure(ideal * scale) for _, ideal in pairs], numeric=True),
        Column("share", [*map(percent, shares), ""], numeric=True),
        Column("", [*bars, ""], optional=True),
    ]
    return table(columns, width)


def _time(found: Explanation, width: int) -> str:
    pairs = {part: (own, found.ideal_time[part]) for part, own in found.time.items()}
    felt = {part: pair for part, pair in pairs.items() if max(pair) >= _LEAST_TIME}
    return _parts("time of a token", felt, "ms", width)


def _memory(found: Explanation, width: int) -> str:
    pairs = {
        "lacking" if own < 0 else _MEMORY_PARTS.get(part, part): (own, found.ideal_memory[part])
        for part, own in found.memory.items()
    }
    return _parts("memory of a chip", pairs, "GB", width)


def _gains(found: Explanation, width: int) -> str:
    rows = {
        resource: gains
        for resource, gains in found.gains.items()
        if max(map(abs, gains.values())) >= _LEAST_GAIN
    }
    changes = [
        Column(
            name,
            [percent(row[name], True, 1) if name in row else "" for row in rows.values()],
            numeric=True,
        )
        for name in ("speed", "ttft", "cost", "max_batch")
    ]
    return table([Column(f"{MORE - 1:.0%} more, or faster", list(rows)), *changes], width)


def _closing(found: Explanation) -> list[str]:
    results, lines = found.results, []
    if not math.isnan(results["quality"]):
        score = f"{percent(results['quality'], decimals=1)} on {found.settings['benchmark']}"
        lines.append(f"Quality: {score} ({found.notes['quality_basis']}).")
    if found.time:
        doubt = percent(results["uncertainty"])
        lines.append(f"Four of five like measurements come within {doubt} of a token's time.")
    return [*lines, found.notes["estimates"]]


def explanation_records(found: Explanation, format: str) -> str:
    """JSON keeps the object's shape; CSV has a row for each number."""
    document = _finite(asdict(found))
    if format == "json":
        return json.dumps(document, indent=1, allow_nan=False)
    document |= {name: dict(enumerate(document[name])) for name in ("remedies", "reasons")}
    flat = pd.json_normalize(document).astype(object).iloc[0]
    return as_records(flat.rename_axis("name").reset_index(name="value"), format)


def _finite(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _finite(value) for key, value in node.items()}
    return None if isinstance(node, float) and not math.isfinite(node) else node
