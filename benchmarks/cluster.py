"""Sweeps on dask workers, their growth with the grid, and slices of a very large file.

`SHRINK=100 python -m benchmarks.cluster` tries it on grids a hundredth of the size.
"""

import multiprocessing
import os
import resource
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr

import sweep
from benchmarks.figures import Figure, Timing, main, timed
from sweep.compute.allocator import keep_freed_memory
from sweep.compute.cluster import connect
from sweep.grid.grid import load_grid

SHRINK = float(os.environ.get("SHRINK", 1))
POINTS = 20_000_000
WORKERS = 2
EVERYTHING = Path(__file__).parents[1] / "grids" / "everything.toml"


def grid(points: float) -> dict[str, Any]:
    """About `points` configurations. Every size has blocks of one shape, and so one kernel."""
    chips = max(round(points / SHRINK / (2 * 256 * 32 * 32)), 1)
    settings: dict[str, Any] = {
        "model": ["Qwen3-32B", "Llama-3.3-70B-Instruct"],
        "hardware": [f"chip-{number}" for number in range(chips)],
        "precision": "fp8",
        "kv_precision": "fp8",
        "shard": "tp8",
        "batch": range(1, 257),
        "input_tokens": range(128, 4097, 128),
        "output_tokens": range(32, 1025, 32),
    }
    variants = {
        name: {"like": "b200", "memory_bandwidth": 4e12 * (1 + number / chips)}
        for number, name in enumerate(settings["hardware"])
    }
    return {"settings": settings, "hardware": variants}


def cpu_seconds(work: Callable[[], object]) -> np.ndarray:
    """Of this process, which holds the scheduler, and of all the workers."""

    def spent() -> np.ndarray:
        workers = psutil.Process().children(recursive=True)
        return np.array([time.process_time(), sum(sum(one.cpu_times()[:2]) for one in workers)])

    before = spent()
    work()
    return spent() - before


def on_workers(folder: Path) -> Iterator[Figure]:
    keep_freed_memory()  # as the command does
    warnings.simplefilter("ignore", sweep.SweepWarning)

    def storing(name: str, points: float, client: Any) -> np.ndarray:
        out = folder / name
        spent = cpu_seconds(lambda: sweep.run(grid(points), out=out, client=client).close())
        shutil.rmtree(out) if out.is_dir() else out.unlink()
        return spent

    def searching(lengths: int, client: Any) -> np.ndarray:
        inputs = [2048 + 64 * step for step in range(max(round(lengths / SHRINK), 1))]
        return cpu_seconds(lambda: sweep.search(EVERYTHING, client=client, input_tokens=inputs))

    storing("here.nc", POINTS, None)
    here = storing("here.nc", 10 * POINTS, None).sum()
    with connect(workers=WORKERS) as client:
        storing("warm.zarr", POINTS, client)
        netcdf, zarr = (
            [storing(name, points, client) for points in (POINTS, 20 * POINTS)]
            for name in ("r.nc", "r.zarr")
        )
        share = 2 * here / netcdf[1].sum()
        name = "Warm dask workers against this process, to NetCDF, per CPU-second"
        yield Figure(name, f"{share:.0%}", "85% or more", share >= 0.85)
        yield coordinator_share("to NetCDF", *netcdf, 0.05)
        yield coordinator_share("to Zarr", *zarr, 0.01)
        _, small, large = (searching(lengths, client) for lengths in (1, 1, 4))
        yield coordinator_share("in a search", small, large, 0.01)


def coordinator_share(name: str, small: np.ndarray, large: np.ndarray, most: float) -> Figure:
    """Planning and labels take a fixed time. The rest is what limits the size of a cluster."""
    (coordinator, workers), (more, more_work) = large, large - small
    return Figure(
        f"The coordinator's CPU time over the workers', {name}",
        f"{coordinator / workers:.1%} ({coordinator:.2f} s against {workers:.0f} s); "
        f"{more / more_work:.1%} of the work beyond a smaller job's",
        f"{most:.0%} or less",
        coordinator <= most * workers,
    )


def time_and_memory(points: float, out: Path) -> tuple[Timing, int, float]:
    """Warm, in a process of its own: its time, its peak memory, and its bytes written."""
    keep_freed_memory()
    settings, timings = grid(points), []
    sweep.run(grid(POINTS), out=out).close()
    for _ in range(2):
        out.unlink()  # Freeing the earlier file is no part of the run.
        before = resource.getrusage(resource.RUSAGE_SELF).ru_oublock
        timings.append(timed(lambda: sweep.run(settings, out=out).close()))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return min(timings), usage.ru_maxrss, 512 * (usage.ru_oublock - before) / out.stat().st_size


def growth(out: Path) -> list[Figure]:
    # A forkserver, since a spawned process would inherit this one's peak memory.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        runs = pool.map(time_and_memory, (POINTS, 10 * POINTS), (out, out))
        (small, small_peak, _), (large, large_peak, written) = runs
    times = 10 * load_grid(grid(POINTS)).size / load_grid(grid(10 * POINTS)).size
    slower, larger = times * large.wall / small.wall, large_peak / small_peak
    cpu = times * large.cpu / small.cpu
    return [
        Figure(
            "Ten times the grid, to a file",
            f"{slower:.1f}× the time; {cpu:.1f}× the CPU time",
            "11× or less",
            slower <= 11,
        ),
        Figure("Ten times the grid, peak memory", f"{larger:.2f}×", "1.2× or less", larger <= 1.2),
        Figure("Bytes written for each byte of the file", f"{written:.2f}"),
    ]


def slices(out: Path) -> list[Figure]:
    with sweep.run(grid(1e9), out=out, variables="speed") as result:
        points = result.speed.size
    figures = []
    for name, chosen in {
        "a map over both lengths": {"model": 1, "hardware": -1, "batch": 100},
        "a curve over batch for each model": {
            "hardware": -1,
            "input_tokens": 7,
            "output_tokens": 7,
        },
    }.items():
        start = time.perf_counter()
        with xr.open_dataset(out) as result:
            result.speed.isel(chosen).load()
        wall = time.perf_counter() - start
        label = f"Opening a file of {points:.2g} points and reading {name}"
        figures.append(Figure(label, f"{wall:.2f} s", "about 1 s", wall <= 1.5))
    return figures


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "sweep.nc"
        yield from on_workers(Path(folder))
        yield from growth(out)
        yield from slices(out)


if __name__ == "__main__":
    main(measure)
