"""The front of release 1's grids/everything.toml, against release 1 and against a single pass."""

import math
import resource
import sys
import warnings
from collections.abc import Iterator

import sweep
from benchmarks.figures import Figure, main, timed
from benchmarks.release_1 import catalog_of_release_1, release_1, timed_calls
from sweep.search.grid import exhaustive

LEAST_GAIN = 5
MOST_BYTES = 1.5e9


def measure() -> Iterator[Figure]:
    warnings.simplefilter("ignore", sweep.SweepWarning)
    grid, catalog = release_1() / "grids" / "everything.toml", catalog_of_release_1()
    fronts = []
    cold, warm = (timed(lambda: fronts.append(sweep.search(grid, **catalog))) for _ in range(2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    front = fronts[0]
    yield Figure(
        f"Three-objective front of {front.configurations:,} configurations",
        f"{front.sizes['point']:,} points; {front.skipped / front.configurations:.0%} skipped",
    )
    yield Figure("Its peak memory", f"{peak / 1e9:.2f} GB", "under 1.5 GB", peak < MOST_BYTES)

    old_cold, old_warm = timed_calls(release_1(), "search", grid, {}, 2)
    for name, ours, theirs in (("Warm", warm, old_warm), ("With compiling", cold, old_cold)):
        yield Figure(
            f"{name}, against release 1",
            f"{theirs.wall / ours.wall:.1f}× as fast ({ours.wall:.1f} s against "
            f"{theirs.wall:.0f} s); {theirs.cpu / ours.cpu:.1f}× by CPU time",
            f"{LEAST_GAIN}× or more" if ours is warm else "",
            ours is cold or theirs.wall >= LEAST_GAIN * ours.wall,
        )

    exhaustive.SHORTLIST_POINTS = math.inf
    same = front.equals(sweep.search(grid, **catalog))
    verdict = "the same, bit for bit" if same else "NOT the same"
    yield Figure(
        "The front, against computing every result of every point", verdict, "the same", same
    )


if __name__ == "__main__":
    main(measure)
