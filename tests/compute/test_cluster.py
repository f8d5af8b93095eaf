import os
import shutil
import sys
import threading

import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.compute import cluster
from sweep.compute.dispatch import IN_FLIGHT_PER_THREAD
from sweep.compute.execute import execute, execute_bundles
from tests.compute.harness import reference, run_here, wait_until

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    """One worker on a thread of this process, so that it shares the compiled kernel."""
    with distributed.Client(
        processes=False,
        protocol="tcp://",
        n_workers=1,
        threads_per_worker=2,
        host=cluster.LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{cluster.LOOPBACK}:0"},
        set_as_default=False,
    ) as client:
        yield client


def refusal(**options):
    with pytest.raises(SweepError) as caught, cluster.connect(**options):
        pass
    return str(caught.value)


@pytest.mark.parametrize("name", [None, "r.nc", "r.zarr"])
def test_a_client_gives_the_same_dataset_in_memory_and_on_disk(client, tmp_path, name):
    xr.testing.assert_identical(run_here(client=client, out=name and tmp_path / name), reference())


@pytest.mark.parametrize("name", ["r.nc", "r.zarr"])
@pytest.mark.parametrize("shared_disk", [True, False])
def test_workers_write_their_own_chunks_if_they_share_the_disk(
    client, tmp_path, monkeypatch, name, shared_disk
):
    writers, flush = set(), os.posix_fadvise
    monkeypatch.setattr(
        os, "posix_fadvise", lambda *how: writers.add(threading.current_thread()) or flush(*how)
    )
    monkeypatch.setattr(os, "access", lambda *_: shared_disk)
    xr.testing.assert_identical(run_here(client=client, out=tmp_path / name), reference())
    assert writers
    assert (threading.main_thread() in writers) != shared_disk


def test_quick_blocks_travel_in_bundles_few_are_in_flight_and_none_stays_behind(client):
    handed, sizes = [], []
    results = execute_bundles(
        lambda bundle: bundle.ask(bytes(len(bundle.blocks))),
        range(10**9),
        client=client,
        context=lambda: handed.append(None),
        answer=len,
    )
    for taken in range(16):
        blocks, answer = next(results)
        assert answer == len(blocks)
        assert len(handed) <= taken + 2 * IN_FLIGHT_PER_THREAD
        sizes.append(answer)
    results.close()
    assert min(sizes) == 1
    assert max(sizes) >= 4
    (plugins,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert not [name for name in plugins if name.startswith("sweep-")]


def test_a_worker_gets_its_answer_while_the_caller_is_busy(client, tmp_path):
    def work(bundle):
        wait_until(lambda: bundle.blocks == (0,) or (tmp_path / "go").exists())
        return bundle.ask(b"")

    asked = []
    results = execute_bundles(work, range(2), client=client, answer=asked.append)
    next(results)
    (tmp_path / "go").touch()
    wait_until(lambda: len(asked) == 2)
    assert list(results) == [((1,), None)]


def test_an_error_in_an_answer_reaches_the_caller(client):
    with pytest.raises(ValueError, match="invalid literal"):
        list(execute_bundles(lambda bundle: bundle.ask(b"x"), range(2), client=client, answer=int))


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        list(execute(lambda block, _: 1 / (block - 3), range(9), client=client))


@pytest.mark.slow
def test_a_worker_of_another_version_is_refused_by_name():
    def pretend():
        from sweep.compute import build

        build.__version__ = "0.0.1"

    class Outdated(distributed.WorkerPlugin):
        def setup(self, worker):
            pretend()

    with cluster.connect(workers=1) as client:
        results = execute(lambda block, _: block, range(10**6), client=client)
        next(results)
        client.register_plugin(Outdated())
        client.restart_workers(list(client.nthreads()))
        for attempt in (lambda: list(results), lambda: run_here(client=client)):
            with pytest.raises(
                SweepError, match=r"worker 0 at tcp://\S+ has sweep 0.0.1"
            ) as caught:
                attempt()
            assert f"needs {sweep.__version__}" in str(caught.value)


def test_nothing_asked_for_is_no_client():
    with cluster.connect() as client:
        assert client is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": 0}, "Give 1 or more"),
        ({"workers": 10**7}, "has memory for about"),
        ({"workers": 2, "scheduler": "x"}, "Leave out --workers"),
        ({"scheduler": " "}, "the address is empty"),
        ({"scheduler": "tcp://127.0.0.1:port"}, "cannot reach 'tcp://127.0.0.1:port'"),
        ({"cluster": "slrum"}, "Did you mean 'slurm'"),
    ],
)
def test_bad_options_are_refused(options, words):
    assert words in refusal(**options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "extra `cluster`" in refusal(workers=2)


def test_a_queue_that_cannot_take_jobs_says_why(tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    shell = shutil.which("sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    with dask.config.set({"jobqueue.slurm.cores": None}):
        assert "the size of a job is not set" in refusal(cluster="slurm")
    job = {"cores": 1, "memory": "1GB", "scheduler-options": {"host": cluster.LOOPBACK}}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in job.items()}):
        assert "sbatch is not on the PATH" in refusal(cluster="Slurm")
        (tmp_path / "sbatch").write_text(f"#!{shell}\necho invalid partition >&2; exit 1\n")
        (tmp_path / "sbatch").chmod(0o755)
        assert "no job could be submitted (invalid partition)" in refusal(cluster="slurm")
