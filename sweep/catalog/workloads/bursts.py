"""How a log's arrivals bunch, as the queueing formulas need to know it.

The spread of the gaps cannot tell a busy minute from a busy millisecond. So two simple servers are
run on the log itself, and on several copies of it at once, which stand for more users.
"""

from dataclasses import dataclass

import numpy as np

from sweep.catalog.workloads.request_log import RequestLog
from sweep.physics.records.burst_axes import COPIES, LEVELS, LOADS, WINDOWS

COPY_SHIFT = 600.0
"""Seconds. Copies of a log are shifted by up to this, so that they keep the shape of its day."""

_MOST_REQUESTS = 2_000_000  # in all copies together
_SAMPLE = 3000  # arrivals that a percentile is taken over

Table = tuple[tuple[tuple[float, ...], ...], ...]


@dataclass(frozen=True)
class BurstTables:
    """Both are by percentile of the arrivals (LEVELS), and then by COPIES."""

    # By LOADS: the input tokens that an arrival finds waiting at one server, over the mean prompt.
    backlog: Table
    # By WINDOWS: the others that run beside a request, if each runs for the length of the window.
    neighbours: Table


def superposed(arrival: np.ndarray, copies: int) -> tuple[np.ndarray, np.ndarray]:
    """The arrivals of shifted copies of a log, in order, and `copy × len(log) + row` of each."""
    period = _period(arrival)
    shifts = np.random.default_rng(1).uniform(0, min(period, COPY_SHIFT), (copies, 1))
    shifts[0] = 0.0
    times = np.ravel(arrival + shifts) % (period or 1.0)
    order = np.argsort(times, kind="stable")
    return times[order], order


def _period(arrival: np.ndarray) -> float:
    return float(arrival[-1]) * len(arrival) / max(len(arrival) - 1, 1)


def burst_tables(log: RequestLog) -> BurstTables:
    work = np.maximum(log.input_tokens, 1) / np.maximum(log.input_tokens, 1).mean()
    backlog: list[np.ndarray] = []
    neighbours: list[np.ndarray] = []
    for copies in map(int, COPIES):
        if backlog and copies * len(log) > _MOST_REQUESTS:
            backlog, neighbours = [*backlog, backlog[-1]], [*neighbours, neighbours[-1]]
            continue
        times, order = superposed(log.arrival, copies)
        times *= len(times) / _period(log.arrival)
        sample = np.linspace(0, len(times) - 1, min(len(times), _SAMPLE)).astype(int)
        backlog.append(_backlog(times, work[order % len(log)], sample))
        neighbours.append(_neighbours(times, times[sample]))
    return BurstTables(_tabulated(backlog), _tabulated(neighbours))


def _backlog(times: np.ndarray, work: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Lindley's recursion, in closed form: the rise of the net work since its lowest point."""
    brought = np.cumsum(work) - work
    nets = (brought - times / load for load in LOADS)
    found = [(net - np.minimum.accumulate(net))[sample] for net in nets]
    return np.quantile(found, LEVELS, axis=1)


def _neighbours(times: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The log is taken to repeat. Two requests overlap for the window less the gap between them."""

    def arrived(by: np.ndarray) -> np.ndarray:
        rounds, rest = np.divmod(by, len(times))
        return rounds * len(times) + np.searchsorted(times, rest)

    reaches = np.multiply.outer(WINDOWS, [0.125, 0.375, 0.625, 0.875])[..., None]
    within = arrived(sample + reaches) - arrived(sample - reaches) - 1
    return np.quantile(within.mean(axis=1), LEVELS, axis=1)


def _tabulated(by_copies: list[np.ndarray]) -> Table:
    """Three digits are enough, and keep a result's record of the log short."""
    return tuple(
        tuple(tuple(float(f"{count:.3g}") for count in row) for row in level)
        for level in np.stack(by_copies, axis=1).tolist()
    )
