"""Why configurations cannot run, and what limits those that can."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep.dataset.statuses import ADVICE
from sweep.physics.records.flags import STATUSES
from sweep.views.figures.style import label_text
from sweep.views.report.notes import Note

_REASONS = {status: advice.sentence for status, advice in ADVICE.items()} | {
    "no_reason_stored": "The dataset has no figures here, and no status to say why.",
}
_CODES = (*STATUSES, "no_reason_stored")

BOTTLENECKS = {
    name: {"colour": colour, "meaning": meaning}
    for name, colour, meaning in (
        ("weights", "#9cc7ee", "Reading the weights: bandwidth, fewer bits or more chips help."),
        ("cache", "#94d9c3", "Reading the cache: a smaller kv_precision or batch helps."),
        ("compute", "#f5b68a", "Arithmetic: narrower formats or a smaller batch help."),
        ("network", "#cdb7ee", "Exchanges between chips: fewer chips or faster links help."),
        ("overhead", "#cdd3de", "Fixed costs of each step and layer: speculation spreads them."),
        ("prefill", "#f3dc8b", "Waiting on others' prompts: caching or disaggregation helps."),
        ("host_link", "#f0b3cd", "Weights that stay on the host: more memory or fewer bits help."),
        ("none", "#eef1f5", "Nothing is recorded for this point."),
    )
}


def failure_notes(totals: np.ndarray, counts: pd.DataFrame) -> Iterator[Note]:
    """`totals` are by status code; `counts` are the same for each model and chip."""
    failed = [int(code) for code in np.argsort(-totals, kind="stable") if code and totals[code]]
    if not failed:
        return
    total = totals.sum()
    yield Note(
        "Why the rest could not run",
        f"{total - totals[0]:,} of {total:,} configurations have no figures.",
        ("Reason", "Configurations", "Share", "Meaning"),
        [
            (_words(code), int(totals[code]), _share(totals[code] / total), _REASONS[_CODES[code]])
            for code in failed
        ],
    )
    failing = counts[counts.iloc[:, 1:].any(axis=1)]
    if len(counts) > 1 and len(failing):
        yield _by_group(failing, failed)


def _by_group(counts: pd.DataFrame, failed: list[int]) -> Note:
    order = np.argsort((counts[0] / counts.sum(axis=1)).to_numpy(), kind="stable")
    counts = counts.iloc[order][[0, *failed]]
    return Note(
        "Where they failed",
        "Configurations by outcome, with the smallest share that runs first.",
        (*(str(name).capitalize() for name in counts.index.names), "Runs", *map(_words, failed)),
        [
            (*map(label_text, labels), *row)
            for labels, row in zip(counts.index, counts.to_numpy().tolist(), strict=True)
        ],
    )


def _words(code: int) -> str:
    return _CODES[code].replace("_", " ").capitalize()


def _share(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.001 else "under 0.1%"
