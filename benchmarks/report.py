"""The size, time and memory of the report of a result of 100 million configurations.

It needs about 5 GB free in the temporary folder. `python -m benchmarks.report 5` tries 5 million.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import xarray as xr

import sweep
from benchmarks.figures import Figure, main, timed

GRID = Path(__file__).parents[1] / "grids" / "fast-modes.toml"
MOST_BYTES = 10e6
MOST_MEMORY = 2**30


def _write_result(path: Path, millions: float) -> None:
    """The shipped grid, with as many prompt lengths as it takes."""
    once = sweep.run(GRID, variables="status")["status"].size
    lengths = [512 + 128 * step for step in range(-int(-millions * 1e6 // once))]
    sweep.run(GRID, input_tokens=lengths, out=path).close()


def _read_everything(path: Path) -> None:
    with xr.open_dataset(path) as ds:
        for model in range(ds.sizes["model"]):
            for chip in range(ds.sizes["hardware"]):
                ds.isel(model=model, hardware=chip).load()


def _report(path: Path) -> tuple[float, int]:
    """Seconds of CPU and peak bytes, in a process that does nothing else."""
    report = sweep.report
    seconds = timed(lambda: report(path, path.with_suffix(".html"))).cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def measure(millions: float = 100) -> list[Figure]:
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder) / "large.nc"
        fresh.submit(_write_result, path, millions).result()
        seconds, peak = fresh.submit(_report, path).result()
        reading = timed(lambda: _read_everything(path)).cpu
        with xr.open_dataset(path) as ds:
            name = f"Report of {ds['status'].size / 1e6:.0f} million configurations"
        size = path.with_suffix(".html").stat().st_size
    return [
        Figure(f"{name}: size", f"{size / 1e6:.1f} MB", "under 10 MB", size < MOST_BYTES),
        Figure(
            f"{name}: CPU time, over that of reading the file",
            f"{seconds / reading:.1f}× ({seconds:.0f} s)",
            "under 3×",
            seconds < 3 * reading,
        ),
        Figure(
            f"{name}: peak memory", f"{peak / 2**20:.0f} MiB", "under 1 GiB", peak < MOST_MEMORY
        ),
    ]


if __name__ == "__main__":
    main(lambda: measure(*map(float, sys.argv[1:])))
