"""Offload to a host that computes, and the layer split, against arithmetic."""

import jax
import numpy as np
import pytest

import sweep

GIB = 2**30
MIXTURE = {"model": "Qwen3-30B-A3B", "precision": "bf16", "hardware": "rtx-4090", "shard": "tp1"}
EXPERT_BYTES = 48 * 128 * 3 * 2048 * 768 * 2
DENSE = {"model": "Llama-3.1-8B", "precision": "bf16", "hardware": "rtx-4070", "shard": "tp1"}
LAYER_BYTES = 2 * (2 * 4096 * 4096 + 2 * 4096 * 1024 + 3 * 4096 * 14336)


def test_the_host_holds_just_the_experts_and_reads_those_that_a_token_picks():
    rates = [50e9, 100e9]
    found = sweep.run(
        **MIXTURE, engine="ideal", offload=0.5, offload_kind="experts", batching="static-full",
        hardware_memory="80 GB", hardware_host_memory_bandwidth=rates, hardware_host_flops=1e15,
    )  # fmt: skip
    assert found.host_memory.values == pytest.approx(EXPERT_BYTES / 2, rel=1e-5)
    read = EXPERT_BYTES / 2 * 8 / 128
    assert -float(np.diff(found.tpot)[0]) == pytest.approx(read / 50e9 - read / 100e9, rel=1e-3)


def test_a_long_prompt_copies_the_experts_to_the_chip():
    found = sweep.run(
        **MIXTURE, engine="ideal", offload=1, offload_kind="experts", batching="static-full",
        input_tokens=2048, hardware_host_bandwidth=[16e9, 32e9],
    )  # fmt: skip
    assert -float(np.diff(found.ttft)[0]) == pytest.approx(EXPERT_BYTES / 32e9, rel=0.01)
    assert found.tpot[0] == found.tpot[1]


def test_layers_take_their_cache_to_the_host():
    found = sweep.run(**DENSE, offload=0.5, offload_kind="layers", input_tokens=7936)
    half_cache = 16 * 2 * 1024 * 2 * 8192
    assert float(found.kv_memory) == pytest.approx(half_cache)
    assert float(found.host_memory) == pytest.approx(16 * LAYER_BYTES + half_cache, rel=1e-3)


@pytest.mark.parametrize(
    ("point", "kind", "layers"), [(MIXTURE, "experts", 48), (DENSE, "layers", 32)]
)
def test_auto_takes_the_fewest_whole_layers(point, kind, layers):
    every = sweep.run(**point, offload_kind=kind, offload=list(np.arange(layers + 1) / layers))
    least = every.isel(offload=int((every.status == 0).values.argmax()))
    auto = sweep.run(**point, offload_kind=kind, offload="auto")
    assert 0 < least.offload < 1
    assert float(auto.host_memory) == pytest.approx(float(least.host_memory), rel=1e-5)
    assert float(auto.tpot) == pytest.approx(float(least.tpot), rel=1e-5)


def test_a_dense_model_has_no_experts_to_offload():
    assert (
        sweep.explain(**DENSE, offload="auto", offload_kind="experts").status
        == "weights_do_not_fit"
    )


@pytest.mark.parametrize("kind", ["stream", "experts", "layers"])
def test_host_memory_is_finite_and_the_answer_says_how_much_is_needed(kind):
    point = MIXTURE | {"offload": 1, "offload_kind": kind}
    found = sweep.explain(**point, hardware_host_memory="32 GB")
    assert found.status == "host_memory_does_not_fit"
    assert "and has 32 GB" in found.reasons[0]
    needed = float(sweep.run(**point, hardware_host_memory="32 GB").host_memory)
    assert needed >= EXPERT_BYTES * 0.9999
    assert sweep.run(**point, hardware_host_memory=needed * 1.001).status == 0


def test_chips_share_one_host_and_its_cache_counts_against_a_stated_size():
    found = sweep.run(**MIXTURE | {"shard": ["tp1", "pp2"]}, offload=1, offload_kind="experts")
    assert found.host_memory.values == pytest.approx(EXPERT_BYTES, rel=1e-5)
    point = {"model": "Qwen3-8B", "hardware": "h100-sxm", "host_cache": 4e12}
    assert (sweep.run(**point).status, sweep.run(**point).host_memory) == (0, pytest.approx(4e12))
    assert sweep.explain(**point, hardware_host_memory=1e12).status == "host_memory_does_not_fit"


def test_only_llama_cpp_computes_on_the_host_and_only_the_servers_stream():
    point = MIXTURE | {"offload": 0.9, "offload_kind": ["stream", "experts"]}
    found = sweep.run(**point, engine=["vllm", "llama.cpp"])
    assert found.launchable.transpose("engine", ...).values.tolist() == [[1, 0], [0, 1]]


def test_a_layer_split_adds_memory_but_no_decoding_speed():
    found = sweep.run(
        model="Llama-3.1-8B", hardware="rtx-3090", precision="q8_0", shard=["tp1", "pp4"],
        batch=16, batching="static-full",
    )  # fmt: skip
    assert float(found.tpot[1]) == pytest.approx(float(found.tpot[0]), rel=0.03)
    assert found.ttft[1] < found.ttft[0] / 2  # A prompt's micro-batches do overlap.
    auto = sweep.run(model="Llama-3.3-70B-Instruct", hardware="rtx-3090", precision="q4_k_m")
    assert (auto.tp, auto.pp) == (1, 2)


def test_offload_has_a_slope():
    model = sweep.function(**MIXTURE, offload_kind="experts")
    slope = jax.grad(lambda share: model(offload=share)["tpot"])(0.8)
    step = model(offload=0.85)["tpot"] - model(offload=0.75)["tpot"]
    assert float(slope) == pytest.approx(float(step) / 0.1, rel=0.01)


def test_auto_offloads_nothing_from_unified_memory():
    point = MIXTURE | {"hardware": "m4-10core", "offload_kind": "experts"}
    assert sweep.explain(**point, offload="auto").status == "weights_do_not_fit"
    assert sweep.explain(**point, offload=0.9).status == "not_supported"
