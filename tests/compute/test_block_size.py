import pytest

from sweep.compute import block_size, job
from sweep.compute.kernel import tuned_jit
from sweep.grid.grid import load_grid

GRID = {
    "model": ["Qwen3-32B", "DeepSeek-R1"],
    "hardware": ["h100-sxm", "b200"],
    "shard": "tp8",
    "batch": range(1, 1001),
    "input_tokens": range(100, 1100),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "features", [{}, {"shard": "auto"}, {"task": "agent"}, {"request_rate": 1}], ids=str
)
def test_xla_holds_a_block_in_about_the_cache_that_it_was_sized_for(features):
    planned = job.plan_job(load_grid(GRID | features))
    compiled = tuned_jit(planned.program.__call__, few_points=True).lower(planned.inputs(0))
    memory = compiled.compile().memory_analysis()
    used = memory.temp_size_in_bytes + memory.output_size_in_bytes
    assert block_size.CACHE_BYTES / 4 < used < 1.5 * block_size.CACHE_BYTES


def test_a_queue_is_compiled_for_fewer_points_than_a_full_batch_is():
    million = GRID | {"batch": range(1, 251)}
    assert job.plan_job(load_grid(million)).program.on_numpy
    assert not job.plan_job(load_grid(million | {"request_rate": 1})).program.on_numpy
