"""A gradient search from end to end: survey, scout, refine, and check with the exact model."""

import numpy as np
import pandas as pd
import xarray as xr

from sweep.dataset.labels import POINT, point_dataset
from sweep.dataset.provenance import with_provenance
from sweep.errors import SweepError
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.pareto.criteria import Criteria, check_goals, with_objectives
from sweep.pareto.dataset_front import dataset_front
from sweep.pareto.dominance import members
from sweep.pareto.quantities import grid_quantities
from sweep.search.gradient import starts
from sweep.search.gradient.descent import Climber, Descents, Pace
from sweep.search.gradient.landscape import Columns, Landscape, exact_results
from sweep.search.gradient.merit import STEERED_BY, Merit
from sweep.search.gradient.space import Space, check_searchable
from sweep.search.gradient.starts import Visited

_SEED = 0
_SCOUTING = Pace(steps=100, first_step=0.15)
_CROSSING = Pace(steps=80, first_step=0.02)
_POLISHING = Pace(steps=200, first_step=0.05)
_FILLING = Pace(steps=60, first_step=0.03)
_FILLING_ROUNDS = 3


def gradient_front(grid: Grid, goals: Goals) -> xr.Dataset:
    """The front over every interval and every combination of the listed values.

    It has the form of any front. The same grid and goals always give the same answer.
    """
    check_searchable(grid)
    quantities, random = grid_quantities(grid), np.random.default_rng(_SEED)
    criteria = check_goals(goals, quantities)
    if continuous := [name for name in criteria.goals.per if name in grid.intervals]:
        raise SweepError(
            f"per: {continuous[0]} is an interval, which has no groups. Give it a list of values."
        )
    landscape = Landscape(Space.of(grid, criteria.limits))
    combinations, places = starts.survey(landscape.space, random)
    sample = landscape.over(combinations, (*quantities, *STEERED_BY))(places)
    criteria = check_goals(_with_defaults(criteria, sample, grid), quantities)

    climber = Climber(landscape, Merit.of(criteria, sample))
    surveyed = _visited(climber.merit, combinations, places, sample)
    hopeful = climber.merit.hopeful(sample, set(grid.intervals))
    worthwhile = np.isin(combinations, combinations[hopeful])
    # The nearest misses tell why a front is empty, or lacks a model.
    candidates = _nearest_of_each(surveyed)
    if worthwhile.any():
        found = _explore(climber, surveyed.take(np.flatnonzero(worthwhile)), random)
        candidates = found.plus(
            candidates.take(~np.isin(candidates.combinations, found.combinations))
        )
    return _checked_front(landscape.space, _distinct(candidates), criteria.goals)


def _with_defaults(criteria: Criteria, sample: Columns, grid: Grid) -> Goals:
    """Quality is a default objective only if some candidate has a score."""
    hopeful = Merit.of(criteria, sample).hopeful(sample, set(grid.intervals))
    scored = bool(np.isfinite(sample["quality"][hopeful]).any())
    return with_objectives(criteria.goals, sample, scored=scored)


def _visited(
    merit: Merit, combinations: np.ndarray, places: np.ndarray, columns: Columns
) -> Visited:
    keys = [np.nan_to_num(columns[name], nan=np.inf) for name in merit.criteria.goals.per]
    groups = np.array(keys, float).reshape(len(keys), len(places)).T
    return Visited(combinations, places, merit.standing(columns), groups)


def _explore(climber: Climber, surveyed: Visited, random: np.random.Generator) -> Visited:
    def ends(descents: Descents, pace: Pace) -> Visited:
        combinations, places, _ = climber.finish(descents, pace)
        columns = climber.landscape.over(combinations, climber.merit.names)(places)
        return _visited(climber.merit, combinations, places, columns)

    found = ends(starts.scouts(surveyed, random), _SCOUTING)
    # Relaxing and rounding again can lose a good whole point that the survey had.
    for front in surveyed.fronts():
        found = found.plus(front)
    if len(climber.merit.criteria.signs) == 1:
        found = found.plus(ends(starts.crossings(found), _CROSSING))
        return found.plus(ends(starts.leaders(found), _POLISHING))
    for _ in range(_FILLING_ROUNDS):
        found = found.plus(ends(starts.gap_fillers(_distinct(found), surveyed), _FILLING))
    return found


def _nearest_of_each(points: Visited) -> Visited:
    each = members(points.combinations[:, None])
    return points.take(np.array([rows[points.standing.shortfall[rows].argmin()] for rows in each]))


def _distinct(points: Visited) -> Visited:
    """Combinations may tie. Within one, a setting that changes nothing would tie without end."""
    standing = points.standing
    keys = np.column_stack(
        [points.combinations, *standing.scores, standing.shortfall, points.groups]
    )
    return points.take(np.sort(np.unique(keys, axis=0, return_index=True)[1]))


def _checked_front(space: Space, candidates: Visited, goals: Goals) -> xr.Dataset:
    rows = space.rows(candidates.combinations, candidates.places)
    points = with_provenance(point_dataset(rows, exact_results(rows)), space.grid)
    front = dataset_front(points, goals)
    # Places that differ only beyond the printed digits have become ties.
    names = {*space.grid.dimensions, *goals.objectives, *goals.per}
    keys = pd.DataFrame({n: front[n].values for n in names}, index=range(front.sizes[POINT]))
    return front.isel({POINT: ~keys.duplicated().to_numpy()})
