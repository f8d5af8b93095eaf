import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import sweep
from sweep.cli.arguments import read_arguments
from sweep.planning.deployment import whole_workers

ENGINES = ["vllm", "sglang", "trtllm"]
MOE = {"model": "Qwen3-235B-A22B", "hardware": "b200", "shard": "tp2-dp4-ep8", "batch": 64}
DENSE = {"model": "Qwen3-32B", "hardware": "h100-sxm", "shard": "tp2"}


def commands(script):
    """The words of each command: serve, measure, calibrate."""
    blocks = script.replace("\\\n", " ").split("\n\n")[1:]
    return [shlex.split(block, comments=True) for block in blocks]


def option(words, flag):
    return words[words.index(flag) + 1]


def comments(script):
    return " ".join(script.split("\n\n")[0].replace("#", "").split())


def test_vllm_counts_sequences_by_rank():
    serve, measure, _ = commands(sweep.export(**MOE, precision="fp8", kv_precision="fp8"))
    assert serve[:3] == ["vllm", "serve", "Qwen/Qwen3-235B-A22B-FP8"]
    expected = {
        "--tensor-parallel-size": "2",
        "--data-parallel-size": "4",
        "--max-num-seqs": "16",
        "--kv-cache-dtype": "fp8",
    }
    assert {flag: option(serve, flag) for flag in expected} == expected
    assert "--enable-expert-parallel" in serve
    assert "--quantization" not in serve
    assert option(measure, "--max-concurrency") == "64"
    spread = float(option(measure, "--random-range-ratio"))
    assert spread == 0.5
    assert int(option(serve, "--max-model-len")) >= (1024 + 256) * (1 + spread)


def test_sglang_counts_every_chip_of_a_stage_and_keeps_the_mean_lengths():
    serve, measure, _ = commands(sweep.export(**MOE, engine="sglang"))
    flags = ("--tp-size", "--attn-dp-size", "--ep-size", "--max-running-requests")
    assert [option(serve, flag) for flag in flags] == ["8", "4", "8", "64"]
    longest, ratio = (
        float(option(measure, f"--random-{end}")) for end in ("input-len", "range-ratio")
    )
    assert longest * (1 + ratio) / 2 == pytest.approx(1024, abs=1)


def test_trtllm_writes_its_options_and_says_what_it_cannot_do():
    script = sweep.export(**MOE | {"shard": "dp8-ep8"}, engine="TensorRT-LLM", precision="nvfp4")
    serve = commands(script)[0]
    assert json.loads(serve[2])["enable_attention_dp"] is True
    assert option(serve, "--tp_size") == "8"
    assert "Not launchable as it stands: no nvfp4 checkpoint" in comments(script)


@pytest.mark.parametrize(
    ("hardware", "precision", "checkpoint"),
    [
        ("b200", "fp8", "nvidia/Llama-3.3-70B-Instruct-FP8"),
        ("mi355x", "fp8", "amd/Llama-3.3-70B-Instruct-FP8-KV"),
        ("b200", "nvfp4", "nvidia/Llama-3.3-70B-Instruct-NVFP4"),
        ("mi355x", "mxfp4", "meta-llama/Llama-3.3-70B-Instruct"),
    ],
)
def test_the_published_checkpoint_is_served_and_else_a_conversion(hardware, precision, checkpoint):
    script = sweep.export(model="Llama-3.3-70B-Instruct", hardware=hardware, precision=precision)
    serve, measure, _ = commands(script)
    assert serve[2] == option(measure, "--model") == checkpoint
    assert ("--quantization" in serve) == checkpoint.startswith("meta-llama/")
    assert option(serve, "--kv-cache-dtype") == "bfloat16"  # these checkpoints would ask for FP8


@pytest.mark.parametrize(
    ("hardware", "shard", "servers", "tp"),
    [
        ("b200", "tp8", 1, 8),
        ("b200", "tp8-pp2", 2, 8),
        ("gb200", "tp8", 2, 8),
        ("gb300", "tp2-pp3", 2, 2),
        ("gh200", "tp4", 4, 4),
        ("dgx-spark", "tp2", 2, 2),
        ("mi250x", "tp4", 1, 8),
    ],
)
def test_every_server_gets_its_command(hardware, shard, servers, tp):
    *serve, _, _ = commands(sweep.export(**DENSE | {"hardware": hardware, "shard": shard}))
    assert option(serve[0], "--tensor-parallel-size") == str(tp)
    assert len(serve) == min(servers, 2)
    if servers > 1:
        assert [option(words, "--nnodes") for words in serve] == [str(servers)] * 2
        assert [option(words, "--node-rank") for words in serve] == ["0", "$NODE_RANK"]
        assert ["--headless" in words for words in serve] == [False, True]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_disaggregated_point_is_whole_workers_and_a_router(engine):
    point = MOE | {"shard": "dp8-ep8", "prefill_shard": "tp4-ep4", "batching": "disaggregated"}
    point |= {"input_tokens": 8192, "batch": 256, "engine": engine}
    script = sweep.export(**point)
    prefill, decode = (
        len(set(re.findall(rf"\${role}_\d+", script))) for role in ("PREFILL", "DECODE")
    )
    needed, whole = float(sweep.run(**point).chips), 4 * prefill + 8 * decode
    assert needed > 16
    assert needed * decode <= whole <= needed * decode / 0.9
    assert f"on {whole} chips: {prefill} prefill workers of 4 × b200" in comments(script)
    *servers, measure, calibrate = commands(script)
    assert len(servers) == 3
    assert option(measure, "--max-concurrency") == str(256 * decode)
    assert {"batching=disaggregated", "prefill_shard=tp4-ep4"} <= set(calibrate)


