"""Turn one benchmark run, whichever client made it, into a row of a measurement table."""

from dataclasses import dataclass, field

from sweep.errors import SweepError

MAX_FAILED_SHARE = 0.05

# Requests that all ran together each last about the whole run; two waves would give 0.75.
_ONE_WAVE = 0.85
# A server that finishes less than this share of the offered rate has fallen behind.
_KEEPING_UP = 0.8


@dataclass(frozen=True)
class Run:
    """What a client recorded, as means in seconds. 0 stands for "not recorded" or "no limit"."""

    completed: float
    failed: float
    duration: float
    input_tokens: float
    output_tokens: float
    ttft: float
    tpot: float
    latency: float
    throughput: float
    concurrency: float
    request_rate: float
    fixed_lengths: bool
    median_ttft: float = 0
    server_batch: float = 0
    replicas: int = 1
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def requests(self) -> float:
        return self.completed + self.failed

    @property
    def in_flight(self) -> float:
        """The mean number of requests sent and not finished, by Little's law."""
        latency = self.latency or self.ttft + self.tpot * (self.output_tokens - 1)
        return self.completed * latency / self.duration


def measurement_row(run: Run) -> dict[str, object]:
    _check(run)
    row = {
        **run.settings,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "lengths": "fixed" if run.fixed_lengths else "",
        **(_open_loop(run) if run.request_rate else _closed_loop(run)),
    }
    return {name: value for name, value in row.items() if value}


def _check(run: Run) -> None:
    again = "Run the benchmark again, or leave this run out."
    if run.failed > MAX_FAILED_SHARE * run.requests:
        raise SweepError(
            f"{run.failed:.0f} of {run.requests:.0f} requests failed, more than "
            f"{MAX_FAILED_SHARE:.0%}, so the rest did not bear the stated load. {again}"
        )
    if not run.completed:
        raise SweepError(f"no request completed. {again}")
    if not (run.input_tokens and run.output_tokens and run.duration):
        raise SweepError(f"the run records no input tokens, output tokens or duration. {again}")
    if not (run.ttft or run.tpot or run.latency or run.throughput):
        raise SweepError(f"the run records no mean time and no throughput. {again}")


def _measured(run: Run) -> dict[str, object]:
    times = {"ttft": run.ttft, "tpot": run.tpot, "latency": run.latency}
    return {**times, "throughput": run.throughput / run.replicas}


def _closed_loop(run: Run) -> dict[str, object]:
    batch = min(run.concurrency or run.requests, run.requests)
    if batch == run.requests and run.in_flight < _ONE_WAVE * run.completed:
        return _drained_queue(run)
    return {
        "batch": batch / run.replicas,
        "burst": batch / run.requests,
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
    decoding = run.completed * (run.output_tokens - 1) * run.tpot / run.duration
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
        "flag": "queueing" if queued else "",
    }
