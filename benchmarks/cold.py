"""The wait for a first answer: a new process, and no compiled kernel on disk."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.figures import Figure, Timing, main
from benchmarks.release_1 import CURRENT, fresh_python, release_1, timed_calls

MOST_RATIO = 3
EVERY_FEATURE = {
    "model": "DeepSeek-R1",
    "model_scale": 1.1,
    "hardware": "b200",
    "hardware_price": "estimated",
    "batch": [16, 64],
    "shared_tokens": 256,
    "batching": ["continuous", "static-full", "static-timed", "disaggregated"],
    "request_rate": [0.05, 0.2],
    "burst": 0.1,
    "lengths": "fixed",
    "decoding": ["plain", "mtp", "diffusion"],
    "offload": [0, 0.1],
    "strategy": ["single", "best-of-n", "refine"],
    "task": ["agent", "voice"],
}
"""576 points, with settings that release 1 has too, and with `shard = "auto"`."""

LARGE = {"batch": {"min": 1, "max": 7000, "step": 1}}  # just too many points for NumPy
ONE_POINT = ["model=DeepSeek-R1", "hardware=b200", "batch=32", "decoding=mtp", "request_rate=0.5"]


def quickest(version: Path, *arguments: object, repeats: int = 2) -> Timing:
    timings = [fresh_python(version, *arguments)[0] for _ in range(repeats)]
    return Timing(*map(min, zip(*timings, strict=True)))


def small_jobs(folder: Path) -> Iterator[Figure]:
    table, grid = folder / "rows.csv", folder / "grid.toml"
    chance = np.random.default_rng(0)
    rows = {name: chance.choice(np.ravel(one), 1000) for name, one in EVERY_FEATURE.items()}
    pd.DataFrame(rows).to_csv(table, index=False)
    grid.write_text("".join(f"{name} = {json.dumps(one)}\n" for name, one in EVERY_FEATURE.items()))
    floor = quickest(CURRENT, "-c", "import jax, xarray", repeats=3)
    for name, words in {
        "`explain` of one point with MTP and a `request_rate`": ["explain", *ONE_POINT],
        "`export` of the same": ["export", *ONE_POINT],
        "`evaluate` of 1,000 rows with every feature": ["evaluate", table],
        "`run` of 576 points with every feature": ["run", grid],
    }.items():
        ours = quickest(CURRENT, "-m", "sweep", *words)
        yield Figure(
            f"Cold {name}, against `import jax, xarray`",
            f"{ours.cpu / floor.cpu:.1f}× ({ours.cpu:.1f} against {floor.cpu:.1f} CPU-seconds)",
            f"within {MOST_RATIO}×",
            ours.cpu <= MOST_RATIO * floor.cpu,
        )


def main_job() -> Iterator[Figure]:
    command = "-m", "sweep", "run", release_1() / "grids" / "fast-modes.toml"
    ours, theirs = quickest(CURRENT, *command), quickest(release_1(), *command, repeats=1)
    yield Figure(
        "Cold `sweep run` of release 1's `grids/fast-modes.toml`, against release 1",
        f"{ours.cpu / theirs.cpu:.2f}× ({ours.cpu:.1f} against {theirs.cpu:.1f} CPU-seconds)",
        "within 1×",
        ours.cpu <= theirs.cpu,
    )
    seconds = quickest(CURRENT, "-m", "sweep", "--help").cpu
    yield Figure("`sweep --help`", f"{seconds:.2f} CPU-seconds", "under 0.5", seconds < 0.5)


def compiling() -> Iterator[Figure]:
    """A first call, less a second."""
    ours, theirs = (
        first.cpu - second.cpu
        for version in (CURRENT, release_1())
        for first, second in [timed_calls(version, "run", None, EVERY_FEATURE | LARGE, 2)]
    )
    yield Figure(
        "Compiling a grid of 2M points with every feature, against release 1",
        f"{ours / theirs:.2f}× ({ours:.0f} against {theirs:.0f} CPU-seconds)",
        "within 0.25×",
        ours <= theirs / 4,
    )


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from small_jobs(Path(folder))
    yield from main_job()
    yield from compiling()


if __name__ == "__main__":
    main(measure)
