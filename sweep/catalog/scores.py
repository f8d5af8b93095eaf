"""Published benchmark scores, with their sources."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from sweep.errors import unknown

CHANCE = {
    "gpqa-diamond": 0.25,
    "mmlu-pro": 0.1,
    "mmlu": 0.25,
    "aime-2024": 0.0,
    "aime-2025": 0.0,
    "aime-2026": 0.0,
    "livecodebench-v5": 0.0,
    "livecodebench-v6": 0.0,
    "livecodebench-unversioned": 0.0,
    "swe-bench-verified": 0.0,
    "swe-bench-lite": 0.0,
    "terminal-bench-1.0": 0.0,
    "terminal-bench-2.0": 0.0,
}
"""What guessing scores on each benchmark."""

BENCHMARKS = tuple(CHANCE)
REASONING = ("auto", "on", "off")

_MEASURERS = ("maker", "independent", "rival")  # in order of preference
_HEADLINE_MODES = ("on", "unstated", "off")


class PublishedScore(NamedTuple):
    value: float  # 0 to 1
    reasoning: str  # "on", "off" or "unstated"
    source: str
    measured_by: str


def published_score(model_id: str, benchmark: str, reasoning: str) -> PublishedScore | None:
    """The maker's score, else an independent one, else another maker's.

    `model_id` is the Hub id with its owner. `auto` prefers thinking among one measurer's scores.
    """
    if benchmark not in BENCHMARKS:
        raise unknown("benchmark", benchmark, BENCHMARKS)
    if reasoning not in REASONING:
        raise unknown("reasoning", reasoning, REASONING)
    scores = _preferred_first().get((model_id.casefold(), benchmark), [])
    return next((score for score in scores if reasoning in ("auto", score.reasoning)), None)


@cache
def _preferred_first() -> dict[tuple[str, str], list[PublishedScore]]:
    text = (files("sweep.catalog") / "data" / "scores.toml").read_text(encoding="utf-8")
    reports = sorted(
        tomllib.loads(text)["report"],
        key=lambda r: (_MEASURERS.index(r["measurer"]), _HEADLINE_MODES.index(r["reasoning"])),
    )
    table: dict[tuple[str, str], list[PublishedScore]] = {}
    for report in reports:
        credit = report["reasoning"], report["source"], report["measured_by"]
        for model, scores in report["scores"].items():
            for benchmark, points in scores.items():
                score = PublishedScore(round(points / 100, 6), *credit)
                table.setdefault((model.casefold(), benchmark), []).append(score)
    return table
