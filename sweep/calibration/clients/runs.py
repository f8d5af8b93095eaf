"""Turn one benchmark run, whichever client made it, into a row of a measurement table."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.errors import SweepError
from sweep.grid.settings import SETTINGS

MAX_FAILED_SHARE = 0.05

# Requests that all ran together each last about the whole run; two waves would give 0.75.
_ONE_WAVE = 0.85
# A server that finishes less than this share of the offered rate has fallen behind.
_KEEPING_UP = 0.8
# Clients count tokens by tokenising the text again, which moves equal lengths a little.
_LENGTH_TOLERANCE = 0.02


def is_near(length: float, mean: float) -> bool:
    return abs(length - mean) <= max(_LENGTH_TOLERANCE * mean, 1)


class Spread(NamedTuple):
    """The lengths of a run's prompts or answers. 0 stands for "not recorded"."""

    mean: float
    least: float = 0
    most: float = 0
    deviation: float = 0

    @property
    def is_fixed(self) -> bool:
        return bool(self.most) and is_near(self.least, self.mean) and is_near(self.most, self.mean)

    @property
    def cv(self) -> float | None:
        if self.is_fixed:
            return 0.0
        return self.deviation / self.mean if self.deviation else None


@dataclass(frozen=True)
class Run:
    """What a client recorded, as means in seconds. 0 stands for "not recorded" or "no limit"."""

    completed: float
    failed: float
    duration: float
    input: Spread
    output: Spread
    ttft: float
    tpot: float
    latency: float
    throughput: float
    concurrency: float
    request_rate: float
    arrival_cv: float = 1
    said_fixed: bool = False  # the lengths are all alike, though the file does not list them
    unfinished: float = 0  # requests cut short by the run's time limit
    median_ttft: float = 0
    ttft_p95: float = 0
    ttft_p99: float = 0
    tpot_p95: float = 0
    flag: str = ""
    server_batch: float = 0
    replicas: int = 1
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def requests(self) -> float:
        return self.completed + self.failed

    @property
    def in_flight(self) -> float:
        """The mean number of requests sent and not finished, by Little's law."""
        latency = self.latency or self.ttft + self.tpot * (self.output.mean - 1)
        return self.completed * latency / self.duration


def measurement_row(run: Run) -> dict[str, object]:
    _check(run)
    row = {
        **run.settings,
        "input_tokens": run.input.mean,
        "output_tokens": run.output.mean,
        **(_open_loop(run) if run.request_rate else _closed_loop(run)),
    }
    row = {name: value for name, value in row.items() if value}
    if "request_rate" in row and run.arrival_cv != 1:
        row["arrival_cv"] = run.arrival_cv
    return row | _spreads(run) | ({"flag": run.flag} if run.flag else {})


def _spreads(run: Run) -> dict[str, object]:
    if run.said_fixed or (run.input.is_fixed and run.output.is_fixed):
        return {"lengths": "fixed"}
    cvs = {"input_cv": run.input.cv, "output_cv": run.output.cv}
    return {name: min(cv, SETTINGS[name].high) for name, cv in cvs.items() if cv is not None}


def _check(run: Run) -> None:
    again = "Run the benchmark again, or leave this run out."
    if run.failed > MAX_FAILED_SHARE * run.requests:
        raise SweepError(
            f"{run.failed:.0f} of {run.requests:.0f} requests failed, more than "
            f"{MAX_FAILED_SHARE:.0%}, so the rest did not bear the stated load. {again}"
        )
    if not run.completed:
        raise SweepError(f"no request completed. {again}")
    if not (run.input.mean and run.output.mean and run.duration):
        raise SweepError(f"the run records no input tokens, output tokens or duration. {again}")
    if not (run.ttft or run.tpot or run.latency or run.throughput):
        raise SweepError(f"the run records no mean time and no throughput. {again}")


def _measured(run: Run) -> dict[str, object]:
    times = {"ttft": run.ttft, "tpot": run.tpot, "latency": run.latency}
    return {**times, "throughput": run.throughput / run.replicas}


def _closed_loop(run: Run) -> dict[str, object]:
    sent = run.requests + run.unfinished
    batch = min(run.concurrency or sent, sent)
    if batch == sent and run.in_flight < _ONE_WAVE * run.completed:
        return _drained_queue(run)
    return {
        "batch": batch / run.replicas,
        "burst": batch / sent,
        **_measured(run),
        "flag": "queueing" if 0 < run.server_batch < batch / run.replicas else "",
    }


def _drained_queue(run: Run) -> dict[str, object]:
    """All requests were sent at once, and the server chose how many to run.

    TTFT and latency then measure the queue. TPOT belongs to the mean number of requests that were
    decoding; that number comes from the throughput, which so has nothing more to tell.
    """
    if not run.tpot:
        return {"throughput": run.throughput / run.replicas, "flag": "offline"}
    decoding = run.completed * (run.output.mean - 1) * run.tpot / run.duration
    return {"batch": max(decoding / run.replicas, 1.0), "tpot": run.tpot}


def _open_loop(run: Run) -> dict[str, object]:
    sending = run.requests / run.request_rate
    fell_behind = sending < _KEEPING_UP * run.duration
    if fell_behind and run.in_flight >= _KEEPING_UP * run.concurrency > 0:
        # The client's limit set the pace, and its clocks leave out the wait for a slot.
        return {"batch": run.concurrency / run.replicas, **_measured(run)}
    caps = [cap for cap in (run.concurrency / run.replicas, run.server_batch) if cap]
    # A short run of long answers also outlasts its arrivals, but its first tokens come promptly.
    queued = fell_behind and (run.ttft or run.median_ttft) > (1 - _KEEPING_UP) / 2 * sending
    return {
        "request_rate": run.request_rate / run.replicas,
        "batch": min(caps, default=0),
        **_measured(run),
        "ttft_p95": run.ttft_p95,
        "ttft_p99": run.ttft_p99,
        "tpot_p95": run.tpot_p95,
        "flag": "queueing" if queued else "",
    }
