"""Run a sizing from end to end, and gather its dataset."""

import json
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import xarray as xr

from sweep.compute.execute import execute
from sweep.compute.progress import announce, progress
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import POINT, point_dataset, result_attributes
from sweep.dataset.results import chosen_results, result_dtype
from sweep.dataset.traffic import API_PRICES, CONFIDENCE, HOUR, UNSERVED
from sweep.errors import listed
from sweep.grid.rows import grid_rows
from sweep.grid.values import label
from sweep.pareto.attributes import with_goals_recorded
from sweep.planning.sizing.groups import GroupSizer, Sized, group_names, group_places
from sweep.planning.sizing.hours import Hours, hours_of
from sweep.planning.sizing.question import Question
from sweep.planning.sizing.screen import screen
from sweep.replay.requests import requests_of
from sweep.replay.results import FROM_FORMULAS, REPLAYED
from sweep.replay.scenarios import scenarios

_HOUR_ATTRIBUTES = {"long_name": "Hours since the first request"}
_BILLS = ("monthly_fixed", "monthly_autoscaled", "monthly_owned", "monthly_api")
_RESULTS = ("status", "chips", *FROM_FORMULAS, *REPLAYED, "headroom", *_BILLS)


def sizing(question: Question, client: Any) -> xr.Dataset:
    grid, groups = question.grid, group_places(question)
    first = scenarios(question.rows(np.array([0]), np.array([1])))[0]
    hours = hours_of(requests_of(first.demand))
    busiest = hours.windows[hours.judged[0]] if hours.judged else hours.whole
    announce(
        f"Screening {grid.size:,} configurations, and replaying {len(hours.whole):,} requests "
        "on the best.",
        points=len(groups) * len(hours.whole),
    )
    demand = float(hours.rates.max())
    screened = screen(grid, question.limits, demand)
    sizer = GroupSizer(question, screened, groups, demand, len(busiest or hours.whole))
    with closing(execute(sizer, range(len(groups)), client=client)) as finished:
        outcomes = dict(progress(finished, len(groups), "Replaying"))
    sized = [one for outcome in outcomes.values() for one in outcome.sized]
    sized.sort(key=lambda one: (one.results["monthly_fixed"], -one.results["headroom"], one.place))
    reasons = sorted((one.reason, group) for group, one in outcomes.items() if one.reason)
    unserved = {_group_label(question, groups[group][0]): why.text for why, group in reasons}
    counts = {
        "configurations": np.int64(grid.size),
        "replayed": np.int64(sum(outcome.replayed for outcome in outcomes.values())),
        CONFIDENCE: question.confidence,
        UNSERVED: json.dumps(unserved),
        API_PRICES: json.dumps(_api_prices(question, sized)),
    }
    points = _points(question, sized).assign(_by_hour(hours, sized))
    points = points.assign_coords({HOUR: (HOUR, np.arange(len(hours.rates)), _HOUR_ATTRIBUTES)})
    why_empty = "" if sized else _no_answer(unserved)
    return with_goals_recorded(points, question.limits.criteria.goals, counts, why_empty)


def _group_label(question: Question, place: int) -> str:
    row = grid_rows(question.grid, np.array([place]))
    names = dict.fromkeys([*group_names(question), "hardware"])
    return ", ".join(str(label(row.value(name))) for name in names)


def _no_answer(unserved: dict[str, str]) -> str:
    """Chips with the same reason are named together, and those that came nearest are first."""
    by_reason: dict[str, list[str]] = {}
    for chip, reason in unserved.items():
        by_reason.setdefault(reason, []).append(chip)
    sentences = [f"On {listed(chips, 3)}, {reason}." for reason, chips in by_reason.items()]
    return " ".join(["No deployment meets the limits.", *sentences[:3]])


def _api_prices(question: Question, sized: Sequence[Sized]) -> dict[str, Any]:
    models = grid_rows(question.grid, np.array([one.place for one in sized], int)).values("model")
    pairs = zip(models, sized, strict=True)
    return {model.label: one.api_price._asdict() for model, one in pairs if one.api_price}


def _points(question: Question, sized: Sequence[Sized]) -> xr.Dataset:
    places = np.array([one.place for one in sized], int)
    rows = question.rows(places, np.array([one.peak.replicas for one in sized], int))
    workers = [float(one.peak.prefill_replicas) or None for one in sized]
    if any(workers):
        rows = rows.with_values("prefill_replicas", workers)
    offered = sized[0].results if sized else _RESULTS
    arrays = {
        name: np.array([one.results[name] for one in sized], result_dtype(name))
        for name in chosen_results(None, offered, derived_results(question.grid))
    }
    return point_dataset(rows, arrays)


def _by_hour(hours: Hours, sized: Sequence[Sized]) -> dict[str, xr.Variable]:
    counts = np.array([one.hourly for one in sized], np.int32).reshape(-1, len(hours.rates), 2)
    arrays = {"hourly_rate": hours.rates.astype(np.float32), "hourly_replicas": counts[..., 0]}
    if counts[..., 1].any():
        arrays["hourly_prefill_replicas"] = counts[..., 1]
    return {
        name: xr.Variable((POINT, HOUR)[-array.ndim :], array, result_attributes(name))
        for name, array in arrays.items()
    }
