"""Published measurements of quality, each beside the formula that should predict it."""

import itertools
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sweep.catalog.precisions import CACHE_PRECISIONS, PRECISIONS
from sweep.catalog.quality import STRATEGIES, cache_loss, format_loss
from sweep.catalog.scores import BENCHMARKS, CHANCE, published_score
from sweep.physics.arrays import Array
from sweep.physics.outcomes.quality import kept_share, scaled_score, with_strategy
from sweep.physics.records.configuration import Strategy
from sweep.physics.records.quality import QualityConstants, Score


class Stage(NamedTuple):
    """Constants that are fitted together, and the kinds of row that they are fitted to."""

    constants: tuple[str, ...]
    kinds: tuple[str, ...]


class Study(NamedTuple):
    """Rows hold `model`, `kind`, and scores `before` and `after`, from 0 to 1.

    Where `before` was measured on another model, `start_model` names it.
    """

    rows: pd.DataFrame
    predict: Callable[[QualityConstants], Array]
    stages: tuple[Stage, ...]


def size_study() -> Study:
    rows = pd.DataFrame(
        [row for series in _table("size_series").values() for row in _pairs(series)]
    )
    start = Score(rows.before.to_numpy(), chance=rows.chance.to_numpy())

    def predict(constants: QualityConstants) -> Array:
        return scaled_score(start, rows.parameters.to_numpy(), rows.scale.to_numpy(), constants)

    stage = Stage(("size_slope", "size_decay"), tuple(rows.kind.unique()))
    return Study(rows, predict, (stage,))


def _pairs(billions: dict[str, float]) -> Iterator[dict[str, Any]]:
    """Each model of a series from each other one, where one measurer scored both alike."""
    tests = itertools.product(BENCHMARKS, ("on", "off"))
    for (start, model), test in itertools.product(itertools.permutations(billions, 2), tests):
        before, after = published_score(start, *test), published_score(model, *test)
        if before and after and before.measured_by == after.measured_by:
            scale = billions[model] / billions[start]
            yield {
                "model": model,
                "start_model": start,
                "kind": "up to 4× apart" if 1 / 4 <= scale <= 4 else "further apart",
                "before": before.value,
                "after": after.value,
                "chance": CHANCE[test[0]],
                "parameters": billions[start] * 1e9,
                "scale": scale,
            }


def format_study() -> Study:
    runs = [run for report in _table("quantization")["report"] for run in report["runs"]]
    rows = pd.DataFrame(
        [run | {"before": a / 100, "after": b / 100} for run in runs for a, b in run["pairs"]]
    )
    rows["kind"] = rows.weights + " weights, " + rows.cache + " cache"

    def predict(constants: QualityConstants) -> Array:
        def weight_loss(name: str) -> Array:
            return format_loss(PRECISIONS[name], constants)

        weights = _by_name(rows.weights, weight_loss) - _by_name(rows.native, weight_loss)
        cache = _by_name(rows.cache, lambda name: cache_loss(name, constants))
        kept = kept_share(weights, cache, rows.parameters.to_numpy(), constants)
        return kept * rows.before.to_numpy()

    losses = {form.loss for form in PRECISIONS.values() if form.loss}
    losses |= {form.loss for form in CACHE_PRECISIONS.values() if form.loss}
    is_mlx = rows.weights.str.startswith("mlx")
    stages = (
        Stage((*sorted(losses), "loss_decay"), tuple(rows.kind[~is_mlx].unique())),
        Stage(("divergence_loss",), tuple(rows.kind[is_mlx].unique())),
    )
    return Study(rows, predict, stages)


def _by_name(names: pd.Series, value: Callable[[str], Array]) -> Array:
    return sum(value(name) * (names == name).to_numpy() for name in names.unique())


def strategy_study() -> Study:
    rows = pd.DataFrame(
        [_strategy_row(r, run) for r in _table("test_time")["report"] for run in r["runs"]]
    )
    start = Score(rows.before.to_numpy(), chance=rows.chance.to_numpy())
    strategy = Strategy(*np.array(rows.strategy.tolist(), dtype=float).T)
    fallible = (rows.kind == "best-of-n").to_numpy()

    def predict(constants: QualityConstants) -> Array:
        accuracy = 1 - (1 - constants.verifier_accuracy) * fallible
        judged = strategy._replace(verifier_accuracy=accuracy)
        return with_strategy(start.value, start, judged, constants)

    # The spread comes first and alone: any other strategy could trade it for its own worth.
    stages = (
        Stage(("concentration",), ("pass@k",)),
        Stage(("verifier_accuracy",), ("best-of-n",)),
        Stage(("open_vote_worth", "choice_vote_worth"), ("majority",)),
        Stage(
            ("refine_worth", "distill_worth", "half_rounds"), ("refine", "parallel-distill-refine")
        ),
    )
    return Study(rows, predict, stages)


def _strategy_row(report: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    kind = run["strategy"]
    counts = {name: run[name] for name in ("samples", "rounds") if name in run}
    return {
        "model": report["model"],
        "kind": kind,
        "before": report["single"] / 100,
        "after": run["score"] / 100,
        "chance": CHANCE.get(report["benchmark"], 0.0),
        "strategy": STRATEGIES["best-of-n" if kind == "pass@k" else kind]._replace(**counts),
    }


def _table(name: str) -> dict[str, Any]:
    path = Path(__file__).parent / "data" / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


STUDIES = {"size": size_study, "formats": format_study, "strategies": strategy_study}