@pytest.mark.parametrize(
    ("ratio", "workers"), [(2.0, (2, 1)), (0.5, (1, 2)), (1.3, (3, 2)), (0.01, (1, 8)), (0, (1, 8))]
)
def test_rounding_takes_the_fewest_workers_that_waste_little(ratio, workers):
    assert whole_workers(ratio, 8, 8) == workers


def test_sglang_is_given_the_memory_that_was_modelled():
    point = {"hardware": "h200-sxm", "engine": "sglang", "batch": 4}
    serve = commands(sweep.export(model="Qwen3.5-27B", **point))[0]
    assert option(serve, "--max-mamba-cache-size") == "20"
    serve = commands(sweep.export(model="Qwen3.5-27B", engine_state_slots=1, **point))[0]
    assert option(serve, "--max-mamba-cache-size") == "4"
    assert "--disable-radix-cache" in serve
    serve = commands(sweep.export(model="gpt-oss-120b", input_tokens=32768, **point))[0]
    assert 128 / 33024 < float(option(serve, "--swa-full-tokens-ratio")) < 0.02
    serve = commands(sweep.export(model="DeepSeek-V3.1", shard="tp2-pp4", **point))[0]
    assert serve[0] == "SGLANG_PP_LAYER_PARTITION=15,15,16,15"


@pytest.mark.parametrize(
    ("engine", "flag"), [("vllm", "--decode-context-parallel-size"), ("sglang", "--dcp-size")]
)
def test_dcp_reaches_the_server_and_the_calibration(engine, flag):
    script = sweep.export(model="DeepSeek-R1", hardware="b200", shard="tp8-dcp8", engine=engine)
    serve, _, calibrate = commands(script)
    assert option(serve, flag) == "8"
    assert "shard=tp8-dcp8" in calibrate


def test_a_checkpoint_gets_the_flags_that_it_needs():
    serve, measure, _ = commands(sweep.export(model="Kimi-K2.5", hardware="b300"))
    assert {"--trust-remote-code", "--language-model-only"} <= set(serve)
    assert "--trust-remote-code" in measure
    assert "--trust-remote-code" not in sweep.export(**DENSE)


def test_no_run_finds_its_prompts_in_the_cache_by_accident():
    assert "--no-enable-prefix-caching" in commands(sweep.export(**DENSE))[0]
    assert "--flush-cache" in commands(sweep.export(**DENSE, engine="sglang"))[1]
    serve, measure, _ = commands(sweep.export(**DENSE, prefix_hit=0.75))
    assert "--no-enable-prefix-caching" not in serve
    flags = ("--seed", "--random-prefix-len", "--random-input-len")
    assert [option(measure, flag) for flag in flags] == ["$(date +%s)", "768", "256"]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_benchmark_has_the_modelled_spread_and_arrivals(engine):
    traffic = {"request_rate": 2, "batch": 64, "arrival_cv": 2, "input_cv": 0.1, "output_cv": 0.4}
    _, measure, calibrate = commands(sweep.export(**DENSE, **traffic, engine=engine))
    spreads = json.loads(option(measure, "--random-range-ratio"))
    assert spreads == pytest.approx({"input": 0.1 * 3**0.5, "output": 0.4 * 3**0.5}, abs=1e-3)
    assert [option(measure, flag) for flag in ("--request-rate", "--burstiness")] == ["2", "0.25"]
    assert "--max-concurrency" not in measure  # the client's own queue would hide the wait
    assert "batch=64" in calibrate


def test_the_context_is_no_longer_than_the_cache_holds():
    point = DENSE | {"shard": "tp1", "input_tokens": 28_000}
    serve, measure, _ = commands(script := sweep.export(**point))
    context = int(option(serve, "--max-model-len"))
    spread = json.loads(option(measure, "--random-range-ratio"))["input"]
    assert 28_256 * (1 + spread) < context <= sweep.run(**point).kv_budget / 262_144
    assert "differ less" in comments(script)


