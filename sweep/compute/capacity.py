"""Refuse, before any long work, results that will not fit in memory or on disk."""

import shutil
from collections.abc import Callable
from pathlib import Path

import psutil

from sweep.errors import SweepError
from sweep.io.numbers import byte_count

# Compression shrinks results several times over, and never in practice by as much as this.
BEST_COMPRESSION = 100
# Coordinates, the recorded grid and the index of chunks.
FILE_OVERHEAD = 200_000

_FEWER = "store fewer results with variables= (--variables)"
_SEARCH = "use `sweep search`, which keeps only the front"


def free_memory() -> int:
    """What the machine has to spare, within the limit of a container or a batch job."""
    held = psutil.Process().memory_info().rss
    limits = [limit - held for limit in _group_limits()]
    return max(min([psutil.virtual_memory().available, *limits]), 0)


def _group_limits() -> list[int]:
    """Of this process's Linux control group and those above it."""
    root = Path("/sys/fs/cgroup")
    groups = [Path(line[3:]) for line in _lines(Path("/proc/self/cgroup")) if line[:3] == "0::"]
    folders = [folder.relative_to("/") for group in groups for folder in (group, *group.parents)]
    paths = [root / folder / "memory.max" for folder in folders]
    paths.append(root / "memory" / "memory.limit_in_bytes")
    return [int(line) for path in paths for line in _lines(path) if line.isdigit()]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []


def too_large_for_memory(points: int, nbytes: int, room: str) -> SweepError:
    return SweepError(
        f"the results of {points:,} configurations need {byte_count(nbytes)} of memory, and "
        f"{room}. Stream them to a file with out= (-o), {_FEWER}, or {_SEARCH}."
    )


def check_memory(points: int, nbytes: int) -> None:
    if nbytes > (free := free_memory()):
        raise too_large_for_memory(points, nbytes, f"{byte_count(free)} is free")


def check_disk(out: Path, nbytes: int, held: int, compressed: Callable[[], float]) -> None:
    """`held` is what unfinished runs take up already.

    `compressed` gives the size after compression, at the price of computing a few blocks, so it is
    called only where the answer is in doubt.
    """

    def needed(size: float) -> float:
        return size + FILE_OVERHEAD - held

    free = shutil.disk_usage(out.resolve().parent).free
    if needed(nbytes) <= free:
        return
    if needed(nbytes / BEST_COMPRESSION) > free:
        need = f"the results take {byte_count(nbytes)} before compression"
    elif (estimate := needed(compressed())) > free:
        need = f"writing it takes about {byte_count(estimate)}"
    else:
        return
    raise SweepError(
        f"{out}: {need}, and the disk has {byte_count(free)} free. "
        f"Make room or choose another disk with out= (-o), {_FEWER}, or {_SEARCH}."
    )
