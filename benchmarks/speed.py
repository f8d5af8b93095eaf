"""A warm sweep against the peer, NumPy, release 1 and `to_netcdf`; `auto`; and memory."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import sweep
from benchmarks.figures import Figure, main, timed
from benchmarks.peer_env import run_peer
from benchmarks.release_1 import catalog_of_release_1, release_1, timed_calls
from sweep.catalog.models import distinct_models

GRID = {
    "model": [name for name in distinct_models() if name in catalog_of_release_1()["model"]][:64:2],
    "hardware": [
        "h100-sxm", "h200-sxm", "b200", "gb200", "b300", "a100-sxm-80gb", "l40s", "mi300x",
        "mi355x", "tpu-v6e",
    ],
    "precision": ["bf16", "fp8", "int4", "nvfp4"],
    "shard": {"tp": [1, 2, 4, 8], "pp": [1, 2], "dp": [1, 2]},
    "batch": {"min": 1, "max": 1024, "step": 1},
}  # fmt: skip
TEN_TIMES = {"input_tokens": [512 * step for step in range(1, 11)]}
MOST_MEMORY = 1.5e9

# Linux keeps a parent's peak in the child's `ru_maxrss`, so the child watches itself.
PEAK_MEMORY = """
import json, sys, threading, time, psutil, sweep
peak = 0
def watch():
    global peak
    while True:
        peak = max(peak, psutil.Process().memory_info().rss)
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
print(sweep.run(json.loads(sys.argv[1]), out=sys.argv[2]).status.size, peak)
"""


def in_memory(result):
    points = result.status.size
    ours = timed(lambda: sweep.run(GRID), repeats=3)
    shapes = [(array.shape, array.dtype) for array in result.data_vars.values()]
    filling = timed(lambda: [np.full(shape, 1, dtype) for shape, dtype in shapes], repeats=3)
    peer = run_peer("speed.py")
    peer_rate = peer["configurations"] / peer["cpu_seconds"]
    rate, slowdown = points / ours.cpu, ours.wall / filling.wall
    yield Figure(
        f"Warm `sweep.run` of {points / 1e6:.0f}M in memory against aiconfigurator, per CPU-second",
        f"{rate / peer_rate:,.0f}× ({rate / 1e6:.1f}M against {peer_rate:,.0f})",
        "10,000× or more",
        rate / peer_rate >= 10_000,
    )
    yield Figure(
        "The same against NumPy filling the same arrays, wall time",
        f"{slowdown:.1f}× ({ours.wall:.2f} s against {filling.wall:.2f} s)",
        "within 3×",
        slowdown <= 3,
    )
    old = min(timing.cpu for timing in timed_calls(release_1(), "run", None, GRID, 4)[1:])
    yield Figure(
        "The same against release 1, CPU time",
        f"{ours.cpu / old:.2f}× ({ours.cpu:.2f} s against {old:.2f} s)",
    )


def automatic_layout():
    grid = GRID | {"kv_precision": ["bf16", "fp8"], "batch": range(1, 4097)}
    automatic, listed = (
        timed(lambda shard=shard: sweep.run(grid, shard=shard), repeats=3).cpu
        for shard in ("auto", "tp8")
    )
    yield Figure(
        '`shard = "auto"` against `"tp8"`, warm, CPU time',
        f"{automatic / listed:.1f}× ({automatic:.2f} s against {listed:.2f} s)",
        "within 2×",
        automatic <= 2 * listed,
    )


def to_file(result, folder):
    streamed, plain = folder / "streamed.nc", folder / "plain.nc"
    ours = timed(lambda: sweep.run(GRID, out=streamed).close(), repeats=2)
    encoding = {name: {"zlib": True, "complevel": 1} for name in result.data_vars}
    theirs = timed(lambda: result.to_netcdf(plain, encoding=encoding), repeats=2)
    with xr.open_dataset(streamed) as stored:
        lossless = stored.equals(result)
    gain, size = theirs.wall / ours.wall, streamed.stat().st_size / plain.stat().st_size
    yield Figure(
        "A sweep to NetCDF against `to_netcdf` with zlib 1 on the finished data",
        f"{gain:.1f}× as fast ({ours.wall:.1f} s against {theirs.wall:.1f} s), "
        f"{'lossless' if lossless else 'NOT lossless'}, {size:.2f}× the size",
        "2.5×, lossless, at most 1.10×",
        gain >= 2.5 and lossless and size <= 1.1,
    )


def peak_memory(grid, folder):
    command = [sys.executable, "-c", PEAK_MEMORY, json.dumps(grid), folder / "peak.nc"]
    points, peak = map(int, subprocess.check_output(command).split())
    name = f"Peak memory of a sweep of {points / 1e6:.0f}M to NetCDF"
    return Figure(name, f"{peak / 1e9:.2f} GB", "under 1.5 GB", peak < MOST_MEMORY)


def measure():
    result = sweep.run(GRID)
    yield from in_memory(result)
    yield from automatic_layout()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from to_file(result, folder)
        del result
        yield peak_memory(GRID, folder)
        yield peak_memory(GRID | TEN_TIMES, folder)


if __name__ == "__main__":
    main(measure)
