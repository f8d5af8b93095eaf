"""From names of benchmarks, formats and strategies to the numbers of the quality model."""

import tomllib
from functools import cache
from importlib.resources import files

from sweep.catalog.scores import CHANCE, published_score
from sweep.errors import unknown
from sweep.physics.records.configuration import Strategy
from sweep.physics.records.quality import QualityConstants, Score

CONSTANTS_FILE = files("sweep.catalog") / "data" / "quality.toml"

# The constant that holds each format's loss. Formats of 16 bits or more lose nothing.
WIDE_FORMATS = ("fp32", "bf16", "fp16")
WEIGHT_LOSSES = {
    "fp8": "weights_fp8",
    "int8": "weights_int8",
    "int4": "weights_int4",
    "nvfp4": "weights_fp4",
    "mxfp4": "weights_fp4",
}
CACHE_LOSSES = {"fp8": "cache_8_bit", "int8": "cache_8_bit", "int4": "cache_4_bit"}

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
    """The loss on top of the checkpoint's own, which its score already holds. Never a gain."""
    if precision == "native":
        return 0.0
    borne = _loss("precision", native, WEIGHT_LOSSES) if native in WEIGHT_LOSSES else 0.0
    return max(_loss("precision", precision, WEIGHT_LOSSES) - borne, 0.0)


def cache_loss(kv_precision: str) -> float:
    return _loss("kv_precision", kv_precision, CACHE_LOSSES)


def _loss(setting: str, precision: str, losses: dict[str, str]) -> float:
    if precision in WIDE_FORMATS:
        return 0.0
    if precision not in losses:
        raise unknown(setting, precision, [*WIDE_FORMATS, *losses])
    return getattr(quality_constants(), losses[precision])
