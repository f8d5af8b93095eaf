import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import xarray as xr

from sweep import SweepError
from sweep.compute import execute as executing
from sweep.compute.execute import execute, execute_bundles
from tests.compute.harness import BLOCK_POINTS, GRID, VARIABLES, reference


@pytest.mark.parametrize("count", [0, 1, 50])
def test_each_block_is_done_once_with_the_context_of_its_turn_and_its_own_answer(count):
    turns = itertools.count(100)
    results = execute_bundles(
        lambda bundle: bundle.context + bundle.ask(bytes(bundle.blocks[0])),
        range(count),
        context=lambda: next(turns),
        answer=len,
    )
    assert sorted(results) == [((block,), 2 * block + 100) for block in range(count)]


def test_blocks_are_handed_out_only_as_results_are_taken():
    turns = itertools.count()
    results = execute_bundles(lambda _: None, range(10**9), context=lambda: next(turns))
    assert len(list(itertools.islice(results, 5))) == 5
    results.close()
    assert next(turns) <= 5 + 2 * executing.thread_count()


def test_every_core_gets_a_thread_as_far_as_memory_allows(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24), raising=False)
    monkeypatch.setattr(executing, "free_memory", lambda: 64 * 10**9)
    together = threading.Barrier(24, timeout=60)
    assert len(list(execute(lambda *_: together.wait(), range(48)))) == 48
    monkeypatch.setattr(executing, "free_memory", lambda: 10**9)
    assert executing.thread_count() == 5


def test_an_error_in_a_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(execute(lambda block, _: 1 / (block - 3), range(9)))


def test_an_address_is_not_a_client():
    with pytest.raises(SweepError, match=r"a str is not a dask client.*Client\("):
        next(execute(lambda block, _: block, range(3), client="tcp://127.0.0.1:1"))


ON_DEVICES = f"""
import sys, jax, sweep
from sweep.compute import job

job.NUMPY_POINTS = 0
job.BLOCK_POINTS, launch, used = {BLOCK_POINTS}, job.Job.launch, set()

def watched(self, block):
    results = launch(self, block)
    used.update(device.id for device in results["speed"].devices())
    return results

job.Job.launch = watched
with jax.default_device(jax.devices()[1]):
    sweep.run({GRID}, variables={VARIABLES})
print(sorted(used))
sweep.run({GRID}, variables={VARIABLES}, out=sys.argv[1])
print(sorted(used))
"""


@pytest.mark.slow
def test_every_local_device_is_used_unless_one_is_chosen(tmp_path):
    forced = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", ON_DEVICES, tmp_path / "r.nc"], env=os.environ | forced, text=True
    )
    assert printed.splitlines() == ["[1]", "[0, 1]"]
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "r.nc").cost, reference().cost, 1e-5)
