"""The commands for llama.cpp and MLX, and llama-bench's layer counts read back."""

import json
import subprocess

import pytest

import sweep
from sweep.errors import SweepError
from tools.llama_loop import steps

BIG_HOST = {"hardware": "rtx-5090", "hardware_host_memory": "512 GiB", "shard": "tp1"}


def options(block):
    words = (line.strip(" \\").partition(" ") for line in block.splitlines())
    return {flag: value for flag, _, value in words if flag.startswith("-")}


def test_a_catalogue_model_is_converted_and_split_by_layers():
    script = steps(
        sweep.export(model="Llama-3.3-70B-Instruct", hardware="rtx-3090", precision="q4_k_m")
    )
    assert script["Make"].endswith("-BF16.gguf Llama-3.3-70B-Instruct-Q4_K_M.gguf Q4_K_M")
    served = options(script["Serve"])
    assert served["--model"] == "Llama-3.3-70B-Instruct-Q4_K_M.gguf"
    assert (served["--split-mode"], served["--tensor-split"]) == ("layer", "40,40")
    assert options(script["Measure"])["--tensor-split"] == "40/40"


@pytest.mark.parametrize(
    ("model", "kind", "share", "flag", "field", "count"),
    [
        ("Qwen3-30B-A3B", "experts", 0.25, "--n-cpu-moe", "n_cpu_moe", 12),
        ("DeepSeek-R1", "experts", 1.0, "--n-cpu-moe", "n_cpu_moe", 61),
        ("Qwen3-32B", "layers", 0.25, "--n-gpu-layers", "n_gpu_layers", 49),
    ],
)
def test_a_share_becomes_layers_and_is_read_back(tmp_path, model, kind, share, flag, field, count):
    point = BIG_HOST | {"model": model, "precision": "q4_0" if share < 1 else "q2_k"}
    offload = {"offload": share, "offload_kind": kind}
    assert options(steps(sweep.export(**point, **offload))["Serve"])[flag] == str(count)
    run = {"model_filename": "m.gguf", "n_gen": 128, "n_prompt": 0, "avg_ts": 20.0, field: count}
    (tmp_path / "bench.json").write_text(json.dumps([run]))
    load = {"input_tokens": 0, "output_tokens": 128, "batching": "static-full"}
    expected = float(sweep.run(**point, **offload, **load).tpot)
    assert float(sweep.validate(tmp_path / "bench.json", **point).tpot[0]) == pytest.approx(
        expected
    )


def test_a_recipe_that_no_tool_makes_is_not_launchable():
    found = sweep.run(model="Qwen3-8B", hardware="rtx-4090", precision=["q4_k_m", "ud-q4_k_xl"])
    assert found.launchable.values.tolist() == [1, 0]


def test_mlx_converts_serves_and_turns_its_benchmark_into_a_table(tmp_path):
    point = {"model": "Qwen3-8B", "hardware": "m4-max-40core", "precision": "mlx-4bit-g32"}
    script = steps(sweep.export(**point, batch=2))
    made = options(script["Quantise"])
    assert (made["--q-bits"], made["--q-group-size"]) == ("4", "32")
    assert options(script["Serve"])["--model"] == made["--mlx-path"]
    printed = "Averages: prompt_tps=1024.000, generation_tps=100.000, peak_memory=5.000"
    stand_in = f"mlx_lm.benchmark() {{ echo '{printed}'; }}\n"
    subprocess.run(["bash", "-ec", stand_in + script["Measure"]], cwd=tmp_path, check=True)
    read = sweep.validate(tmp_path / "benchmark.csv", **point)
    assert (read.measured_ttft.item(), read.measured_tpot.item()) == pytest.approx((2, 0.02))


def test_several_macs_are_refused():
    with pytest.raises(SweepError, match="takes 2 machines"):
        sweep.export(model="Qwen3-8B", hardware="m4-max-40core", shard="pp2")
