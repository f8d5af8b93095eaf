"""Warnings about a front that is exact, but may mislead."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from sweep.catalog.scores import BENCHMARKS, published_score
from sweep.catalog.shapes import SHAPE_SETTINGS, Shape
from sweep.dataset.labels import derived_entry
from sweep.dataset.prices import mixed_kinds, prices_used
from sweep.dataset.provenance import records_of
from sweep.errors import listed, warn
from sweep.grid.goals import Goals
from sweep.grid.recorded import recorded
from sweep.grid.shapes import relative_shape

FEW_TOKENS = 1000  # thinking takes thousands
MOST_DISTORTION = 3.0  # of a proportion that the scaling law does not see, against the real model's


def warn_of_unscored(models: Collection[str]) -> None:
    if models:
        warn(
            f"the front leaves out {listed(sorted(models))}, for want of a quality score. "
            "Choose another benchmark, give your own score as model_quality, or name goals "
            "without quality."
        )


def warn_if_not_comparable(front: xr.Dataset, goals: Goals) -> None:
    """Warn where a goal compares prices of different kinds, or scores that may not hold."""
    named = {*goals.objectives, *(constraint.name for constraint in goals.subject_to)}
    for name in named & set(front.variables):
        if derived := derived_entry(name, front[name].attrs):
            named.update(derived.inputs)
    if named & {"cost", "task_cost"}:
        warn_of_prices(front)
    if named & {"quality", "task_success"}:
        warn_of_thinking(front)
    if not set(SHAPE_SETTINGS).isdisjoint(front.variables):
        warn_of_odd_shapes(front)


def distinct_settings(front: xr.Dataset, **defaults: Any) -> set[tuple[Any, ...]]:
    """The combinations of some settings on a front. A setting that it lacks has its default."""
    if 0 in front.sizes.values():
        return set()
    columns = [
        front[name].values if name in front.variables else np.array(default)
        for name, default in defaults.items()
    ]
    lists = (np.ravel(column).tolist() for column in np.broadcast_arrays(*columns))
    return set(zip(*lists, strict=True))


def _is_given(value: object) -> bool:
    """Whether a field's label is a number of the user's, and not the record's own or a multiple."""
    try:
        return bool(np.isfinite(float(value)))  # type: ignore[arg-type]
    except ValueError:
        return False


def warn_of_prices(*fronts: xr.Dataset) -> None:
    if kinds := mixed_kinds([price for front in fronts for price in prices_used(front)]):
        warn(
            f"the front mixes rented prices ({listed(kinds['rented'])}) with the cost of "
            f"owning ({listed(kinds['owned'])}), which leaves out a provider's margin. "
            'Set hardware_price = "owned", or give your own prices.'
        )


def warn_of_thinking(front: xr.Dataset) -> None:
    models, thinkers = recorded(front).get("model", {}), set()
    settings = distinct_settings(
        front, model="", benchmark="", reasoning="auto", output_tokens=np.inf, model_quality="none"
    )
    for model, benchmark, reasoning, tokens, own in settings:
        record = models.get(model, {})
        if tokens >= FEW_TOKENS or _is_given(own) or "quality" in record:
            continue
        known = benchmark in BENCHMARKS and "id" in record
        score = published_score(record["id"], benchmark, reasoning) if known else None
        if score is not None and score.reasoning == "on":
            thinkers.add(model)
    if thinkers:
        warn(
            f"the quality of {listed(sorted(thinkers))} was scored with thinking, which takes "
            f"thousands of tokens, but output_tokens is under {FEW_TOKENS}. "
            'Raise it, or set reasoning = "off".'
        )


def _proportions(ratio: Shape) -> dict[str, Any]:
    """Of a shape given as multiples of the real model's: the same for each of its proportions."""
    return {
        "width over depth": ratio.width / ratio.layers,
        "active feed-forward width over width": ratio.ffn_width
        * ratio.active_experts
        / ratio.width,
        "width over that of attention": ratio.width,
        "number of layers": ratio.layers,
        "number of KV heads": ratio.kv_heads,
        "number of active experts": ratio.active_experts,
        "share of active experts": ratio.active_experts / ratio.experts,
    }


def warn_of_odd_shapes(front: xr.Dataset) -> None:
    """Quality follows only total and active parameters, so a search may distort the rest."""
    models, worst = records_of(front).models, dict[str, tuple[float, float, str]]()
    for model, *labels in distinct_settings(
        front, model="", **dict.fromkeys(SHAPE_SETTINGS, "none")
    ):
        if model not in models:
            continue
        ratios = relative_shape(dict(zip(SHAPE_SETTINGS, labels, strict=True)), models[model])
        for name, ratio in _proportions(ratios).items():
            if (distortion := max(ratio, 1 / ratio)) > MOST_DISTORTION:
                worst[name] = max(worst.get(name, (0.0, 0.0, "")), (distortion, ratio, model))
    if worst:
        found = (f"{ratio:.3g} times {model}'s {name}" for name, (_, ratio, model) in worst.items())
        warn(
            f"the front has a shape far from the real model's, with {listed(found)}. "
            "Its quality is an estimate from total and active parameters alone, and may be too "
            'high. Narrow the ranges, or add a limit such as "model_width / model_layers <= 200".'
        )
