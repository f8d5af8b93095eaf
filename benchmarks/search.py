"""The front of grids/everything.toml, against evaluating that grid and discarding it.

`python -m benchmarks.search 4` takes every fourth model, for a quicker look.
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.figures import Figure, main, timed

MOST_RATIO = 2.0
MOST_BYTES = 1.5e9


def _measured(stride: int) -> list[Figure]:
    import jax

    import sweep
    from sweep.catalog.models import catalog_models
    from sweep.compute.execute import execute
    from sweep.compute.job import plan_job
    from sweep.grid.grid import load_grid
    from sweep.grid.source import shipped_grids

    warnings.simplefilter("ignore", sweep.SweepWarning)
    path = shipped_grids()["everything"]
    models = [model.id for model in catalog_models().values()][::stride]
    grid = load_grid(path, {"model": models})
    fronts = []

    def discard(most: int | None = None) -> None:
        job = plan_job(grid)
        blocks = range(len(job.tiling))[:most]
        for _ in execute(lambda block, _: jax.block_until_ready(job.launch(block)), blocks):
            pass

    discard(most=1)  # Both sides share this kernel, and neither pays for compiling it.
    floor = timed(discard)
    search = timed(lambda: fronts.append(sweep.search(path, model=models)))
    ratio = search.wall / floor.wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return [
        Figure(
            f"Three-objective front of {grid.size:,} configurations",
            f"{fronts[0].sizes['point']:,} points in {search.wall:.0f} s; "
            f"{fronts[0].attrs['skipped']:,} skipped",
        ),
        Figure(
            "The same, against evaluating the grid and discarding it",
            f"{ratio:.2f}× the time ({search.cpu / floor.cpu:.2f}× the CPU time)",
            f"within {MOST_RATIO:g}×",
            ratio <= MOST_RATIO,
        ),
        Figure("Its peak memory", f"{peak / 1e9:.2f} GB", "under 1.5 GB", peak < MOST_BYTES),
    ]


def measure(stride: int = 1) -> list[Figure]:
    # A fresh process, so that the peak memory is this search's own.
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measured, stride).result()


if __name__ == "__main__":
    main(lambda: measure(*map(int, sys.argv[1:2])))
