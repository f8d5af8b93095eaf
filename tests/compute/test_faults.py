"""Real processes, killed, starved of disk and set against each other."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
import xarray as xr

import sweep
from tests.compute.harness import (
    BLOCKS,
    Command,
    contents,
    launches,
    reference,
    rerun_in_namespaces,
    run_here,
    wait_until,
)

EVERY_BLOCK = set(range(BLOCKS))


@pytest.fixture(params=["r.nc", "r.zarr"])
def out(request, tmp_path):
    """Already holding an earlier, different result."""
    path = tmp_path / "results" / request.param
    run_here(out=path, batch=range(2, 49)).close()
    return path


def assert_whole(out):
    result = xr.load_dataset(out)
    xr.testing.assert_identical(result, reference())
    goals = {"maximize": "speed", "minimize": "cost"}
    xr.testing.assert_identical(sweep.pareto(out, **goals), sweep.pareto(reference(), **goals))
    assert list(out.parent.iterdir()) == [out]


def assert_resumes(out, command):
    with launches() as redone:
        run_here(out=out).close()
    assert not command.blocks("kept") & set(redone)
    assert_whole(out)


def family(command):
    parent = psutil.Process(command.process.pid)
    return [parent, *parent.children(recursive=True)]


@pytest.mark.slow
def test_a_killed_run_resumes_on_workers_and_outlives_one_of_them(out, tmp_path):
    earlier = contents(out)
    with Command(tmp_path / "first", out, hold_from=8) as first:
        first.wait_for(lambda: len(first.blocks("kept")) == 8)
        with pytest.raises(sweep.SweepError, match="another run is writing"):
            run_here(out=out)
        first.signal(signal.SIGKILL)
    assert contents(out) == earlier

    with Command(tmp_path / "second", out, "--workers", "2", hold_from=16) as second:
        second.wait_for(lambda: len({pid for block, pid in second.events() if block >= 16}) == 2)
        sockets = [socket for process in family(second) for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        os.kill(second.events("started")[-1][1], signal.SIGKILL)
        second.release()
        assert second.finish() == 0, second.stderr
    assert f"Resuming {out}: 8 blocks already done" in second.stderr
    assert "Traceback" not in second.stderr
    assert second.blocks("started") == EVERY_BLOCK - first.blocks("kept")
    assert_whole(out)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_kill_at_any_moment_loses_nothing(out, tmp_path, seed):
    earlier, chance = contents(out), random.Random(seed)
    # Each block is started and kept, and then the store is finished. Each seed takes its own part.
    steps = min(1 + int((seed + chance.random()) / 5 * 2 * BLOCKS), 2 * BLOCKS + 1)
    with xr.open_dataset(out) as reader, Command(tmp_path / "run", out) as command:
        command.wait_for(lambda: len(command.events()) >= steps)
        time.sleep(chance.uniform(0, 0.03))
        command.signal(signal.SIGKILL)
        command.finish()
        if out.suffix == ".nc" or contents(out) == earlier:
            xr.testing.assert_identical(reader, run_here(batch=range(2, 49)))
    if contents(out) == earlier:
        assert_resumes(out, command)
    else:
        xr.testing.assert_identical(xr.load_dataset(out), reference())


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--workers", "2")], ids=["threads", "workers"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "time-limit"])
def test_a_signal_ends_the_run_quietly(out, tmp_path, ending, options):
    with Command(tmp_path / "run", out, *options, hold_from=12) as command:
        command.wait_for(lambda: len(command.blocks("kept")) >= 6)
        command.signal(ending)
        command.release()
        assert command.finish() in (128 + ending, -ending)
    assert "Traceback" not in command.stderr
    assert_resumes(out, command)


@pytest.mark.slow
def test_workers_do_not_outlive_a_killed_command(out, tmp_path):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    with Command(tmp_path / "run", out, "--workers", "2", hold_from=12) as command:
        command.wait_for(lambda: len(command.blocks("kept")) >= 6)
        processes = family(command)
        command.process.kill()
        wait_until(lambda: not any(map(alive, processes)))
    assert_resumes(out, command)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r.nc", "r.zarr"])
@pytest.mark.parametrize("spare", [0, 40_000])
def test_a_disk_that_fills_during_the_run(request, tmp_path, spare, name):
    if rerun_in_namespaces(request):
        return
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    out, filler = disk / name, disk / "filler"
    run_here(out=out, batch=range(2, 49)).close()
    earlier = contents(out)
    with Command(tmp_path / "run", out, hold_from=8) as command:
        command.wait_for(lambda: len(command.blocks("kept")) == 8)
        filler.write_bytes(bytes(psutil.disk_usage(str(disk)).free - spare))
        command.release()
        assert command.finish() == 2, command.stderr
    assert "No space left on device" in command.stderr
    assert "Traceback" not in command.stderr
    assert contents(out) == earlier
    filler.unlink()
    assert_resumes(out, command)
