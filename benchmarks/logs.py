"""Reading a long request log, beside pandas reading the same file."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

import sweep
from benchmarks.figures import Figure, main, timed

MOST_RATIO = 4
MOST_MEMORY = 1.5 * 2**30


def _write_log(path: Path, requests: int) -> None:
    """A day of conversations, with dates for times, and its rows shuffled."""
    random = np.random.default_rng(0)
    order = random.permutation(requests)
    offsets = np.cumsum(random.exponential(86_400e6 / requests, requests)).astype("timedelta64[us]")
    columns = {
        "timestamp": (np.datetime64("2026-01-01") + offsets)[order],
        "prompt_tokens": random.lognormal(7, 1, requests).astype(int),
        "completion_tokens": random.lognormal(5, 1, requests).astype(int),
        "session": order // 5000 * 1000 + random.integers(0, 1000, requests),
    }
    pyarrow.csv.write_csv(pyarrow.table(columns), path)


def _read(path: Path) -> tuple[float, float]:
    """CPU-seconds and peak bytes, once the hit rate's loops are compiled."""
    sweep.workload({"arrival": [0, 1], "input_tokens": 1, "output_tokens": 1, "session": "a"})
    seconds = timed(lambda: sweep.workload(path)).cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def _read_with_pandas(path: Path) -> float:
    return timed(lambda: pd.read_csv(path, parse_dates=[0]).sort_values("timestamp")).cpu


def measure(millions: float = 10) -> list[Figure]:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder) / "requests.csv"
        fresh.submit(_write_log, path, int(millions * 1e6)).result()
        seconds, peak = fresh.submit(_read, path).result()
        ratio = seconds / fresh.submit(_read_with_pandas, path).result()
    name = f"A shuffled log of {millions:g} million requests, with dates and sessions"
    return [
        Figure(
            f"{name}: CPU time with its statistics, over pandas reading and sorting it",
            f"{ratio:.1f}× ({seconds:.0f} s)",
            f"under {MOST_RATIO}×",
            ratio < MOST_RATIO,
        ),
        Figure(
            f"{name}: peak memory", f"{peak / 2**30:.2f} GiB", "under 1.5 GiB", peak < MOST_MEMORY
        ),
    ]


if __name__ == "__main__":
    main(lambda: measure(*map(float, sys.argv[1:])))
