"""Which point is really the best, given the model's error, and which benchmark would settle it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from sweep.calibration.error_model import COVERAGE, already_run, features
from sweep.calibration.measurements import rows_with_engines
from sweep.calibration.possible_results import rule_for, true_over_predicted
from sweep.compute.points import read_rows, row_configuration, row_results
from sweep.dataset.formula_variables import with_formulas
from sweep.dataset.labels import POINT, result_attributes
from sweep.dataset.provenance import with_recorded_goals
from sweep.dataset.results import NEED_A_RUN
from sweep.dataset.traffic import is_replay, is_sizing, without_details
from sweep.errors import SweepError, listed, warn
from sweep.grid.goals import Goals, goal_inputs
from sweep.grid.rows import Rows
from sweep.pareto.criteria import Criteria, check_goals, with_exact_names
from sweep.pareto.dataset_front import dataset_front
from sweep.pareto.quantities import encoded
from sweep.physics.arrays import on_numpy

MAX_POINTS = 1000
MEASURE_NEXT = "measure_next"
DRAW = "draw"
RIVALS = ("model", "hardware", "engine", "precision", "shard", "decoding")
"""Of a whole grid, the best point of each combination of these is compared."""

OUTCOME_BINS = {"tpot": 5, "ttft": 3}
"""A benchmark's possible outcomes, as quantiles of its two times."""


def rivals(result: xr.Dataset, goals: Goals) -> xr.Dataset:
    per = replace(goals, per=tuple(name for name in RIVALS if result.sizes.get(name, 1) > 1))
    return dataset_front(with_formulas(result, per), per)


def comparison(points: xr.Dataset, goals: Goals) -> xr.Dataset:
    """`points` with their chances under one objective, and the attribute `MEASURE_NEXT`."""
    if not 0 < (count := points.sizes[POINT]) <= MAX_POINTS:
        raise SweepError(
            f"there are {count:,} points, and compare takes from 1 to {MAX_POINTS:,}. Choose them "
            'with pareto, as in per="hardware", under limits that some point meets.'
        )
    rows, _ = read_rows(points, None, {})
    rows = replace(rows_with_engines(rows), grid=replace(rows.grid, goals=goals))
    predicted = row_results(rows, masked=False)
    replayed = is_replay(points) or is_sizing(points)
    factors = true_over_predicted(rows, predicted, paced=(predicted["load"] > 0) | replayed)
    possible = _possible(without_details(points), rows, predicted, factors)

    possible = with_formulas(possible, goals)
    criteria, values = _criteria(possible, goals)
    ((objective, sign),) = criteria.signs.items()
    runs = np.isfinite(values[objective]) & (values["status"] == 0)
    load = (
        1 / points["headroom"].values if is_sizing(points) else predicted["load"] * (not replayed)
    )
    feasible = runs & (load * factors["step"] < 1)
    for limit in criteria.limits:
        feasible &= limit.holds(values[limit.name])
    wins = _wins(np.where(feasible, sign * values[objective], np.inf))
    if not feasible.any():
        warn("no point has a chance of meeting the limits. Loosen them, or compare other points.")

    levels = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
    low, high = np.quantile(np.where(runs, values[objective], np.nan), levels, axis=0)
    found = {
        "chance_feasible": feasible.mean(0),
        "chance_best": wins.mean(0),
        "low": low,
        "high": high,
    }
    unit = {"units": criteria.quantities[objective].unit}
    for name, array in found.items():
        attributes = result_attributes(name) | (unit if name in ("low", "high") else {})
        points = points.assign({name: (POINT, array.astype(np.float32), attributes)})
    for name in (one for one in criteria.goals.names if one not in points.variables):
        points[name] = (POINT, np.median(values[name], axis=0), possible[name].attrs)
    points = with_recorded_goals(points, criteria.goals.document())
    measured = already_run(features(rows), rows.grid.calibration)
    following = _most_telling(wins, runs.any(axis=0), measured, factors)
    return points.assign_attrs({MEASURE_NEXT: following})


