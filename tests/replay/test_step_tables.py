"""The scheduler's times against the physics, asked directly."""

import numpy as np
import pytest

import sweep
from sweep.compute.points import row_configuration
from sweep.physics.arrays import on_numpy
from sweep.physics.batching.service import front_end_time
from sweep.physics.predict import resolved
from sweep.physics.records.configuration import Traffic
from sweep.physics.step.replica import replica
from sweep.replay.configurations import read_configurations
from sweep.replay.scenarios import scenarios
from sweep.replay.simulation import simulate
from tests.replay.linear_worker import plain_requests

SETUPS = [
    {"model": "Llama-3.3-70B-Instruct", "hardware": "h200-sxm", "shard": "tp4"},
    {"model": "gemma-3-27b-it", "hardware": "mi300x", "shard": "tp1"},
    {"model": "gpt-oss-120b", "hardware": "b200", "shard": "tp2"},
    {"model": "DeepSeek-V3.2", "hardware": "b200", "shard": "tp8", "decoding": "mtp"},
    {"model": "Qwen3-Next-80B-A3B-Instruct", "hardware": "h200-sxm", "shard": "tp2"},
]


def physics_and_fleet(settings):
    rows, _ = read_configurations(None, settings)

    def physics(input_tokens, output_tokens=0.0, cached_tokens=0.0):
        config = resolved(row_configuration(rows))
        traffic = Traffic(1.0, input_tokens, output_tokens, cached_tokens, 0.0)
        return replica(config, config.pool, traffic, 0.0)

    return physics, scenarios(rows)[0].fleet


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup["model"])
def test_steps_take_what_the_physics_says(setup):
    physics, fleet = physics_and_fleet(setup | {"engine_prefill_chunk": 2**20})
    with on_numpy():
        for count, prompt in [(1, 37), (1, 23_000), (11, 3000), (90, 700)]:
            found = simulate(fleet, plain_requests(np.zeros(count), prompt, 401))
            prompts, decoding = physics(prompt), physics(prompt, 401.0)
            first = front_end_time(prompts) + prompts.mixed(0.0, count, count)
            assert found.ttft == pytest.approx(np.full(count, first), rel=0.01)
            token = decoding.decode(count).total / decoding.stride.kept
            assert (found.latency - found.ttft)[0] / 400 == pytest.approx(token, rel=0.02)


@pytest.mark.parametrize("setup", SETUPS[:3], ids=lambda setup: setup["model"])
def test_the_cache_holds_as_many_requests_as_the_formulas_say(setup):
    lengths = {"input_tokens": 30_000, "output_tokens": 2}
    most = int(sweep.run(**setup, **lengths).max_batch)
    _, fleet = physics_and_fleet(setup | {"batch": 10_000, "engine_prefill_chunk": 10**8})
    found = simulate(fleet, plain_requests(np.zeros(2 * most), 30_000, 2))
    assert np.count_nonzero(found.ttft == found.ttft[0]) == most
