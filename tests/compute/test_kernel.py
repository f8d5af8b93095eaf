"""Small jobs run on NumPy and large ones are compiled. The two must agree, with every feature."""

import numpy as np
import pytest

import sweep
from sweep.compute import job
from sweep.compute.points import compute_points, read_rows, row_configuration
from sweep.grid.grid import load_grid
from sweep.physics.records.configuration import Configuration

pytestmark = pytest.mark.filterwarnings("ignore::sweep.SweepWarning")

EVERY_FEATURE = {
    "model": ["DeepSeek-R1", "Qwen3.5-397B-A17B"],
    "model_scale": 1.1,
    "model_layers": "1.1x",
    "hardware": "b200",
    "hardware_price": "estimated",
    "shard": ["auto", "tp8"],
    "batch": [4, 64],
    "workload": "agent",
    "host_cache": "500 GB",
    "batching": ["continuous", "static-full", "static-timed", "disaggregated"],
    "request_rate": ["none", 0.01],
    "burst": 0.1,
    "decoding": ["plain", "mtp", "diffusion"],
    "offload": [0, 0.1],
    "strategy": ["single", "best-of-n", "refine"],
    "task": ["agent", "voice"],
    "task_steps": 2,
    "derived": {"tokens_per_joule": "throughput / power"},
}
# These are differences, whose error in float32 is that of the larger term.
DIFFERENCES = {
    "memory_margin": 1e-5,
    "kv_budget": 1e6,
    "max_batch": 1,
    "task_tokens_in_deadline": 1e-4,
}


def assert_agree(compiled, on_numpy):
    for name, expected in on_numpy.items():
        floor = DIFFERENCES.get(name, 0)
        np.testing.assert_allclose(compiled[name], expected, 2e-4, floor, err_msg=name)


def test_that_grid_has_every_feature_and_most_of_it_runs():
    planned = job.plan_job(load_grid(EVERY_FEATURE))
    config = planned.program.configuration(planned.packed)
    assert [name for name in Configuration._fields if getattr(config, name) is None] == []
    assert planned.program.on_numpy
    assert (sweep.run(EVERY_FEATURE).status == 0).mean() > 0.3


@pytest.mark.slow
def test_a_compiled_grid_equals_numpy_with_every_feature(monkeypatch):
    expected = sweep.run(EVERY_FEATURE)
    monkeypatch.setattr(job, "NUMPY_POINTS", 0)
    assert_agree(sweep.run(EVERY_FEATURE), expected)


@pytest.mark.slow
def test_compiled_rows_equal_numpy():
    table = {"batch": [1, 8, 64], "request_rate": [0.1, 0.5, 1], "shard": ["tp2", "tp4", "tp8"]}
    rows, _ = read_rows(table, None, {"model": "Qwen3-32B", "hardware": "b200"})
    config, names = row_configuration(rows), ["status", "speed", "cost", "ttft_p95"]
    assert_agree(compute_points(config, 3, names, compiled=True), compute_points(config, 3, names))
