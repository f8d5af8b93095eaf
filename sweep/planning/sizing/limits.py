"""The limits of a sizing: those on the configuration itself, and those that a replay decides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.dataset.derived import derived_results, grid_formulas
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at
from sweep.grid.formulas import Formula, needed_for, plain_inputs
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.pareto.criteria import Criteria, Limit, check_goals
from sweep.pareto.quantities import Quantity, grid_quantities
from sweep.replay.derived import with_computed, without_formulas
from sweep.replay.simulation import Tolerance
from sweep.replay.summary import STATISTICS

_REPLAYED = (*STATISTICS, "cache_hit", "preemptions")
_FOUND_BY_SIZING = ("replicas", "prefill_replicas", "request_rate", "goodput")
_EXAMPLE = 'such as "ttft_p99 <= 2 s" or "tpot_p95 <= 50 ms"'


@dataclass(frozen=True)
class Limits:
    criteria: Criteria
    formulas: tuple[Formula, ...]
    fixed: tuple[Limit, ...]  # whatever the traffic, as on `quality` or `chips`
    replayed: tuple[Limit, ...]
    inputs: tuple[str, ...]  # the results of a replay that the `replayed` limits rest on

    @property
    def bounds_waiting(self) -> bool:
        """Whether a queue that keeps growing would break one of them."""
        return any(name.startswith(("ttft", "latency")) for name in self.inputs)

    @property
    def tolerances(self) -> dict[str, Tolerance]:
        """What lets a replay stop as soon as it is sure to fail."""
        found: dict[str, Tolerance] = {}
        for limit in self.replayed:
            time, level = STATISTICS.get(limit.name, ("", None))
            if level and limit.constraint.comparison in ("<", "<="):
                found.setdefault(time, Tolerance(limit.bound, 1 - level / 100))
        return found

    def columns(self, results: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """`results` with every expression among the limits computed."""
        return {
            name: np.asarray(one) for name, one in with_computed(results, self.formulas).items()
        }

    def missed(self, results: Mapping[str, float]) -> dict[Limit, float]:
        """The `replayed` limits that one replay's results break, each with its value."""
        columns = self.columns(results)
        broken = [limit for limit in self.replayed if not _holds(limit, columns[limit.name])]
        return {limit: float(columns[limit.name]) for limit in broken}


def _holds(limit: Limit, value: np.ndarray) -> bool:
    """Where every answer is one token there is no `tpot`, and so no limit on it to break."""
    no_such_time = limit.name in STATISTICS and np.isnan(value)
    return bool(no_such_time or limit.holds(value))


def excess(limit: Limit, values: Any) -> Any:
    """By what share of its bound a limit is missed; 0 where it holds."""
    distance = np.abs(values - limit.bound) / (abs(limit.bound) or 1.0)
    return np.where(limit.holds(np.asarray(values)), 0.0, np.nan_to_num(distance, nan=np.inf))


def read_limits(grid: Grid) -> Limits:
    """The grid's `subject_to`, checked."""
    goals = Goals(
        subject_to=grid.goals.subject_to, per=grid.goals.per, functions=grid.goals.functions
    )
    units = {name: result.unit for name, result in (RESULTS | derived_results(grid)).items()}
    quantities = {
        name: Quantity(name, units.get(name) or "1") for name in (*units, *_FOUND_BY_SIZING)
    }
    criteria = check_goals(goals, quantities | grid_quantities(without_formulas(grid)))
    formulas = {formula.name: formula for formula in grid_formulas(grid)}
    fixed: list[Limit] = []
    replayed: list[Limit] = []
    inputs = []
    for limit in criteria.limits:
        own = plain_inputs(needed_for([limit.name], formulas)) or (limit.name,)
        with at("subject_to"):
            needing_a_run = [name for name in own if _needs_a_replay(name)]
        inputs += needing_a_run
        (replayed if needing_a_run else fixed).append(limit)
    if not set(inputs) & STATISTICS.keys():
        raise SweepError(
            f"subject_to: no time is limited, so any fleet would do. Add one, {_EXAMPLE}."
        )
    used = needed_for(criteria.goals.names, formulas)
    return Limits(criteria, used, tuple(fixed), tuple(replayed), tuple(dict.fromkeys(inputs)))


def _needs_a_replay(name: str) -> bool:
    result = RESULTS.get(name)
    if name in _FOUND_BY_SIZING or (result and (result.gains_with_load or result.needs == "size")):
        raise SweepError(
            f"{name} follows from the sizing, so it cannot be a limit. Limit what a user sees, "
            f"{_EXAMPLE}, and choose among the answers. For spare room, raise workload_scale."
        )
    if result and result.needs_a_run and name not in _REPLAYED:
        raise SweepError(f"a replay gives no {name} to confirm. Limit a time, {_EXAMPLE}.")
    return name in _REPLAYED
