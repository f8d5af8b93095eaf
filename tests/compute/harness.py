"""One small sweep of many blocks, and real processes to run it in."""

import functools
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import sweep
from sweep.compute import job

WATCHED_COMMAND = Path(__file__).with_name("watched_command.py")
PATIENCE = 300

# The last block along `batch` is ragged, and `parameters` is shared by many blocks.
GRID = {
    "model": ["Qwen3-32B", "Llama-3.3-70B-Instruct"],
    "hardware": ["h100-sxm", "b200"],
    "shard": "tp2",
    "batch": list(range(1, 48)),
    "input_tokens": list(range(200, 5000, 200)),
}
VARIABLES = ["status", "speed", "cost", "parameters"]
BLOCK_POINTS = 8 * 24
BLOCKS = 2 * 2 * 6


def run_here(**changes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "BLOCK_POINTS", BLOCK_POINTS)
        return sweep.run(GRID, **{"variables": VARIABLES} | changes)


@functools.cache
def reference():
    return run_here()


def contents(store):
    """Every byte of a NetCDF file or a Zarr folder."""
    files = filter(Path.is_file, [store, *store.rglob("*")])
    return {file.relative_to(store): file.read_bytes() for file in files}


@contextmanager
def launches(fail_from=None):
    """The blocks that this process computes meanwhile, with Ctrl-C at block `fail_from`."""
    seen, launch = [], job.Job.launch

    def counted(self, block):
        if fail_from is not None and block >= fail_from:
            raise KeyboardInterrupt
        seen.append(block)
        return launch(self, block)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job.Job, "launch", counted)
        yield seen


@contextmanager
def files_limited_to(nbytes):
    """A write past this size fails, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return found


class Command:
    """`sweep run` on GRID, in a process group of its own."""

    def __init__(self, watch, out, *options, hold_from=BLOCKS):
        watch.mkdir()
        (watch / "log").touch()
        self.watch = watch
        settings = [
            f"{name}={value if isinstance(value, str) else ','.join(map(str, value))}"
            for name, value in GRID.items()
        ]
        words = ["run", *settings, "-o", out, "--variables", ",".join(VARIABLES), *options]
        watching = {"WATCH": watch, "HOLD_FROM": hold_from, "BLOCK_POINTS": BLOCK_POINTS}
        with (watch / "stderr").open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, WATCHED_COMMAND, *words],
                env=os.environ | {name: str(value) for name, value in watching.items()},
                cwd=watch,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.signal(signal.SIGKILL)
        self.process.wait()

    @property
    def stderr(self):
        return (self.watch / "stderr").read_text()

    def events(self, kind=None):
        """(block, process id) of each step so far."""
        lines = [line.split() for line in (self.watch / "log").read_text().splitlines()]
        return [(int(block), int(pid)) for event, block, pid in lines if kind in (None, event)]

    def blocks(self, kind):
        return {block for block, _ in self.events(kind)}

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.stderr

    def release(self):
        (self.watch / "go").touch()

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def finish(self):
        return self.process.wait(PATIENCE)


def rerun_in_namespaces(request):
    """Run this test again with a network, mounts and processes of its own. False once inside."""
    if os.environ.get("IN_NAMESPACES"):
        return False
    unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs the right to make Linux namespaces")
    # The shell stays as the first process, which reaps orphans.
    reaper = ["sh", "-c", '"$@"; exit $?', "sh"]
    again = [sys.executable, "-m", "pytest", "-q", "-m", "slow", request.node.nodeid]
    again.append(f"--basetemp={request.getfixturevalue('tmp_path') / 'in'}")
    inside = subprocess.run(
        [*unshare, *reaper, *again],
        env=os.environ | {"IN_NAMESPACES": "1"},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert inside.returncode == 0, inside.stdout + inside.stderr
    return True
