"""The `sweep` command with small blocks, logging each step to $WATCH/log for tests to act on.

Blocks from $HOLD_FROM on wait until $WATCH/go exists. Workers import this file too.
"""

import os
import signal
import time
from pathlib import Path

from sweep.api import run as sweeps
from sweep.cli import main
from sweep.compute import job, journal

WATCH = Path(os.environ["WATCH"])
HOLD_FROM = int(os.environ["HOLD_FROM"])
# Dask loads this file twice on a worker, and must not wrap the wrappers.
launch, append, unpack = vars(job).setdefault(
    "unwatched", (job.Job.launch, journal.Journal.append, sweeps.unpack_chunks)
)


def log(event, block):
    with (WATCH / "log").open("a") as file:
        file.write(f"{event} {block} {os.getpid()}\n")


def watched_launch(self, block):
    log("started", block)
    while block >= HOLD_FROM and not (WATCH / "go").exists():
        time.sleep(0.02)
    time.sleep(0.02)
    return launch(self, block)


def watched_append(self, block, payload):
    append(self, block, payload)
    log("kept", block)


def watched_unpack(payload):
    log("writing", 0)
    time.sleep(0.01)
    return unpack(payload)


job.BLOCK_POINTS = int(os.environ["BLOCK_POINTS"])
job.Job.launch, journal.Journal.append = watched_launch, watched_append
sweeps.unpack_chunks = watched_unpack

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
    main()
