"""One role of a composed task: its calls, and the front of its grid in success, time and cost."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT
from sweep.errors import SweepError, at, quoted, unknown
from sweep.grid.goals import Goals
from sweep.grid.units import quantity
from sweep.pareto.dominance import undominated
from sweep.planning.subgrids import Subgrid, SubgridKind
from sweep.search.grid.exhaustive import Effort, GridSearch, Outcome

ROLES = SubgridKind("roles", ("calls", "order", "stage", "subject_to"), "[roles.planner]")
ORDERS = ("serial", "parallel")
MOST_CALLS = 1e6


class TaskResults(NamedTuple):
    """The success, seconds and dollars of each way to fill one role, or several together."""

    success: np.ndarray
    time: np.ndarray
    cost: np.ndarray


@dataclass(frozen=True)
class Role:
    name: str
    calls: float
    order: str
    stage: str | None  # roles that name the same stage work side by side
    search: GridSearch

    def front(self) -> tuple[Outcome, TaskResults]:
        """The role's best configurations, and the results of all its calls on each."""
        outcome = self.search.outcome()
        call = _one_call(outcome.front)
        kept = undominated(np.transpose([-call.success, call.time, call.cost]))
        results = TaskResults(
            success=call.success[kept] ** self.calls,
            time=call.time[kept] * (self.calls if self.order == "serial" else 1),
            cost=call.cost[kept] * self.calls,
        )
        return outcome._replace(front=outcome.front.isel({POINT: kept})), results


def read_role(subgrid: Subgrid, effort: Effort) -> Role:
    if subgrid.name == "task":
        raise SweepError(f"{subgrid.place}: the whole is called task. Give the role another name.")
    calls, order = subgrid.read("calls", _calls, 1.0), subgrid.read("order", _order, "serial")
    stage, grid, limits = subgrid.read("stage", _stage, None), subgrid.grid(), subgrid.limits
    if "task" in grid.axes and any(grid.axes["task"].values):
        goals = Goals(("task_success",), ("task_time", "task_cost"))
    else:
        # Cost is by the token, so it ranks only calls of equal length.
        goals = Goals(("quality",), ("latency", "cost"), per=("output_tokens",))
    with at(subgrid.place):
        search = GridSearch(
            grid, replace(goals, subject_to=limits.subject_to, functions=limits.functions), effort
        )
    return Role(subgrid.name, calls, order, stage, search)


def _one_call(front: xr.Dataset) -> TaskResults:
    def column(name: str) -> np.ndarray:
        return front[name].values.astype(float)

    if "task_success" in front:
        return TaskResults(column("task_success"), column("task_time"), column("task_cost"))
    dollars = column("cost") * column("output_tokens") / 1e6
    return TaskResults(column("quality"), column("latency"), dollars)


def _calls(value: object) -> float:
    calls = quantity(value, "1")
    if not 1 <= calls <= MOST_CALLS:
        raise SweepError(f"{calls:g} is out of range. Give from 1 to {MOST_CALLS:g} calls.")
    return calls


def _order(value: object) -> str:
    order = str(value).strip().lower()
    if order not in ORDERS:
        raise unknown("order", str(value), ORDERS)
    return order


def _stage(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise SweepError(f'{quoted(value)} will not do. Give a name or a number, like "review".')
    return str(value).strip().lower().removesuffix(".0")
