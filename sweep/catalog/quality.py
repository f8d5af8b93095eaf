"""From names of benchmarks, formats and strategies to the numbers of the quality model."""

import tomllib
from functools import cache
from importlib.resources import files

from sweep.catalog.precisions import Precision, find_cache_precision, find_precision
from sweep.catalog.scores import CHANCE, published_score
from sweep.physics.arrays import Array
from sweep.physics.records.configuration import Strategy
from sweep.physics.records.quality import QualityConstants, Score

CONSTANTS_FILE = files("sweep.catalog") / "data" / "quality.toml"

_STAND_IN_SCORE = 0.5


@cache
def quality_constants() -> QualityConstants:
    return QualityConstants(**tomllib.loads(CONSTANTS_FILE.read_text(encoding="utf-8")))


STRATEGIES = {
    "single": Strategy(),
    "best-of-n": Strategy(
        best_of_n=1.0,
        samples=8.0,
        verifier_accuracy=round(float(quality_constants().verifier_accuracy), 2),
    ),
    "majority": Strategy(majority=1.0, samples=8.0),
    "refine": Strategy(refine=1.0, rounds=3.0),
    "parallel-distill-refine": Strategy(distill=1.0, samples=8.0, rounds=2.0, summary_tokens=512.0),
}


def score_numbers(model_id: str, benchmark: str, reasoning: str) -> Score:
    published = published_score(model_id, benchmark, reasoning)
    return Score(
        value=_STAND_IN_SCORE if published is None else published.value,
        known=float(published is not None),
        chance=CHANCE[benchmark],
    )


def weight_loss(native: str, precision: str) -> float:
    """The loss on top of the checkpoint's own, which its score already holds. Never a gain.

    Weights that were rounded to under 8 bits are rounded afresh for any other such format, so that
    format's whole loss counts.
    """
    if precision in ("native", native):
        return 0.0
    source, target = find_precision(native), find_precision(precision)
    constants = quality_constants()
    if source.bits < 8 and target.bits < 8:
        return float(format_loss(target, constants))
    return max(float(format_loss(target, constants) - format_loss(source, constants)), 0.0)


def format_loss(form: Precision, constants: QualityConstants) -> Array:
    """Minus the log of the share of a 16-bit model's score that the format keeps, at 8B."""
    if form.loss:
        return getattr(constants, form.loss)
    return constants.divergence_loss * form.divergence


def cache_loss(kv_precision: str, constants: QualityConstants | None = None) -> float:
    loss = find_cache_precision(kv_precision).loss
    return getattr(constants or quality_constants(), loss) if loss else 0.0
