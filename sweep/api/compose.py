"""`compose`: the front of a task that several models share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT, result_attributes
from sweep.dataset.provenance import with_provenance, without_tags
from sweep.errors import SweepError
from sweep.grid.goals import GoalArgument, Goals
from sweep.grid.source import GridSource
from sweep.pareto.attributes import count_attributes, with_goals_recorded
from sweep.pareto.criteria import Criteria, check_goals
from sweep.pareto.no_answer import no_answer
from sweep.pareto.running_front import Block, PartialFront, block_front
from sweep.pareto.warnings import warn_of_prices, warn_of_thinking, warn_of_unscored
from sweep.planning.role_combinations import QUANTITIES, WHOLE, RoleCombinations, best_combinations
from sweep.planning.roles import ROLES, Figures, read_role
from sweep.planning.subgrids import read_subgrids
from sweep.search.grid.exhaustive import Effort, Outcome, checked_thin


def compose(
    grid: GridSource = None,
    *,
    maximize: GoalArgument = None,
    minimize: GoalArgument = None,
    subject_to: GoalArgument = None,
    thin: float | None = None,
    **settings: Any,
) -> xr.Dataset:
    """The exact front in `task_success`, `task_time` and `task_cost` of several roles together.

    `grid` is a TOML file or a dict, with a `[roles.NAME]` table for each role: its settings, its
    `calls`, their `order`, its `stage` and its own `subject_to`. A keyword setting holds for every
    role, and one such as `planner_model` for one. Each point gives a role's settings and figures
    under such names. With no answer, the front is empty and `attrs["no_answer"]` says why.
    """
    given, effort = read_subgrids(grid, settings, ROLES), Effort(thin=checked_thin(thin))
    criteria = _criteria(given.common.goals.overridden(maximize, minimize, subject_to))
    roles = [read_role(part, effort) for part in given.parts]
    found = {role.name: role.front() for role in roles}
    outcomes = {name: outcome for name, (outcome, _) in found.items()}
    figures = {name: own for name, (_, own) in found.items()}

    teams = best_combinations(roles, figures, effort.thin)
    places, why_empty = np.zeros(0, int), _unfilled(outcomes)
    if teams.size:
        whole = Block(teams.columns(), (slice(0, teams.size),), (teams.size,))
        sifted = block_front(whole, criteria, PartialFront.none(criteria).front)
        places = sifted.front.places
        if sifted.miss is not None:
            nearest = _dataset(teams.take(np.array([sifted.miss.place])), outcomes, figures)
            why_empty = no_answer(criteria, sifted.miss, nearest)
    best = teams.take(places)
    _warn(best, outcomes)
    front = with_provenance(_dataset(best, outcomes, figures), {}, given.common.title)
    return with_goals_recorded(front, criteria.goals, _counts(outcomes), why_empty)


def _criteria(goals: Goals) -> Criteria:
    """Only goals that a better role cannot spoil, since worse ones are never combined."""
    if not goals.objectives:
        goals = replace(goals, maximize=WHOLE.maximize, minimize=WHOLE.minimize)
    strays = [name for name in goals.names if name.lower() not in QUANTITIES]
    if goals.per or strays:
        raise SweepError(
            f"{(strays or ['per'])[0]} is not a goal of a composed task, which has "
            f"{', '.join(QUANTITIES)}. Put other limits in a role's own subject_to."
        )
    criteria = check_goals(goals, QUANTITIES)
    goals = criteria.goals
    wishes = [(name, ">" if name in goals.maximize else "<") for name in goals.objectives]
    wishes += [(one.name, one.comparison[0]) for one in goals.subject_to]
    for name, direction in wishes:
        if direction != (">" if name in WHOLE.maximize else "<"):
            mend = "Maximize it, or use >=" if name in WHOLE.maximize else "Minimize it, or use <="
            raise SweepError(f"a composed task cannot ask for a worse or an exact {name}. {mend}.")
    return criteria


def _unfilled(outcomes: Mapping[str, Outcome]) -> str:
    reasons = (f"Role {name}: {one.why_empty}" for name, one in outcomes.items() if one.why_empty)
    return " ".join(reasons)


def _dataset(
    teams: RoleCombinations, outcomes: Mapping[str, Outcome], figures: Mapping[str, Figures]
) -> xr.Dataset:
    variables = {
        name: xr.Variable(POINT, values, result_attributes(name))
        for name, values in teams.columns().items()
    }
    coordinates = {}
    for role, outcome in outcomes.items():
        picks = teams.picks[role]
        for name, labels in without_tags(outcome.front).isel({POINT: picks}).coords.items():
            coordinates[f"{role}_{name}"] = labels.variable
        for name, values in figures[role]._asdict().items():
            attributes = {
                "long_name": f"{name.capitalize()} of all the role's calls",
                "units": QUANTITIES[f"task_{name}"].unit,
            }
            variables[f"{role}_{name}"] = xr.Variable(POINT, values[picks], attributes)
    return xr.Dataset(variables, coordinates)


def _warn(teams: RoleCombinations, outcomes: Mapping[str, Outcome]) -> None:
    warn_of_unscored({model for outcome in outcomes.values() for model in outcome.unscored})
    used = [one.front.isel({POINT: np.unique(teams.picks[name])}) for name, one in outcomes.items()]
    warn_of_prices(*used)
    for front in used:
        warn_of_thinking(front)


def _counts(outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    """Of the roles' grids, added up."""
    total, statuses, skipped = (
        np.sum([outcome.counts[key] for outcome in outcomes.values()], axis=0)
        for key in ("configurations", "status_counts", "skipped")
    )
    return count_attributes(total, statuses, skipped)
