"""`sweep.function` under jit, vmap and grad. Most tests run op by op, to spare compiles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sweep
from sweep.dataset.results import FUNCTIONS, RESULTS
from sweep.grid.settings import SETTINGS

DENSE = {"model": "Llama-3.3-70B-Instruct", "hardware": "h100-sxm", "shard": "tp4"}
MOE = {"model": "DeepSeek-R1", "hardware": "b200", "shard": "tp2-dp8-ep16-pp2"}
SRAM = {"model": "Qwen3-32B", "hardware": "cerebras-wse3", "shard": "tp2-pp2"}
SMOOTH = [
    n
    for n, r in RESULTS.items()
    if r.dtype == "float32" and n != "max_batch" and r.needs not in FUNCTIONS
]
ROWS = 128  # every batch of differences has this length, so that they share their compiled ops
LEAST_SCALES = [1.0 if name == "memory_margin" else 1e-30 for name in SMOOTH]  # it crosses zero

TRAFFIC = {"batch": 37.3, "input_tokens": 3000.0, "output_tokens": 400.0}
CHIP = {
    "hardware_memory": 7e10, "hardware_memory_bandwidth": 3e12, "hardware_flops_bf16": 1e15,
    "hardware_flops_fp8": 2e15, "hardware_flops_int8": 2e15, "hardware_flops_fp4": 9e15,
    "hardware_domain_chips": 6.5, "hardware_link_bandwidth": 4e11, "hardware_link_latency": 1e-6,
    "hardware_network_bandwidth": 5e10, "hardware_network_latency": 5e-6,
    "hardware_layer_latency": 2e-6, "hardware_watts": 700.0, "hardware_wall_watts": 1300.0,
}  # fmt: skip
AGENT = {
    "task_steps": 7.5,
    "task_tool_time": 2.0,
    "task_tool_tokens": 300.0,
    "task_mistake_time": 9.0,
}
VOICE = {"task_overhead": 0.2, "task_deadline": 30.0, "task_precomputed": 0.3}
DRAFTED = {"decoding_tokens": 3.5, "decoding_acceptance": 0.7}
ROUNDS = {"strategy_samples": 4.5, "strategy_rounds": 2.5, "strategy_summary_tokens": 500.0}

# What is fixed, and the numbers beside TRAFFIC to differentiate by.
CASES = {
    "dense": (
        DENSE | {"precision": "int8"},
        CHIP | {"hardware_price": 3.0, "utilization": 0.7, "cached_tokens": 900.0,
                "shared_tokens": 500.0, "engine_memory_utilization": 0.85,
                "engine_prefill_chunk": 1500.0, "burst": 0.2},
    ),
    "moe": (MOE | {"hardware_price": "estimated"}, CHIP),
    "scaled": (MOE | {"precision": "nvfp4"}, CHIP | {"model_scale": 1.7, "model_quality": 0.6}),
    "reshaped": (
        DENSE | {"model": "GLM-4.7", "shard": "tp4-pp2", "decoding": "mtp"},
        {"model_layers": 70.3, "model_width": 4000.5, "model_ffn_width": 1300.5,
         "model_kv_heads": 6.5, "model_experts": 100.3, "model_active_experts": 5.5},
    ),
    "state slots": (DENSE | {"model": "Qwen3.5-27B"}, {"engine_state_slots": 2.5}),
    "on the host": (
        DENSE | {"model": "Qwen3-30B-A3B", "shard": "tp1", "offload_kind": "experts"},
        {"offload": 0.4, "hardware_host_memory": 2e11, "hardware_host_memory_bandwidth": 1e11,
         "hardware_host_flops": 2e12},
    ),
    "real traffic": (
        DENSE,
        {"request_rate": 0.7, "input_cv": 0.8, "output_cv": 0.6, "arrival_cv": 1.4,
         "prefix_hit": 0.3, "host_cache": 1e11, "disk_cache": 1e12},
    ),
    "workload": (DENSE | {"workload": "chat"}, {"replicas": 8.5, "workload_scale": 0.7}),
    "sram": (SRAM, CHIP | {"hardware_memory_bandwidth": 2.1e16, "hardware_flops_bf16": 1.25e16}),
    "roofline": (MOE | {"engine": "ideal"}, {"hardware_flops_bf16": 3e19}),
    "offload": (DENSE | {"lengths": "fixed"}, {"offload": 0.3, "hardware_host_bandwidth": 6e10}),
    "auto": (DENSE | {"shard": "auto", "hardware": "l40s"}, {"hardware_memory": 4.8e10}),
    "auto offload": (DENSE | {"shard": "tp1", "offload": "auto"}, {"hardware_memory": 9e10}),
    "static": (DENSE | {"batching": "static-timed"}, {"batching_interval": 2.0} | VOICE),
    "disaggregated": (MOE | {"batching": "disaggregated", "decoding": "mtp"}, CHIP | DRAFTED),
    "draft": (DENSE | {"decoding": "eagle3"}, DRAFTED | AGENT),
    "diffusion": (DENSE | {"decoding": "diffusion"}, DRAFTED),
    "best of n": (
        DENSE | {"strategy": "best-of-n"},
        {"strategy_samples": 4.5, "strategy_verifier_accuracy": 0.8},
    ),
    "majority": (DENSE | {"strategy": "majority"}, ROUNDS),
    "distillation": (DENSE | {"strategy": "parallel-distill-refine"}, ROUNDS),
    "arrivals": (DENSE, {"request_rate": 1.5}),
    "static arrivals": (DENSE | {"batching": "static-timed"}, {"request_rate": 0.5}),
}  # fmt: skip
# Only a replay or a bill reads these.
NO_FORMULA = ("prefill_replicas", "api_input_price", "api_cached_price", "api_output_price")
EDGES = {
    "batch 1": {"batch": 1.0},
    "no tokens": {"input_tokens": 0.0, "output_tokens": 0.0},
    "far beyond memory": {"batch": 1e5, "input_tokens": 1e5},
}


def stacked(results):
    shape = jnp.shape(results["cost"])
    return jnp.stack([jnp.broadcast_to(results.get(name, 1.0), shape) for name in SMOOTH])


def gradients(model, numbers):
    """By setting: the float32 reverse-mode derivative of each of SMOOTH."""
    return jax.jacrev(lambda given: stacked(model(**given)))(numbers)


def differences(model, numbers, step=1e-6):
    """The results, and their central differences in float64."""
    factors = 1 + step * (np.eye(len(numbers), ROWS) - np.eye(len(numbers), ROWS, ROWS // 2))
    with jax.enable_x64():
        moved = {name: numbers[name] * row for name, row in zip(numbers, factors, strict=True)}
        values = np.asarray(stacked(model(**moved)))
    changes = (values[:, : ROWS // 2] - values[:, ROWS // 2 :]).T / (2 * step)
    return values[:, -1], {n: d / numbers[n] for n, d in zip(numbers, changes, strict=False)}


def cases(*quick):
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in CASES]


def test_the_cases_cover_every_numeric_setting():
    covered = set(TRAFFIC).union(*(numbers for _, numbers in CASES.values()))
    numeric = {name for name, setting in SETTINGS.items() if setting.numeric}
    assert covered == numeric - set(NO_FORMULA)


@pytest.mark.parametrize("case", cases("dense", "scaled", "sram", "draft"))
def test_gradients_match_finite_differences(case):
    fixed, numbers = CASES[case]
    model, numbers = sweep.function(**fixed), TRAFFIC | numbers
    values, expected = differences(model, numbers)
    found = gradients(model, numbers)
    for name, value in numbers.items():
        # As elasticities, so that a slope of 1e-17 that went to zero shows.
        scale = value / np.maximum(np.abs(values), LEAST_SCALES)
        ours, theirs = (
            dict(zip(SMOOTH, (slopes[name] * scale).tolist(), strict=True))
            for slopes in (jax.tree.map(lambda g: np.asarray(g, float), found), expected)
        )
        assert ours == pytest.approx(theirs, rel=2e-3, abs=1e-4), name


@pytest.mark.parametrize("case", cases("scaled"))
def test_results_and_gradients_are_finite_at_the_edges(case):
    fixed, numbers = CASES[case]
    model = sweep.function(**fixed)
    for edge, changes in EDGES.items():
        at_edge = TRAFFIC | numbers | changes
        assert np.isfinite(stacked(model(**at_edge))).all(), edge
        broken = [
            n for n, slopes in gradients(model, at_edge).items() if not np.isfinite(slopes).all()
        ]
        assert not broken, edge


def test_memory_margin_points_back_from_beyond_the_limit():
    model = sweep.function(**DENSE)
    assert model(batch=4096.0)["status"] != 0
    margin, slope = jax.value_and_grad(lambda batch: model(batch=batch)["memory_margin"])(4096.0)
    # The margin is linear in the batch, so one Newton step lands on the limit.
    assert margin < 0
    assert int(4096 - margin / slope) == model()["max_batch"]


def test_jit_and_vmap_agree_with_a_sweep():
    model, batches = sweep.function(**DENSE), [1, 8, 64]
    found = jax.jit(jax.vmap(lambda batch: model(batch=batch)))(jnp.array(batches))
    expected = sweep.run(**DENSE, batch=batches)
    for name in ("speed", "cost", "ttft", "memory_margin", "status"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5)


def test_arguments_may_be_text_with_units_or_multiples():
    model = sweep.function(**DENSE)
    plain = model(hardware_memory_bandwidth=6.7e12)["speed"]
    assert model(hardware_memory_bandwidth="6.7 TB/s")["speed"] == plain
    assert model(hardware_memory_bandwidth="2x")["speed"] == pytest.approx(plain)


def test_it_works_where_the_host_forbids_implicit_promotion():
    model = sweep.function(**DENSE)
    expected = model(batch=8.0)["cost"]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert model(batch=8.0)["cost"] == expected


@pytest.mark.parametrize(
    ("fixed", "numbers", "message"),
    [
        ({"batch": [1, 2]}, {}, "batch has several values"),
        ({"batch": {"min": 1, "max": 8}}, {}, "batch is an interval in the grid"),
        ({}, {"precision": "fp8"}, "precision is not a number"),
        ({}, {"bacth": 2.0}, "Did you mean 'batch'"),
        ({}, {"batch": "many"}, "batch: "),
        ({}, {"batch": {"min": 1}}, "batch: .* is not a number or an array"),
    ],
)
def test_bad_input_is_named(fixed, numbers, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.function(**DENSE | fixed)(**numbers)
