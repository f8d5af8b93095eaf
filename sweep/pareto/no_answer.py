"""Why a front is empty: the limit that removed the last candidates, and the nearest miss."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from sweep.dataset.provenance import without_tags
from sweep.dataset.statuses import ADVICE
from sweep.grid.settings import SETTINGS
from sweep.io.numbers import byte_count
from sweep.pareto.criteria import Criteria, Limit
from sweep.physics.records.flags import STATUSES

Hurdle: TypeAlias = str | Limit
"""One test that a configuration must pass: a status, a limit, or an objective being finite."""

ATTRIBUTE = "no_answer"
GROUPS_ATTRIBUTE = "empty_groups"

_UNKNOWN_STATUS = "an unknown status"
_ALWAYS_SHOWN = ("model", "hardware")
_MEMORY = ("weight_memory", "kv_memory", "kv_budget")
_MOST_GROUPS, _MOST_NAMED = 100_000, 4


class Miss(NamedTuple):
    """How near a configuration came to meeting every goal. Misses sort nearest first."""

    hurdles_left: int  # the one that it failed, and all after that
    distance: float  # from passing the one that it failed
    place: int  # its flat index in the grid


def _hurdles(criteria: Criteria) -> list[Hurdle]:
    """Limits on settings, each reason not to run, limits on results, then finite objectives."""
    others = (limit for limit in criteria.limits if limit not in criteria.scope)
    return [*criteria.scope, _UNKNOWN_STATUS, *ADVICE, *others, *criteria.goals.objectives]


def nearest_miss(criteria: Criteria, columns: Mapping[str, np.ndarray]) -> Miss | None:
    """The best of the configurations in `columns`, or None if one of them meets every goal."""
    shape = np.broadcast_shapes(*(values.shape for values in columns.values()))
    alive = np.ones(shape, bool)
    hurdles = _hurdles(criteria)
    for number, hurdle in enumerate(hurdles):
        passed = alive & _clears(hurdle, columns)
        if not passed.any():
            places = np.flatnonzero(alive)
            distance = np.broadcast_to(_distance(hurdle, criteria, columns), shape)[alive]
            distance = np.where(np.isnan(distance), np.inf, distance)
            nearest = np.argmin(distance)
            return Miss(len(hurdles) - number, float(distance[nearest]), int(places[nearest]))
        alive = passed
    return None


def _clears(hurdle: Hurdle, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    if isinstance(hurdle, Limit):
        return hurdle.holds(columns[hurdle.name])
    status = columns.get("status", np.zeros((), int))
    if hurdle == _UNKNOWN_STATUS:
        return (status >= 0) & (status < len(STATUSES))
    return status != STATUSES.index(hurdle) if hurdle in ADVICE else np.isfinite(columns[hurdle])


def _distance(
    hurdle: Hurdle, criteria: Criteria, columns: Mapping[str, np.ndarray]
) -> np.ndarray | float:
    if isinstance(hurdle, Limit) and not criteria.quantities[hurdle.name].codes:
        return np.abs(columns[hurdle.name].astype(float) - hurdle.bound)
    if hurdle in ("weights_do_not_fit", "cache_does_not_fit") and "memory_margin" in columns:
        return -columns["memory_margin"]
    return 0.0


def stopped_by(criteria: Criteria, miss: Miss) -> Hurdle:
    return _hurdles(criteria)[-miss.hurdles_left]


def no_answer(criteria: Criteria, miss: Miss, nearest: xr.Dataset) -> str:
    """The sentences that explain an empty front. `nearest` is the miss, as one point."""
    hurdle, where = stopped_by(criteria, miss), _settings(nearest)
    cleared = _hurdles(criteria)[: -miss.hurdles_left]
    met = " and ".join(str(one.constraint) for one in cleared if isinstance(one, Limit))
    none = f"No configuration with {met}" if met else "No configuration"
    if isinstance(hurdle, Limit):
        runs = "" if hurdle in criteria.scope else " both runs and"
        return f"{none}{runs} meets {hurdle.constraint}. {_shortfall(criteria, hurdle, nearest)}"
    if hurdle == _UNKNOWN_STATUS:
        return f"{none} has a status of 0."
    if hurdle in ADVICE:
        if shortfall := memory_shortfall(hurdle, nearest):
            where += f", where {shortfall}"
        return f"{none} can run: {ADVICE[hurdle].clause} Nearest miss: {where}."
    return f"{none} both runs and has a finite {hurdle}.{_score_hint(criteria, hurdle)}"


def empty_groups(front: xr.Dataset, per: Sequence[str], labels: Mapping[Any, xr.Variable]) -> str:
    """The `per` groups among the source's `labels` that have no point, where others have some."""
    names = [name for name in per if name in labels]
    sizes = {dim: size for name in names for dim, size in labels[name].sizes.items()}
    if not names or 0 in front.sizes.values() or math.prod(sizes.values()) > _MOST_GROUPS:
        return ""
    found = set(_groups(front.variables, names))
    empty = [group for group in _groups(labels, names) if group not in found]
    more = f"; and {len(empty) - _MOST_NAMED:,} more" * (len(empty) > _MOST_NAMED)
    return "; ".join(empty[:_MOST_NAMED]) + more


def _groups(labels: Mapping[Any, xr.Variable], names: Sequence[str]) -> list[str]:
    columns = xr.broadcast(*(xr.DataArray(labels[name].to_base_variable()) for name in names))
    rows = zip(*(np.ravel(column.values).tolist() for column in columns), strict=True)
    return list(dict.fromkeys(" ".join(map(_assignment, names, row)) for row in rows))


def _assignment(name: str, value: object) -> str:
    return f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"


def _shortfall(criteria: Criteria, limit: Limit, nearest: xr.Dataset) -> str:
    value = nearest[limit.name].values.item()
    if isinstance(value, float) and np.isnan(value):
        return f"None has a known {limit.name}.{_score_hint(criteria, limit.name)}"
    shown = value if isinstance(value, str) else criteria.quantities[limit.name].shown(value)
    return f"Nearest miss: {limit.name} = {shown}, at {_settings(nearest)}. Relax that limit."


def _score_hint(criteria: Criteria, name: str) -> str:
    hint = " Choose another benchmark, or give your own score as model_quality."
    return hint if name in criteria.scored else ""


def _settings(point: xr.Dataset) -> str:
    values = {
        name: labels.values.item()
        for name, labels in without_tags(point).coords.items()
        if labels.dims or name in _ALWAYS_SHOWN
    }
    order = [name for name in SETTINGS if name in values]
    order += [str(name) for name in values if name not in SETTINGS]
    return ", ".join(_assignment(name, values[name]) for name in order) or "one of the points"


def memory_shortfall(fault: str, results: Mapping[Any, Any]) -> str:
    """What a chip must hold and what it has room for. Empty for any other fault."""
    if any(name not in results for name in _MEMORY):
        return ""
    weights, cache, budget = (np.asarray(results[name]).item() for name in _MEMORY)
    return {
        "weights_do_not_fit": f"the weights take {byte_count(weights)} of a chip, "
        f"which has room for {byte_count(max(weights + budget, 0))}",
        "cache_does_not_fit": f"the batch's cache takes {byte_count(cache)} of a chip, "
        f"and the weights leave {byte_count(max(budget, 0))}",
    }.get(fault, "")
