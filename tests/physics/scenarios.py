"""Random serving setups, and the step times that the simulator needs for each."""

import jax
import numpy as np
import pandas as pd

from sweep.compute.points import read_rows, row_configuration
from sweep.physics.batching.disaggregated import handover
from sweep.physics.batching.service import front_end_time
from sweep.physics.step.replica import replica
from tests.physics.simulator import Engine, Workload, prompt_grid

DEPLOYMENTS = [
    ("Llama-3.1-8B-Instruct", "h100-sxm", "tp1", "bf16"),
    ("Llama-3.1-8B-Instruct", "a100-sxm-80gb", "tp2", "bf16"),
    ("Qwen3-32B", "h200-sxm", "tp2", "fp8"),
    ("Llama-3.3-70B-Instruct", "h100-sxm", "tp8", "bf16"),
    ("Llama-3.3-70B-Instruct", "mi300x", "tp2", "fp8"),
    ("Qwen3-30B-A3B", "h200-sxm", "tp2", "bf16"),
    ("gpt-oss-120b", "b200", "tp2", "native"),
    ("Qwen3-235B-A22B", "mi355x", "tp4", "fp8"),
    ("DeepSeek-R1", "b200", "tp8", "fp8"),
]
CHOICES = {
    "engine": ["ideal", "vllm", "sglang"],
    "batch": [1, 2, 4, 8, 16, 32, 64, 128, 256],
    "input_tokens": [128, 512, 1024, 2048, 4096, 12000],
    "output_tokens": [64, 128, 256, 512, 1024],
    "engine_prefill_chunk": [2048, 8192],
    "batching_interval": [0.1, 0.5, 2.0],
}
COLUMNS = 33


def draw(count, seed):
    """Each choice comes up equally often, in random company."""
    generator = np.random.default_rng(seed)

    def dealt(values):
        return [values[i % len(values)] for i in generator.permutation(count)]

    table = pd.DataFrame(dealt(DEPLOYMENTS), columns=["model", "hardware", "shard", "precision"])
    return table.assign(**{name: dealt(values) for name, values in CHOICES.items()})


@jax.jit
def _step_times(config):
    worker = replica(config, config.pool, config.traffic, 0.0)
    requests = np.arange(max(CHOICES["batch"]) + 1.0)[:, None]
    prompts = worker.prompts_a_chunk * prompt_grid(1.0, COLUMNS)[:, None, None]
    return {
        "decode": worker.decode(requests).total.T,
        "mixed": worker.mixed(requests, prompts, prompts).T,
        "prefill": worker.prefill_alone(requests).T,
        "chunk": config.pool.engine.prefill_chunk,
        "front_end": front_end_time(worker),
        "handover": handover(config, worker, worker),
        "admission_steps": config.pool.constants.admission_steps,
        "prefill_first": config.pool.constants.prefill_first,
    }


def engines(table):
    """The simulated engine of each row. Under disaggregation, prefill is in the front end."""
    config = row_configuration(read_rows(table, None, {})[0])
    config = jax.tree.map(lambda leaf: np.broadcast_to(np.float32(leaf), len(table)), config)
    times = jax.device_get(_step_times(config))
    handed_over = times.pop("handover")
    apart = table.batching == "disaggregated"
    times["front_end"] = np.where(apart, handed_over, times["front_end"])
    for row in range(len(table)):
        yield Engine(**{name: values[row].tolist() for name, values in times.items()})


def workload(row):
    """A static batch ends together, so its answers are of one length."""
    spread = 0.0 if row.batching.startswith("static") else 0.5
    lengths = row.input_tokens, row.output_tokens
    return Workload(row.batching, row.batch, *lengths, None, spread, row.batching_interval)
