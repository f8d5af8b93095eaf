"""Try one configuration on the traffic, with more or fewer replicas."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sweep.calibration.error_model import slowdown
from sweep.grid.settings import SETTINGS
from sweep.planning.sizing.hours import Hours, hours_of
from sweep.planning.sizing.limits import Limits
from sweep.replay import summary
from sweep.replay.requests import Requests, requests_of
from sweep.replay.scenarios import Scenario
from sweep.replay.simulation import Fleet, Timings, simulate

MOST_REPLICAS = int(SETTINGS["replicas"].high)
WHOLE = -1
"""In place of an hour: all of the traffic."""


class Counts(NamedTuple):
    replicas: int
    prefill_replicas: int = 0


class Check(NamedTuple):
    hour: int  # or WHOLE
    with_margin: bool = True


def fewest(passes: Callable[[int], bool], guess: int, most: int, slack: float = 0.0) -> int | None:
    """The least count up to `most` that passes, by steps that grow away from `guess`.

    With `slack`, a count that passes will do if it is within that share of the least.
    """
    if most < 1:
        return None
    failing, passing = 0, min(max(guess, 1), most)
    step = first_step = max(passing // 16, 1)
    while not passes(passing):
        if passing == most or (step > 4 * first_step and not passes(most)):
            return None
        failing, passing, step = passing, min(passing + step, most), 3 * step
    step = first_step
    while passing - failing > max(slack * passing, 1):
        count = max(passing - step, (failing + passing) // 2)
        failing, passing = (failing, count) if passes(count) else (count, passing)
        step *= 2
    return passing


class Candidate:
    """A configuration, and all that replays have shown of it."""

    def __init__(
        self, place: int, scenario: Scenario, limits: Limits, confidence: float, idle_excess: float
    ) -> None:
        self.place, self.scenario, self.limits = place, scenario, limits
        self.idle_excess = idle_excess  # as the screen found it
        self.margin = slowdown(scenario.predicted["uncertainty"], confidence)
        self.guess = Counts(scenario.fleet.replicas, scenario.fleet.prefill_replicas)
        self.outcomes: dict[tuple[Counts, Check], bool] = {}

    @functools.cached_property
    def hours(self) -> Hours:
        return hours_of(requests_of(self.scenario.demand))

    @functools.cached_property
    def status(self) -> str:
        return self.scenario.status(self.hours.whole)

    def fleet(self, counts: Counts) -> Fleet:
        return replace(self.scenario.fleet, **counts._asdict())

    def dollars_an_hour(self, counts: Counts) -> float:
        return self.fleet(counts).dollars_an_hour

    def requests(self, hour: int) -> Requests:
        return self.hours.whole if hour == WHOLE else self.hours.windows[hour] or self.hours.whole

    def results(self, timings: Timings, requests: Requests) -> dict[str, float]:
        """All that the limits rest on."""
        names = [name for name in self.limits.inputs if name in summary.STATISTICS]
        found = summary.statistics(timings, requests, requests.counted, names)
        if "cache_hit" in self.limits.inputs:
            found["cache_hit"] = summary.cache_hit(timings, requests)
        return self.scenario.predicted | found | {"preemptions": timings.preemptions}

    def confirmed(self, counts: Counts, requests: Requests, factor: float = 1.0) -> Timings | None:
        """The replay, with its steps slowed by `factor`, if it keeps every limit."""
        fleet = replace(self.fleet(counts), slowdown=factor, tolerances=self.limits.tolerances)
        timings = simulate(fleet, requests)
        if timings is None or self.limits.missed(self.results(timings, requests)):
            return None
        must_keep_up = requests.drawn or not self.limits.bounds_waiting
        return (
            None if must_keep_up and summary.keeps_growing(timings, requests.counted) else timings
        )

    def passes(self, counts: Counts, checks: Sequence[Check]) -> bool:
        for check in checks:
            if (counts, check) not in self.outcomes:
                factor = self.margin if check.with_margin else 1.0
                timings = self.confirmed(counts, self.requests(check.hour), factor)
                self.outcomes[counts, check] = timings is not None
            if not self.outcomes[counts, check]:
                return False
        return True

    def in_proportion(self, replicas: int, like: Counts) -> Counts:
        workers = math.ceil(like.prefill_replicas * replicas / like.replicas)
        return Counts(replicas, min(workers, MOST_REPLICAS))

    def smallest_fleet(
        self, checks: Sequence[Check], guess: int, most: int, like: Counts, slack: float = 0.0
    ) -> Counts | None:
        """Both pools shrink in the proportion of `like`, and then each as far as it can alone."""
        count = fewest(
            lambda n: self.passes(self.in_proportion(n, like), checks), guess, most, slack
        )
        if count is None:
            return None
        counts = self.in_proportion(count, like)
        for pool in Counts._fields if like.prefill_replicas else ():
            counts = self._shrunk(counts, pool, checks)
        return counts

    def _shrunk(self, counts: Counts, pool: str, checks: Sequence[Check]) -> Counts:
        now = getattr(counts, pool)
        least = fewest(lambda n: self.passes(counts._replace(**{pool: n}), checks), now, now)
        return counts._replace(**{pool: least or now})

    def cheaper_than(self, dollars: float, checks: Sequence[Check]) -> Counts | None:
        """The smallest fleet that passes, if it costs less than `dollars` an hour."""
        most, guess = MOST_REPLICAS, self.guess.replicas
        if np.isfinite(dollars) and (price := self.scenario.fleet.replica.dollars_an_hour):
            most = min(math.ceil(dollars / price * (1 - 1e-9)) - 1, MOST_REPLICAS)
            guess = most if most < 2 * guess else guess
        counts = self.smallest_fleet(checks, guess, most, self.guess)
        return counts if counts and self.dollars_an_hour(counts) < dollars * (1 - 1e-9) else None
