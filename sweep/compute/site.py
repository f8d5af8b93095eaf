"""Where a job runs: what to tell the user of it, and how large its blocks may be there."""

from typing import Any

from sweep.compute import devices
from sweep.compute import job as jobs
from sweep.compute.execute import BLOCKS_ON_A_DEVICE, from_every_process, thread_count
from sweep.compute.job import Job, needs_compiling
from sweep.compute.progress import announce, is_worth_announcing
from sweep.grid.grid import Grid

POINT_BYTES = 2000  # on a device: a point's results and intermediate arrays, with every feature
MOST_POINTS = 2**25
FEWEST_BLOCKS = 16  # so that copying one block overlaps with computing the next


def device_block_points(grid: Grid, client: Any) -> int | None:
    """Blocks that fill an accelerator. None on a CPU, whose blocks are sized for its caches."""
    if not needs_compiling(grid.size):
        return None
    memories = from_every_process(client, devices.accelerator_memory)
    if not memories or None in memories:
        return None
    in_flight = max(BLOCKS_ON_A_DEVICE, *from_every_process(client, thread_count))
    fitting = min(memories) // (POINT_BYTES * in_flight)
    return int(min(fitting, MOST_POINTS, max(grid.size // FEWEST_BLOCKS, jobs.BLOCK_POINTS)))


def chunk_points(grid: Grid, client: Any) -> int | None:
    """The same for blocks that become a store's chunks, or must round as those do."""
    points = device_block_points(grid, client)
    return points and min(points, jobs.BLOCK_POINTS)


def device_attribute(job: Job, client: Any) -> dict[str, str]:
    names = ["cpu"] if job.program.on_numpy else from_every_process(client, devices.device_name)
    return {"device": ", ".join(sorted(names)) or "unknown"}


def announce_start(grid: Grid, job: Job, client: Any, purpose: str) -> None:
    if not is_worth_announcing(grid.size):
        return
    where = device_attribute(job, client)["device"]
    if client is not None:
        where = "dask workers" if where == "unknown" else f"dask workers ({where})"
    announce(f"{grid.size:,} configuration{'s' * (grid.size != 1)} on {where}: {purpose}.")
