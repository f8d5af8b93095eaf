"""What a benchmark reports, and how it is timed and printed."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool = True


class Timing(NamedTuple):
    wall: float
    cpu: float  # of every thread of this process


def timed(work: Callable[[], object], repeats: int = 1) -> Timing:
    """The quickest of `repeats` runs, since noise only ever adds time."""
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        timings.append(Timing(time.perf_counter() - wall, time.process_time() - cpu))
    return Timing(*map(min, zip(*timings, strict=True)))


def show(figures: Iterable[Figure]) -> bool:
    """Print rows of a Markdown table, and say whether every target was met."""
    all_met = True
    for name, measured, target, met in figures:
        print(f"| {name} | {measured} | {target}{'' if met else ' (missed)'} |", flush=True)
        all_met &= met
    return all_met


def main(measure: Callable[[], Iterable[Figure]]) -> None:
    print("| Figure | Measured | Target |\n|---|---|---|")
    raise SystemExit(0 if show(measure()) else 1)
