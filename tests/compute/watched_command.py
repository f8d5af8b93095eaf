"""The `sweep` command with small blocks, logging each step to $WATCH/log for tests to act on.

Blocks from $HOLD_FROM on wait until $WATCH/go exists. Workers import this file too.
"""

import os
import signal
import time
from pathlib import Path

from sweep.cli import main
from sweep.compute import dispatch, job, to_store

WATCH = Path(os.environ["WATCH"])
HOLD_FROM = int(os.environ["HOLD_FROM"])
# Dask loads this file twice on a worker, and must not wrap the wrappers.
launch, progress, fsync = vars(job).setdefault(
    "unwatched", (job.Job.launch, to_store.progress, os.fsync)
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


def watched_progress(*arguments):
    for blocks, left in progress(*arguments):
        yield blocks, left
        for block in blocks:
            log("kept", block)


def watched_fsync(file):
    log("finishing", 0)
    time.sleep(0.01)
    fsync(file)


job.BLOCK_POINTS = int(os.environ["BLOCK_POINTS"])
job.Job.launch, to_store.progress, os.fsync = watched_launch, watched_progress, watched_fsync
dispatch.BUNDLE_SECONDS = 0  # A held block must not hold others with it.

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
    main()
