"""What the figures of some points rest on: which scores, and which estimated prices and fields."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sweep.catalog.calibrations import Calibration
from sweep.catalog.scores import published_score
from sweep.dataset.prices import Price, point_prices
from sweep.dataset.provenance import is_set
from sweep.errors import listed
from sweep.grid.shapes import relative_shape
from sweep.grid.units import multiple
from sweep.grid.values import Records
from sweep.io.numbers import amount

Point = Mapping[str, Any]

_BETWEEN_CHIPS = ("domain_chips", "link_bandwidth")
# An estimate of one of these moves speed or cost directly. Most chips estimate some lesser field.
_WEIGHTY_FIELDS = (
    "memory", "memory_bandwidth", "flops_bf16", "flops_fp8", "flops_fp4", *_BETWEEN_CHIPS,
    "layer_latency",
)  # fmt: skip
_MODES = {"on": "thinking on", "off": "thinking off", "unstated": "thinking not stated"}


def is_changed(value: object) -> bool:
    """Whether a field's setting differs from the record's own value."""
    return is_set(value) and multiple(value) != 1


class Basis(NamedTuple):
    """Where a point's quality comes from."""

    score: str  # "on", "off", "unstated", "own", or empty where there is none
    scaled: bool

    @property
    def mark(self) -> str:
        return {"unstated": "?"}.get(self.score, self.score)

    def __str__(self) -> str:
        words = _MODES.get(self.score, self.score and "your own score")
        return f"{words}, estimated for another size or shape" if words and self.scaled else words


def quality_basis(point: Point, records: Records) -> Basis:
    model = records.models.get(point.get("model", ""))
    if model is None:
        return Basis("", scaled=False)
    fields = records.model_fields.get(model.label, {})
    scaled = is_rescaled(point, records)
    if "quality" in fields or is_changed(point.get("model_quality")):
        return Basis("own", scaled)
    score = published_score(model.id, point["benchmark"], point["reasoning"])
    return Basis("" if score is None else score.reasoning, scaled)


def is_rescaled(point: Point, records: Records) -> bool:
    """Whether settings give the model another size or shape than its checkpoint's."""
    model = records.models.get(point["model"])
    if model is not None and any(ratio != 1 for ratio in relative_shape(point, model)):
        return True
    scale = point.get("model_scale")
    if is_changed(scale):
        return scale not in (1, "1")
    return records.model_fields.get(point["model"], {}).get("scale", 1) != 1


def quality_note(points: list[Point], bases: list[Basis]) -> str:
    scores = {basis.score for basis in bases} - {""}
    if not scores:
        return ""
    benchmarks = listed(dict.fromkeys(point["benchmark"] for point in points))
    meanings = {
        f"{benchmarks}, thinking on or off": bool(scores - {"own"}),
        "? where the source does not say": "unstated" in scores,
        "own is your own score": "own" in scores,
        "~ is an estimate for another size or shape": any(basis.scaled for basis in bases),
    }
    return f"Quality: {'; '.join(text for text, applies in meanings.items() if applies)}."


def estimates_note(points: Iterable[Point], records: Records) -> str:
    found: dict[str, dict[str, None]] = {}
    for point in points:
        for price in point_prices(point, records):
            found.setdefault(price.chip.id, {}).update(dict.fromkeys(_estimates(price, point)))
    parts = [f"{chip} {', '.join(fields)}" for chip, fields in found.items() if fields]
    return f"Estimates: {'; '.join(parts)}." if parts else ""


def has_estimated_price(point: Point, records: Records) -> bool:
    return any(price.is_estimate for price in point_prices(point, records))


def beyond_evidence(point: Point, records: Records, calibration: Calibration) -> list[str]:
    """What about a point no measurement covers, in a word or two each."""
    chip = records.chips.get(point.get("hardware", ""))
    if chip is None or not {"engine", "batch", "input_tokens", "output_tokens"} <= point.keys():
        return []
    requests = point["batch"]
    if is_set(point.get("request_rate")) and "latency" in point:
        # The batch is only a cap. Little's law gives the requests in flight.
        requests = min(requests, float(point["request_rate"]) * point["latency"])
    tokens = point["input_tokens"] + point["output_tokens"]
    return calibration.beyond_evidence(point["engine"], chip, requests / point.get("dp", 1), tokens)


def _estimates(price: Price, point: Point) -> list[str]:
    chip = price.chip

    def stands(field: str) -> bool:
        given = point.get(f"hardware_{field}")
        return field in chip.estimated and (not is_set(given) or multiple(given) is not None)

    fields = [field for field in _WEIGHTY_FIELDS if stands(field)]
    if point.get("chips") == 1:
        fields = [field for field in fields if field not in _BETWEEN_CHIPS]
    if not price.is_estimate:
        return fields
    words = {
        "": "price (fitted to its data sheet)",
        "owned_price": "cost of ownership",
        "price": f"price ({amount(chip.price, '$/h')}, {chip.price_kind})",
    }
    return [words[price.field], *fields]
