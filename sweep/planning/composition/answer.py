"""Compose a task from end to end: each role's front, their best combinations, and the dataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT, result_attributes
from sweep.dataset.provenance import with_provenance, without_tags
from sweep.errors import SweepError
from sweep.grid.goals import Goals
from sweep.pareto.attributes import count_attributes, with_goals_recorded
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.no_answer import no_answer
from sweep.pareto.running_front import Block, PartialFront, block_front
from sweep.pareto.warnings import warn_of_prices, warn_of_thinking, warn_of_unscored
from sweep.planning.composition.role_combinations import (
    QUANTITIES,
    TASK_GOALS,
    RoleCombinations,
    best_combinations,
)
from sweep.planning.composition.roles import TaskResults, read_role
from sweep.planning.subgrids import Subgrids
from sweep.search.grid.exhaustive import Effort, Outcome


def composed_front(given: Subgrids, goals: Goals, effort: Effort) -> xr.Dataset:
    """`goals` are those of the whole task."""
    criteria = _criteria(goals)
    roles = [read_role(subgrid, effort) for subgrid in given.subgrids]
    found = {role.name: role.front() for role in roles}
    outcomes = {name: outcome for name, (outcome, _) in found.items()}
    results = {name: own for name, (_, own) in found.items()}

    combinations = best_combinations(roles, results, effort.thin)
    places, why_empty = np.zeros(0, int), _why_roles_are_empty(outcomes)
    if combinations.size:
        whole = Block(combinations.columns(), (slice(0, combinations.size),), (combinations.size,))
        filtered = block_front(whole, criteria, PartialFront.none(criteria).front)
        places = filtered.front.places
        if filtered.miss is not None:
            nearest = _dataset(
                combinations.take(np.array([filtered.miss.place])), outcomes, results
            )
            why_empty = no_answer(criteria, filtered.miss, nearest)
    best = combinations.take(places)
    _warn(best, outcomes)
    front = with_provenance(_dataset(best, outcomes, results), {}, given.common.title)
    return with_goals_recorded(front, criteria.goals, _counts(outcomes), why_empty)


def _criteria(goals: Goals) -> Criteria:
    """Refuse a goal that a worse role would help, such as a floor on cost.

    Only each role's front is combined, so the answer to such a goal would be missed.
    """
    if not goals.objectives:
        goals = replace(goals, maximize=TASK_GOALS.maximize, minimize=TASK_GOALS.minimize)
    strays = [name for name in goals.names if name.lower() not in QUANTITIES]
    if goals.per or strays:
        raise SweepError(
            f"{(strays or ['per'])[0]} is not a goal of a composed task, which has "
            f"{', '.join(QUANTITIES)}. Put other limits in a role's own subject_to."
        )
    criteria = check_goals(goals, QUANTITIES)
    goals = criteria.goals
    directions = [(name, ">" if name in goals.maximize else "<") for name in goals.objectives]
    directions += [(one.name, one.comparison[0]) for one in goals.subject_to]
    for name, direction in directions:
        if direction != (">" if name in TASK_GOALS.maximize else "<"):
            mend = (
                "Maximize it, or use >="
                if name in TASK_GOALS.maximize
                else "Minimize it, or use <="
            )
            raise SweepError(f"a composed task cannot ask for a worse or an exact {name}. {mend}.")
    return criteria


def _why_roles_are_empty(outcomes: Mapping[str, Outcome]) -> str:
    reasons = (f"Role {name}: {one.why_empty}" for name, one in outcomes.items() if one.why_empty)
    return " ".join(reasons)


def _dataset(
    combinations: RoleCombinations,
    outcomes: Mapping[str, Outcome],
    results: Mapping[str, TaskResults],
) -> xr.Dataset:
    variables = {
        name: xr.Variable(POINT, values, result_attributes(name))
        for name, values in combinations.columns().items()
    }
    coordinates = {}
    for role, outcome in outcomes.items():
        picks = combinations.picks[role]
        for name, labels in without_tags(outcome.front).isel({POINT: picks}).coords.items():
            coordinates[f"{role}_{name}"] = labels.variable
        for name, values in results[role]._asdict().items():
            attributes = {
                "long_name": f"{name.capitalize()} of all the role's calls",
                "units": QUANTITIES[f"task_{name}"].unit,
            }
            variables[f"{role}_{name}"] = xr.Variable(POINT, values[picks], attributes)
    return xr.Dataset(variables, coordinates)


def _warn(combinations: RoleCombinations, outcomes: Mapping[str, Outcome]) -> None:
    warn_of_unscored({model for outcome in outcomes.values() for model in outcome.unscored})
    used = [
        one.front.isel({POINT: np.unique(combinations.picks[name])})
        for name, one in outcomes.items()
    ]
    warn_of_prices(*used)
    for front in used:
        warn_of_thinking(front)


def _counts(outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    """The counts of configurations and statuses in the roles' grids, added up."""
    total, statuses, skipped = (
        np.sum([outcome.counts[key] for outcome in outcomes.values()], axis=0)
        for key in ("configurations", "status_counts", "skipped")
    )
    return count_attributes(total, statuses, skipped)
