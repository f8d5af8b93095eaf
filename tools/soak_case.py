"""The sweep that `tools.soak` disturbs. Its processes are forked from one that imported this."""

import os
import shutil
import signal
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import sweep
from sweep.compute import job
from sweep.grid.grid import load_grid

GRID = {
    "model": "Qwen3-32B",
    "hardware": ["h100-sxm", "b200"],
    "shard": "tp2",
    "batch": range(1, 48),
    "input_tokens": range(200, 5000, 200),
    "variables": ["status", "speed", "cost", "parameters"],
}
BLOCKS, job.BLOCK_POINTS = 8, 12 * 24
FILE_EVENTS = {"open", "os.rename", "os.truncate", "os.remove", "os.mkdir", "shutil.rmtree"}
REFUSED = 2

load_grid({name: GRID[name] for name in ("model", "hardware")})  # Each case inherits the catalogue.


def disturbed_run(out: Path, moment: int, spare: int | None, counted: Any) -> None:
    """In a process of its own. At its `moment`th use of a file it dies, or the disk fills."""

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event in FILE_EVENTS and str(arguments[0]).startswith(str(out.parent)):
            counted.value += 1
            if counted.value == moment and spare is None:
                os.kill(os.getpid(), signal.SIGKILL)
            elif counted.value == moment:
                with (out.parents[1] / "filler").open("wb", buffering=0) as filler:
                    filler.write(bytes(max(shutil.disk_usage(out.parent).free - spare, 0)))

    sys.addaudithook(watch)
    try:
        with open(os.devnull, "w") as quiet, redirect_stderr(quiet):  # noqa: PTH123
            sweep.run(out=out, **GRID)
    except sweep.SweepError:
        os._exit(REFUSED)
    os._exit(0)
