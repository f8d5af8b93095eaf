"""The path of an accelerator, on a CPU that is said to be one."""

import jax
import numpy as np
import pytest

import sweep
from sweep.compute import devices, execute, job, site
from sweep.compute.progress import always_announcing
from sweep.grid.grid import load_grid
from tests.compute.harness import GRID, launches

BILLION = load_grid(GRID, {"batch": range(1, 1001), "output_tokens": range(1, 10_001)})


@pytest.fixture
def accelerator(monkeypatch):
    def install(memory, threads=4):
        monkeypatch.setattr(devices, "accelerator_memory", lambda: memory)
        monkeypatch.setattr(site, "thread_count", lambda: threads)

    return install


def test_a_cpu_keeps_the_blocks_that_suit_its_caches():
    assert jax.default_backend() != "cpu" or site.device_block_points(BILLION, None) is None


def test_the_blocks_in_flight_fill_the_devices_memory_and_no_more(accelerator):
    accelerator(60 * 10**9)
    assert site.device_block_points(BILLION, None) == 60e9 / 4 / site.POINT_BYTES == 7.5e6
    accelerator(2 * 10**9, threads=10)
    assert site.device_block_points(BILLION, None) == 100_000


def test_a_smaller_grid_still_has_enough_blocks_to_overlap_copying_with_computing(accelerator):
    accelerator(60 * 10**9)
    grid = load_grid(GRID, {"batch": range(1, 1001), "output_tokens": range(1, 201)})
    assert site.device_block_points(grid, None) == 19_200_000 / 16
    assert execute.thread_count() >= 3


def test_a_run_takes_those_blocks_and_says_its_device(accelerator, monkeypatch, capsys):
    expected = sweep.run(GRID, variables="kv_memory")
    accelerator(4 * site.POINT_BYTES * 47 * 24)
    monkeypatch.setattr(job, "NUMPY_POINTS", 0)
    monkeypatch.setattr(devices, "device_name", lambda: "NVIDIA H100")
    with always_announcing(), launches() as blocks:
        result = sweep.run(GRID, variables="kv_memory")
    assert sorted(blocks) == [0, 1]  # One for each model: the cache's size is the same on any chip.
    np.testing.assert_allclose(result.kv_memory, expected.kv_memory, rtol=1e-5)
    assert (result.attrs["device"], expected.attrs["device"]) == ("NVIDIA H100", "cpu")
    assert "4,512 configurations on NVIDIA H100" in capsys.readouterr().err
