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
from sweep.planning.subgrids import Kind, Subgrid
from sweep.search.grid.exhaustive import Effort, GridSearch, Outcome

ROLES = Kind("roles", ("calls", "order", "stage", "subject_to"), "[roles.planner]")
ORDERS = ("serial", "parallel")
MOST_CALLS = 1e6


class Figures(NamedTuple):
    """Of some ways to fill one role, or several."""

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

    def front(self) -> tuple[Outcome, Figures]:
        outcome = self.search.outcome()
        call = _one_call(outcome.front)
        kept = undominated(np.transpose([-call.success, call.time, call.cost]))
        figures = Figures(
            success=call.success[kept] ** self.calls,
            time=call.time[kept] * (self.calls if self.order == "serial" else 1),
            cost=call.cost[kept] * self.calls,
        )
        return outcome._replace(front=outcome.front.isel({POINT: kept})), figures


def read_role(part: Subgrid, effort: Effort) -> Role:
    if part.name == "task":
        raise SweepError(f"{part.place}: the whole is called task. Give the role another name.")
    calls, order = part.read("calls", _calls, 1.0), part.read("order", _order, "serial")
    stage, grid, limits = part.read("stage", _stage, None), part.grid(), part.limits
    if "task" in grid.axes and any(grid.axes["task"].values):
        goals = Goals(("task_success",), ("task_time", "task_cost"))
    else:
        # Cost is by the token, so it ranks only calls of equal length.
        goals = Goals(("quality",), ("latency", "cost"), per=("output_tokens",))
    with at(part.place):
        search = GridSearch(grid, replace(goals, subject_to=limits.subject_to), effort)
    return Role(part.name, calls, order, stage, search)


def _one_call(front: xr.Dataset) -> Figures:
    def column(name: str) -> np.ndarray:
        return front[name].values.astype(float)

    if "task_success" in front:
        return Figures(column("task_success"), column("task_time"), column("task_cost"))
    dollars = column("cost") * column("output_tokens") / 1e6
    return Figures(column("quality"), column("latency"), dollars)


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
