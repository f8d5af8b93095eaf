"""The results of replaying one scenario."""

from collections.abc import Sequence

import numpy as np

from sweep.dataset.results import RESULTS
from sweep.grid.goals import Constraint
from sweep.physics.records.flags import STATUSES
from sweep.replay import summary
from sweep.replay.requests import Requests
from sweep.replay.scenarios import Scenario
from sweep.replay.simulation import Timings

FROM_FORMULAS = tuple(
    name
    for name, result in RESULTS.items()
    if not result.needs_a_run and name not in ("status", "chips", "kv_memory", "memory_margin")
)
"""Results that do not depend on the traffic, so that a replay passes them on as they are."""

REPLAYED = (*summary.STATISTICS, "throughput", "cost", "cache_hit", "preemptions", "goodput")


def unreplayed(scenario: Scenario, status: str) -> dict[str, float]:
    """Every result, with NaN for those that need a replay."""
    fleet, predicted = scenario.fleet, scenario.predicted
    return (
        {name: predicted[name] for name in FROM_FORMULAS if name in predicted}
        | dict.fromkeys(REPLAYED, np.nan)
        | {"status": STATUSES.index(status), "chips": fleet.chips / fleet.replicas}
    )


def replayed(
    scenario: Scenario, requests: Requests, timings: Timings, limits: Sequence[Constraint]
) -> dict[str, float]:
    """`throughput` and `chips` are those of one replica, as they are in the formulas."""
    fleet, rate = scenario.fleet, summary.output_rate(timings, requests)
    return (
        unreplayed(scenario, "ok")
        | summary.statistics(timings, requests, requests.counted)
        | {
            "throughput": rate / fleet.replicas,
            "cost": fleet.dollars_an_hour / (3600 * scenario.utilization) / rate * 1e6,
            "cache_hit": summary.cache_hit(timings, requests),
            "preemptions": timings.preemptions,
            "goodput": summary.goodput(timings, requests, limits),
        }
    )
