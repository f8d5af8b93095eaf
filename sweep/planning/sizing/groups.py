"""Size each chip apart from the others, so that every core has work and every chip an answer."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sweep.catalog.api_prices import ApiPrice
from sweep.dataset.derived import grid_formulas
from sweep.errors import SweepError
from sweep.grid.rows import grid_rows
from sweep.planning.sizing import bills, reasons
from sweep.planning.sizing.cheapest import Confirmed, cheapest, headroom
from sweep.planning.sizing.question import Question
from sweep.planning.sizing.reasons import Reason
from sweep.planning.sizing.screen import Screened
from sweep.planning.sizing.trials import MOST_REPLICAS, Candidate, Counts
from sweep.replay.derived import with_computed
from sweep.replay.results import replayed
from sweep.replay.scenarios import scenarios
from sweep.replay.summary import STATISTICS

FEWEST_REPLAYED, MOST_REPLAYED = 12, 512
REQUESTS_TO_SPEND = 1_000_000
"""Between those bounds, as many of a chip's configurations meet the busiest hour as this buys."""

LONG_SHOTS = 0.25
"""Beside them, this share again of those that the formulas expect to miss a limit."""

HOPELESS = 1.0
"""Where not all can be replayed, none is that misses a limit by this share even when it is idle."""


class Sized(NamedTuple):
    place: int  # in the grid
    peak: Counts
    hourly: list[Counts]
    results: dict[str, float]
    api_price: ApiPrice | None


class GroupOutcome(NamedTuple):
    sized: list[Sized]
    reason: Reason | None  # why there is none
    replayed: int  # configurations


def group_names(question: Question) -> list[str]:
    """The settings that have an answer for each of their values."""
    for name in question.limits.criteria.goals.per:
        if name not in question.grid.axes:
            raise SweepError(f"per: a sizing groups only by settings, and {name} is none. Drop it.")
    wanted = ("model", "hardware", *question.limits.criteria.goals.per)
    return [name for name in question.grid.dimensions if name in wanted]


def group_places(question: Question) -> list[np.ndarray]:
    grid, names = question.grid, group_names(question)
    axes = [grid.dimensions.index(name) for name in names]
    places = np.moveaxis(np.arange(grid.size).reshape(grid.shape), axes, range(len(axes)))
    return list(places.reshape(int(np.prod(places.shape[: len(axes)])), -1))


def _rests_on_guess(confirmed: Confirmed) -> bool:
    candidate = confirmed.candidate
    return (
        candidate.scenario.hits_by_formula and confirmed.peak.replicas != candidate.guess.replicas
    )


@dataclass(frozen=True)
class GroupSizer:
    question: Question
    screened: Screened
    groups: list[np.ndarray]
    demand: float  # requests a second in the busiest hour
    hour_length: int  # requests in it

    def __call__(self, group: int, _: None = None) -> GroupOutcome:
        """The cheapest that can be launched, and before it any cheaper one that cannot."""
        places = self.groups[group]
        launchable = self.screened.launchable[places]
        kinds = [one for one in (places[launchable], places[~launchable]) if len(one)]
        sized: list[Sized] = []
        why, count = [], 0
        for kind in kinds:
            candidates = self._candidates(kind)
            ceiling = min((one.results["monthly_fixed"] for one in sized), default=np.inf)
            found = self._cheapest(kind, candidates, ceiling / bills.HOURS_A_MONTH)
            count += sum(bool(candidate.outcomes) for candidate in candidates)
            if isinstance(found, Confirmed):
                sized.append(self._described(found))
            elif found is not None:
                why.append(found)
        return GroupOutcome(sized, None if sized else min(why), count)

    def _candidates(self, places: np.ndarray) -> list[Candidate]:
        budget = int(np.clip(REQUESTS_TO_SPEND / self.hour_length, FEWEST_REPLAYED, MOST_REPLAYED))
        serving, others = self.screened.ranked(places, self.demand)
        serving = serving[:budget]
        spare = max(budget - len(serving), int(budget * LONG_SHOTS))
        if len(others) > spare:
            hopeful = np.count_nonzero(self.screened.idle_excess[others] < HOPELESS)
            spare = min(spare, max(int(hopeful), 0 if len(serving) else 1))
        chosen = np.concatenate([serving, others[:spare]])
        if len(chosen) == 0:
            return []
        capacity = self.screened.capacity[chosen]
        guesses = np.ceil(self.demand / np.where(capacity > 0, capacity, self.demand / 8))
        return self._with_replicas(chosen, guesses.clip(1, MOST_REPLICAS))

    def _with_replicas(self, places: np.ndarray, replicas: np.ndarray) -> list[Candidate]:
        found = scenarios(self.question.rows(places, replicas))
        limits, confidence = self.question.limits, self.question.confidence
        return [
            Candidate(place, scenario, limits, confidence, self.screened.idle_excess[place])
            for place, scenario in zip(places.tolist(), found, strict=True)
        ]

    def _cheapest(
        self, places: np.ndarray, candidates: list[Candidate], ceiling: float
    ) -> Confirmed | Reason | None:
        if not candidates:
            statuses, allowed = self.screened.status[places], self.screened.allowed[places]
            return reasons.cannot_run(statuses, allowed, self.question.limits)
        running = [candidate for candidate in candidates if candidate.status == "ok"]
        if not running:
            return reasons.cannot_hold(candidates)
        found = cheapest(running, ceiling)
        # A preset's hit rate is by formula, for a guess at the replicas. It must be the true one's.
        while isinstance(found, Confirmed) and _rests_on_guess(found):
            place, count = np.array([found.candidate.place]), found.peak.replicas
            found = cheapest(self._with_replicas(place, np.array([count])), ceiling, least=count)
        if isinstance(found, Confirmed):
            return found
        return None if np.isfinite(ceiling) else reasons.cannot_meet(running, found[0])

    def _described(self, confirmed: Confirmed) -> Sized:
        candidate, grid = confirmed.candidate, self.question.grid
        scenario = replace(candidate.scenario, fleet=candidate.fleet(confirmed.peak))
        limits = [one.constraint for one in candidate.limits.replayed if one.name in STATISTICS]
        row = grid_rows(grid, np.array([candidate.place]))
        dollars, price = bills.monthly_api(confirmed, row)
        results = replayed(scenario, candidate.hours.whole, confirmed.timings, limits)
        results |= bills.monthly_fleet(confirmed, row)
        results |= {"headroom": headroom(confirmed), "monthly_api": dollars}
        results = with_computed(scenario.settings | results, grid_formulas(grid))
        return Sized(candidate.place, confirmed.peak, confirmed.hourly, results, price)
