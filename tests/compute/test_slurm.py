"""A sweep through a real one-node Slurm, in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import xarray as xr

from tests.compute.harness import (
    WATCHED_COMMAND,
    Command,
    reference,
    rerun_in_namespaces,
    wait_until,
)

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "ip")
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
"""
JOB = {
    "cores": 1,
    "memory": "3GB",
    "death-timeout": 300,
    "scheduler-options": {"host": "127.0.0.1"},
    "worker-extra-args": [
        "--host 127.0.0.1 --dashboard-address 127.0.0.1:0",
        f"--preload {WATCHED_COMMAND}",
    ],
}


def output(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.split()


def start_slurm(home, stack):
    for command in ("ip link set lo up", "ip address add 127.0.0.2/8 dev lo", "hostname localhost"):
        subprocess.run(command.split(), check=True)
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)

    def start(*words):
        stack.callback(subprocess.Popen(words, cwd=home).terminate)

    places = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
    start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *places)
    wait_until((home / "munge.socket").exists)
    start("slurmctld", "-D")
    start("slurmd", "-D")
    wait_until(lambda: output("sinfo", "--noheader", "--format=%T") == ["idle"])


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason="needs Slurm, munge and iproute2")
def test_a_sweep_survives_the_cancelling_of_a_job(request, tmp_path_factory, monkeypatch):
    if rerun_in_namespaces(request):
        return
    home = tmp_path_factory.mktemp("s")  # short, for the sake of socket names
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    (home / "dask.yaml").write_text(json.dumps({"jobqueue": {"slurm": JOB}}))
    monkeypatch.setenv("DASK_CONFIG", str(home / "dask.yaml"))

    def jobs():
        return set(output("squeue", "--noheader", "--format=%i", "--states=pending,running"))

    with ExitStack() as stack:
        start_slurm(home, stack)
        options = ("--cluster", "slurm", "--workers", "2")
        run = stack.enter_context(Command(home / "run", home / "r.nc", *options, hold_from=8))
        run.wait_for(lambda: len({pid for block, pid in run.events() if block >= 8}) == 2)
        first = jobs()
        subprocess.run(["scancel", min(first)], check=True)
        run.wait_for(lambda: len(jobs() - first) == 1)  # its replacement
        run.release()
        assert run.finish() == 0, run.stderr
        assert len(run.events("started")) > len(run.blocks("started"))  # a held block was redone
        assert jobs() == set()
    assert "Traceback" not in run.stderr
    xr.testing.assert_identical(xr.load_dataset(home / "r.nc"), reference())