def test_the_calibrate_command_names_the_benchmark_file_and_the_server():
    _, measure, calibrate = commands(sweep.export(**DENSE, precision="fp8"))
    assert calibrate[:3] == ["sweep", "calibrate", option(measure, "--result-filename")]
    assert read_arguments(calibrate[5:]).settings == {
        **DENSE, "model": "Qwen/Qwen3-32B", "precision": "fp8", "engine": "vllm"
    }  # fmt: skip


@pytest.mark.parametrize("engine", ENGINES)
def test_a_shell_takes_a_label_as_one_word(engine, tmp_path):
    name = "my model'; touch made; $(touch made) `touch made`"
    grid = {
        "settings": DENSE | {"model": name},
        "model": {name: {"like": "Qwen3-32B", "layers": 8}},
    }
    stubs = "".join(
        f"{program}() {{ printf '%s\\n' \"$@\"; }}\n"
        for program in ("vllm", "sglang", "trtllm-serve", "python", "sweep")
    )
    script = stubs + sweep.export(grid, engine=engine)
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"model={name}" in done.stdout.split("\n")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shard": "tp3"}, "cannot run"),
        (MOE | {"shard": "tp8-ep4"}, "ep must be 1 or tp × dp"),
        (MOE | {"engine": "trtllm"}, "cannot both exceed 1"),
        ({"hardware": "cerebras-wse3"}, "none of vllm, .* runs on cerebras"),
        ({"hardware": "mi300x", "engine": "trtllm"}, "Choose from vllm, sglang"),
        ({"engine": "ideal"}, "no commands for ideal"),
        ({"batch": [1, 2]}, "several values"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.export(**DENSE | changes)


def test_speculation_offload_and_arrivals_reach_the_commands():
    extra = {"decoding": "draft", "decoding_draft": "Qwen3-0.6B", "decoding_tokens": 5}
    extra |= {"offload": 0.25, "request_rate": 0.01, "shared_tokens": 1000}
    serve, measure, _ = commands(sweep.export(**DENSE, **extra))
    assert json.loads(option(serve, "--speculative-config")) == {
        "method": "draft_model", "num_speculative_tokens": 5, "model": "Qwen/Qwen3-0.6B"
    }  # fmt: skip
    assert option(serve, "--cpu-offload-gb") == "8"  # a quarter of 33.4 GB on each chip, in GiB
    flags = ("--request-rate", "--random-prefix-len", "--random-input-len")
    assert [option(measure, flag) for flag in flags] == ["0.01", "1000", "24"]
    serve = commands(sweep.export(**DENSE, **extra, engine="sglang"))[0]
    assert option(serve, "--speculative-num-draft-tokens") == "6"


def test_a_whole_model_is_not_launched_as_an_eagle_head():
    named = DENSE | {"decoding_draft": "Qwen3-0.6B"}
    found = sweep.run(named, decoding=["draft", "eagle3"])
    assert found["launchable"].values.tolist() == [1, 0]
    serve = commands(sweep.export(**named, decoding="eagle3"))[0]
    assert json.loads(option(serve, "--speculative-config"))["model"] == "DRAFT_CHECKPOINT"


def test_long_tailed_lengths_are_sent_as_a_trace(tmp_path):
    traffic = {"input_tokens": 2000, "prefix_hit": 0.4, "input_cv": 1.0, "output_cv": 0.7}
    script = sweep.export(**DENSE | {"hardware": "b300"}, **traffic, batch=500)
    stubs = (
        f'vllm() {{ :; }}\nsweep() {{ :; }}\npython() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
    )
    subprocess.run(["bash", "-ec", stubs + script], cwd=tmp_path, check=True)
    sent = pd.read_json(tmp_path / "requests.jsonl", lines=True)
    assert len(sent) == 2500
    assert sent.input_length.mean() == pytest.approx(2000, rel=0.03)
    assert (sent.input_length - 800).std() == pytest.approx(1200, rel=0.2)
    assert sent.output_length.std() == pytest.approx(0.7 * 256, rel=0.2)
    assert len(set(sent.hash_ids[0]) & set(sent.hash_ids[1])) * 16 == 800
    assert (sent.hash_ids.map(len) * 16 >= sent.input_length).all()
    context = int(option(commands(script)[0], "--max-model-len"))
    assert (sent.input_length + sent.output_length).max() <= context


def test_replicas_of_a_workload_are_counted():
    point = DENSE | {"workload": "agent", "hardware": "b200", "model": "Qwen3.5-27B", "batch": 64}
    script = sweep.export(**point, replicas=300, routing="prefix")
    assert "Run 300 such replicas behind a prefix router" in comments(script)
    assert "--no-enable-prefix-caching" not in script
    script = sweep.export(**point, replicas=300, prefill_replicas=170, batching="disaggregated")
    assert re.search("170 prefill workers .* 300 decode workers", comments(script))
