"""Sweeps on dask workers, their growth with the grid, and slices of a very large file.

`SHRINK=100 python -m benchmarks.cluster` tries it on grids a hundredth of the size.
"""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import xarray as xr

import sweep
from benchmarks.figures import Figure, main, timed
from sweep.api.run import compressed_block
from sweep.compute.allocator import keep_freed_memory
from sweep.compute.cluster import connect
from sweep.compute.execute import execute
from sweep.compute.job import plan_job
from sweep.compute.journal import Journal
from sweep.dataset.netcdf import unpack_chunks, write_chunks
from sweep.grid.grid import load_grid

SHRINK = float(os.environ.get("SHRINK", 1))
POINTS = 20_000_000
WORKERS = 2
EMPTY_TASKS = 500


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


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process, which holds the scheduler, and of every worker."""

    def spent() -> float:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before = spent()
    work()
    return spent() - before


def on_workers(out: Path) -> list[Figure]:
    keep_freed_memory()  # as the command does
    settings = grid(POINTS)

    def warm(client: Any) -> float:
        runs = [cpu_seconds(lambda: sweep.run(settings, out=out, client=client)) for _ in range(4)]
        return min(runs[1:])

    here = warm(None)
    with connect(workers=WORKERS) as client:
        share = here / warm(client)
        feeding = feeding_limits(client, settings, out)
    name = "Warm dask workers against this process, to NetCDF, per CPU-second"
    return [Figure(name, f"{share:.0%}", "80% or more", share >= 0.8), *feeding]


def feeding_limits(client: Any, settings: dict[str, Any], out: Path) -> list[Figure]:
    """What one block costs at each stage, and so how many workers the lone stages keep busy."""
    loaded = load_grid(settings)
    job = plan_job(loaded)
    blocks = range(len(job.tiling))
    payloads: list[bytes] = []
    worker = timed(lambda: payloads.extend(compressed_block(job, block) for block in blocks))

    def write() -> None:
        with Journal(out, "benchmark") as journal:
            for block, payload in enumerate(payloads):
                journal.append(block, payload)
            chunks = (chunk for payload in journal.payloads() for chunk in unpack_chunks(payload))
            write_chunks(out, loaded, job.storage, chunks)
            journal.remove()

    def hand_out(work: Callable[[int, None], Any], count: int) -> float:
        return timed(lambda: sum(1 for _ in execute(work, range(count), client=client))).cpu / count

    writing = timed(write, 2)
    costs = {
        "scheduler and client, with nothing to return": hand_out(lambda *_: None, EMPTY_TASKS),
        "scheduler and client, receiving chunks": hand_out(
            partial(compressed_block, job), len(blocks)
        ),
        "writer, in CPU time": writing.cpu / len(blocks),
        "writer, in wall time on this disk": writing.wall / len(blocks),
    }
    each = worker.cpu / len(blocks)
    size = sum(map(len, payloads)) / len(blocks)
    return [
        Figure("A block at a worker", f"{1e3 * each:.1f} ms of CPU, for {size / 1e6:.1f} MB"),
        *(
            Figure(f"A block at the {stage}", f"{1e3 * cost:.1f} ms: feeds {each / cost:.1f} cores")
            for stage, cost in costs.items()
        ),
    ]


def time_and_peak(points: float, out: Path) -> tuple[float, int]:
    """Warm, in a process of its own."""
    keep_freed_memory()
    settings = grid(points)
    sweep.run(settings, out=out).close()
    wall = timed(lambda: sweep.run(settings, out=out).close(), 2).wall
    return wall, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def growth(out: Path) -> list[Figure]:
    # A forkserver, since a spawned process would inherit this one's peak memory.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, large = pool.map(time_and_peak, (POINTS, 10 * POINTS), (out, out))
    times = 10 * load_grid(grid(POINTS)).size / load_grid(grid(10 * POINTS)).size
    slower, larger = times * large[0] / small[0], large[1] / small[1]
    return [
        Figure("Ten times the grid, time", f"{slower:.1f}×", "11× or less", slower <= 11),
        Figure("Ten times the grid, peak memory", f"{larger:.2f}×", "1.2× or less", larger <= 1.2),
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


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "sweep.nc"
        return [*on_workers(out), *growth(out), *slices(out)]


if __name__ == "__main__":
    main(measure)