def _possible(
    points: xr.Dataset,
    rows: Rows,
    predicted: Mapping[str, np.ndarray],
    factors: Mapping[str, np.ndarray],
) -> xr.Dataset:
    """What the goals name, along `DRAW` too wherever it is uncertain.

    A value that the points hold, such as a replayed percentile, goes before the formula's.
    """
    goals, config = rows.grid.goals, row_configuration(rows)
    formulas = {*rows.grid.derived, *goals.formulas(rows.grid.derived)}
    inputs = [name.lower() for name in goal_inputs(goals, rows.grid.derived)]
    moved, exact = {}, []
    for name in (one for one in inputs if one in points or one in predicted):
        value = points[name].values if name in points else predicted[name]
        if rule := rule_for(name):
            time, power = rule
            moved[name] = value * factors[time] ** power
        elif name in NEED_A_RUN:
            exact.append(name)
    if exact:
        warn(f"the error model does not cover {listed(exact)}, so the chances take that as exact.")
    if config.derived is not None:
        with on_numpy():
            moved |= config.derived(config, {**predicted, **moved})
    shape = factors["tpot"].shape
    stale = [name for name in formulas if name in points]
    absent = {
        n: (POINT, predicted[n]) for n in ("status", *inputs) if n in predicted and n not in points
    }
    return (
        points.drop_vars(stale)
        .assign(absent)
        .assign({
            name: ((DRAW, POINT), np.broadcast_to(value, shape), result_attributes(name, rows.grid))
            for name, value in moved.items()
        })
        .assign_coords({DRAW: np.arange(shape[0])})
    )  # fmt: skip


def _criteria(possible: xr.Dataset, goals: Goals) -> tuple[Criteria, dict[str, Any]]:
    """The checked goals, and what they name as numbers by draw and point."""
    goals = with_exact_names(goals, list(map(str, possible.variables)))
    pairs = {name: encoded(name, possible.variables[name]) for name in (*goals.names, "status")}
    sizes = {name: possible.sizes[name] for name in (DRAW, POINT)}
    values = {name: numbers.set_dims(sizes).values for name, (_, numbers) in pairs.items()}
    return check_goals(goals, {name: quantity for name, (quantity, _) in pairs.items()}), values


def _wins(scores: np.ndarray) -> np.ndarray:
    """Each point's share of the win in each draw. Points that tie split it."""
    best = np.isfinite(scores) & (scores == scores.min(axis=1, keepdims=True))
    return best / best.sum(axis=1, keepdims=True).clip(min=1)


def _most_telling(
    wins: np.ndarray, runs: np.ndarray, measured: np.ndarray, factors: Mapping[str, np.ndarray]
) -> int:
    """The point whose measured times leave the least entropy in which point wins, if any does.

    Only a point with a chance to win is worth a benchmark, unless none has one. One that was
    `measured` before comes last.
    """
    chances = wins.mean(axis=0)
    likely = np.flatnonzero(chances >= chances.max() / 20 if chances.any() else runs)
    outcomes = np.column_stack([wins[:, chances > 0], (1 - wins.sum(axis=1)).clip(min=0)])

    def entropy_after(point: int) -> float:
        cell = np.zeros(len(wins), int)
        for time, bins in OUTCOME_BINS.items():
            ranks = factors[time][:, point].argsort().argsort()
            cell = cell * bins + ranks * bins // len(wins)
        joint = np.equal.outer(np.unique(cell), cell) @ outcomes / len(wins)
        return float(special.entr(joint).sum() - special.entr(joint.sum(axis=1)).sum())

    ranked = sorted(
        likely.tolist(), key=lambda at: (measured[at], round(entropy_after(at), 6), -chances[at])
    )
    return ranked[0] if ranked else 0
