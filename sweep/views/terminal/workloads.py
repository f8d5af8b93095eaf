"""Workloads, as a table for programs and as text for people."""

from collections.abc import Iterable
from typing import Any

from sweep.catalog.workloads.summary import sentences
from sweep.catalog.workloads.workload import Workload
from sweep.views.terminal.words import paragraphs, screen


def workload_row(workload: Workload) -> dict[str, Any]:
    row: dict[str, Any] = {"workload": workload.label}
    for name in ("requests", "duration", "rate", "peak_rate", "arrival_cv"):
        row[name] = getattr(workload, name)
    for name, lengths in (("input", workload.input), ("output", workload.output)):
        row |= {f"{name}_tokens": lengths.mean, f"{name}_cv": lengths.cv}
        row |= {f"{name}_p{level}": lengths.quantile(level / 100) for level in (50, 90, 99)}
    reuse = workload.hit_rates[-1] if workload.hit_rates else None
    return row | {"reuse": reuse, "notes": " ".join(workload.notes)}


def workloads_text(workloads: Iterable[Workload], width: int) -> str:
    return screen(*(paragraphs(sentences(workload), width) for workload in workloads))
