import json
import shlex
import subprocess

import pytest

import sweep
from sweep.cli.arguments import read_arguments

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
    assert serve[:3] == ["vllm", "serve", "Qwen/Qwen3-235B-A22B"]
    expected = {
        "--tensor-parallel-size": "2",
        "--data-parallel-size": "4",
        "--max-num-seqs": "16",
        "--quantization": "fp8_per_tensor",
        "--kv-cache-dtype": "fp8",
    }
    assert {flag: option(serve, flag) for flag in expected} == expected
    assert "--enable-expert-parallel" in serve
    assert option(measure, "--max-concurrency") == "64"
    spread = float(option(measure, "--random-range-ratio"))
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
    script = sweep.export(**MOE, engine="TensorRT-LLM", precision="nvfp4")
    serve = commands(script)[0]
    assert json.loads(serve[2])["enable_attention_dp"] is True
    assert option(serve, "--tp_size") == "8"
    assert "cannot express tp2-dp4-ep8" in comments(script)
    assert "Put a nvfp4 checkpoint" in comments(script)


def test_vllm_says_that_experts_take_the_whole_stage():
    assert "cannot express ep4" in comments(sweep.export(**MOE | {"shard": "tp8-ep4"}))


def test_the_calibrate_command_names_the_benchmark_file_and_the_server():
    _, measure, calibrate = commands(sweep.export(**DENSE, precision="fp8"))
    assert calibrate[:3] == ["sweep", "calibrate", option(measure, "--result-filename")]
    assert read_arguments(calibrate[5:]).settings == {
        **DENSE, "model": "Qwen/Qwen3-32B", "precision": "fp8", "engine": "vllm"
    }  # fmt: skip


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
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
        ({"hardware": "cerebras-wse3"}, "none of vllm, sglang, trtllm runs on"),
        ({"hardware": "mi300x", "engine": "trtllm"}, "Choose from vllm, sglang"),
        ({"engine": "ideal"}, "no commands for ideal"),
        ({"batch": [1, 2]}, "several values"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.export(**DENSE | changes)


@pytest.mark.slow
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
