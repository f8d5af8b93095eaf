"""A gradient search from end to end: sample, descend, refine, and check with the exact model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from sweep.compute.points import row_results
from sweep.dataset.derived import derived_results
from sweep.dataset.labels import POINT, point_dataset
from sweep.dataset.provenance import with_provenance
from sweep.dataset.results import chosen_results
from sweep.errors import SweepError
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.pareto.criteria import Criteria, check_goals, with_objectives
from sweep.pareto.dataset_front import dataset_front
from sweep.pareto.quantities import grid_quantities
from sweep.physics.records.flags import STATUSES
from sweep.search.gradient import starts
from sweep.search.gradient.descent import Descents, Optimizer, Schedule
from sweep.search.gradient.points import Evaluated, assessed
from sweep.search.gradient.rounding import descend_to_whole_numbers
from sweep.search.gradient.shape_values import with_shapes_as_counts
from sweep.search.gradient.space import Space, check_searchable

_SEED = 0
_FROM_SAMPLE = Schedule(steps=100, first_step=0.15)
_ALONG_LINES = Schedule(steps=80, first_step=0.02)
_FROM_BEST = Schedule(steps=200, first_step=0.05)
_INTO_GAPS = Schedule(steps=60, first_step=0.03)
_GAP_ROUNDS = 3

# No slope leads out of these.
_DEAD_ENDS = [STATUSES.index(name) for name in ("shard_not_possible", "not_supported")]


def gradient_front(grid: Grid, goals: Goals) -> xr.Dataset:
    """The front over every interval and every combination of the listed values.

    It has the form of any front. The same grid and goals always give the same answer.
    """
    random = np.random.default_rng(_SEED)
    optimizer, sample, promising = prepare(grid, goals, random)
    # The nearest misses tell why a front is empty, or lacks a model.
    candidates = sample.nearest_of_each_combination()
    if promising.any():
        found = _explore(optimizer, sample.take(promising), random)
        candidates = found.plus(
            candidates.take(~np.isin(candidates.combinations, found.combinations))
        )
    return _checked_front(optimizer, candidates.distinct())


def prepare(
    grid: Grid, goals: Goals, random: np.random.Generator
) -> tuple[Optimizer, Evaluated, np.ndarray]:
    """The optimiser, a random sample, and a mask of its points whose combination has a chance."""
    check_searchable(grid)
    # With the goals in the grid, the model computes the formulas among them.
    grid = with_shapes_as_counts(replace(grid, goals=goals))
    quantities = grid_quantities(grid)
    criteria = check_goals(goals, quantities)
    if continuous := [name for name in criteria.goals.per if name in grid.intervals]:
        raise SweepError(
            f"per: {continuous[0]} is an interval, which has no groups. Give it a list of values."
        )
    space = Space.of(grid, criteria.limits)
    combinations, positions = starts.random_sample(space, random)
    found = space.evaluate(combinations, positions)
    # Quality is a default objective only if some candidate has a score.
    scored = bool(np.isfinite(found["quality"][_has_a_chance(criteria, found, grid)]).any())
    criteria = check_goals(with_objectives(criteria.goals, found, scored=scored), quantities)
    optimizer = Optimizer.of(space, criteria, found)
    promising = np.isin(combinations, combinations[_has_a_chance(criteria, found, grid)])
    return optimizer, assessed(optimizer, combinations, positions, found), promising


def _has_a_chance(criteria: Criteria, found: Mapping[str, np.ndarray], grid: Grid) -> np.ndarray:
    """False where no move along an interval can help."""
    tests = [~np.isin(found["status"], _DEAD_ENDS)]
    tests += [~np.isnan(found[name]) for name in criteria.signs]
    for limit in criteria.limits:
        listed = limit.name in SETTINGS and limit.name not in grid.intervals
        tests.append(limit.holds(found[limit.name]) if listed else ~np.isnan(found[limit.name]))
    return np.logical_and.reduce(tests)


def _explore(optimizer: Optimizer, sample: Evaluated, random: np.random.Generator) -> Evaluated:
    def ends(descents: Descents, schedule: Schedule) -> Evaluated:
        combinations, positions, *_ = descend_to_whole_numbers(optimizer, descents, schedule)
        results = optimizer.space.evaluate(combinations, positions)
        return assessed(optimizer, combinations, positions, results)

    found = ends(starts.from_sample(sample, random), _FROM_SAMPLE)
    # Relaxing and rounding again can lose a good whole point that the sample had.
    for front in sample.fronts():
        found = found.plus(front)
    if len(optimizer.criteria.signs) == 1:
        found = found.plus(ends(starts.along_lines(found, optimizer.space), _ALONG_LINES))
        return found.plus(ends(starts.from_best(found), _FROM_BEST))
    for _ in range(_GAP_ROUNDS):
        found = found.plus(ends(starts.into_gaps(found.distinct(), sample), _INTO_GAPS))
    return found


def _checked_front(optimizer: Optimizer, candidates: Evaluated) -> xr.Dataset:
    """Rebuild each candidate from its printed settings, and compute it as `evaluate` would."""
    grid, goals = optimizer.space.grid, optimizer.criteria.goals
    rows = optimizer.space.rows(candidates.combinations, candidates.positions)
    results = row_results(rows)
    public = {name: results[name] for name in chosen_results(None, results, derived_results(grid))}
    front = dataset_front(with_provenance(point_dataset(rows, public), grid), goals)
    # Positions that differ only beyond the printed digits have become ties.
    names = {*grid.dimensions, *goals.objectives, *goals.per}
    keys = pd.DataFrame({n: front[n].values for n in names}, index=range(front.sizes[POINT]))
    return front.isel({POINT: ~keys.duplicated().to_numpy()})
