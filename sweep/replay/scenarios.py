"""From configurations to what a replay needs of each: a fleet, a demand, and a status."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweep.compute.points import compute_points, row_configuration
from sweep.dataset.masking import with_derived
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.physics.arrays import on_numpy
from sweep.physics.predict import mask_unscored, resolved
from sweep.physics.records.configuration import Configuration
from sweep.physics.records.flags import STATUSES
from sweep.replay.derived import with_setting_values, without_formulas
from sweep.replay.requests import MOST_USERS, Demand, Requests, changes_prompts
from sweep.replay.scheduler.state import ROUTINGS
from sweep.replay.simulation import Fleet
from sweep.replay.step_tables import tabulate

PREFILL_LOAD = 0.6
"""The mean load of a prefill pool whose size is not given."""

# The formulas judge these by the mean request. A replay judges them by the requests themselves.
_JUDGED_HERE = ("ok", "overloaded", "cache_does_not_fit", "context_too_long")


@dataclass(frozen=True)
class Scenario:
    fleet: Fleet
    demand: Demand
    fault: str  # a status that holds whatever the requests are, or "ok"
    utilization: float
    predicted: dict[str, float]  # what the formulas say of one replica
    hits_by_formula: bool  # the demand's `prefix_hit` is theirs, for want of conversations

    @property
    def settings(self) -> dict[str, float]:
        """The numbers behind the settings that the grid's formulas use."""
        own = {name: value for name, value in self.predicted.items() if name in SETTINGS}
        return own | {"replicas": self.fleet.replicas}

    def status(self, requests: Requests) -> str:
        """An engine refuses a request that it cannot hold, so one is enough to fail a replay."""
        if self.fault != "ok":
            return self.fault
        if requests.longest > self.demand.context:
            return "context_too_long"
        prefiller = self.fleet.prefill_worker
        fits = self.fleet.replica.holds(requests.longest) and (
            prefiller is None or prefiller.holds(requests.input_tokens.max() + 1)
        )
        return "ok" if fits else "cache_does_not_fit"


def scenarios(rows: Rows) -> list[Scenario]:
    given = row_configuration(replace(rows, grid=without_formulas(rows.grid)))
    predicted = compute_points(given, rows.count, masked=False)
    with on_numpy():
        predicted = with_setting_values(with_derived(given, mask_unscored(given, predicted)))
        config = resolved(given)
    replicas = tabulate(config, rows.count)
    prefillers = tabulate(config, rows.count, prefill_pool=True) if config.disaggregated else []
    found = []
    for number, worker in enumerate(replicas):
        row = _Row(rows, config, number)
        results = {name: row.of(values) for name, values in predicted.items()}
        count = int(row.setting("replicas") or 1)
        fleet = Fleet(worker, count, row.setting("routing") or ROUTINGS[0])
        if row.setting("batching") == "disaggregated":
            busy = (results["chips"] - worker.chips) * count / prefillers[number].chips
            workers = int(row.setting("prefill_replicas") or max(np.ceil(busy / PREFILL_LOAD), 1))
            fleet = replace(fleet, prefill_worker=prefillers[number], prefill_replicas=workers)
        demand = _demand(row, count)
        if by_formula := _reuse_is_only_a_curve(row, demand):
            demand = demand._replace(prefix_hit=results["cache_hit"])
        fault = _fault(row, demand, STATUSES[int(results["status"])])
        utilization = row.of(config.utilization)
        found.append(Scenario(fleet, demand, fault, utilization, results, by_formula))
    return found


@dataclass(frozen=True)
class _Row:
    rows: Rows
    config: Configuration
    number: int

    def setting(self, name: str) -> Any:
        return self.rows.value(name, self.number)

    def of(self, values: Any) -> float:
        return float(values[self.number] if np.ndim(values) else values or 0.0)


def _demand(row: _Row, replicas: int) -> Demand:
    traffic, workload = row.config.traffic, row.setting("workload")
    rate, scale = row.of(traffic.request_rate) * replicas, row.setting("workload_scale") or 1.0
    if workload and workload.rate and row.setting("request_rate"):
        scale = rate / workload.rate
    return Demand(
        workload=workload,
        scale=float(f"{scale:.12g}"),
        rate=float(f"{rate:.12g}"),
        users=0 if rate or workload else max(round(row.of(traffic.batch)), 1) * replicas,
        input_tokens=row.of(traffic.input_tokens),
        output_tokens=row.of(traffic.output_tokens),
        input_cv=row.of(traffic.input_cv),
        output_cv=row.of(traffic.output_cv),
        arrival_cv=row.of(traffic.arrival_cv),
        prefix_hit=row.setting("prefix_hit"),
        cached_tokens=max(row.setting("cached_tokens"), row.setting("shared_tokens")),
        context=row.of(row.config.model.max_context),
    )


def _reuse_is_only_a_curve(row: _Row, demand: Demand) -> bool:
    """A preset has hit rates but no conversations, and so has a log whose prompts are changed."""
    if row.setting("prefix_hit") is not None or not (demand.workload and demand.workload.hit_rates):
        return False
    return not demand.has_log or changes_prompts(demand)


def _fault(row: _Row, demand: Demand, status: str) -> str:
    if status not in _JUDGED_HERE:
        return status
    batching = row.setting("batching")
    has_tiers = row.setting("host_cache") or row.setting("disk_cache")
    replayable = (
        batching in ("continuous", "disaggregated")
        and not (batching == "disaggregated" and demand.users)
        and not (has_tiers and _reuse_is_only_a_curve(row, demand))
        and row.setting("strategy") == "single"
        and row.setting("task") is None
        and row.setting("burst") == 0
        and demand.users <= MOST_USERS
    )
    return "ok" if replayable else "not_replayable"
