import copy
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from sweep.calibration.clients import is_client_file, read_client_file
from sweep.errors import SweepError

# 100 requests of 2 s, ten at a time, take 20 s.
SERVING = {
    "request_rate": "inf",
    "max_concurrency": 10,
    "duration": 20.0,
    "completed": 100,
    "total_input_tokens": 50_050,
    "total_output_tokens": 10_100,
    "output_throughput": 505.0,
    "mean_ttft_ms": 100.0,
    "mean_tpot_ms": 19.0,
}
VLLM = SERVING | {"model_id": "a/b", "backend": "vllm", "num_prompts": 100, "mean_e2el_ms": 2000}
SERVER = {"model_path": "a/b", "tp_size": 8, "quantization": None, "kv_cache_dtype": "auto"}
SGLANG = SERVING | {
    "dataset_name": "random",
    "request_rate": math.inf,
    "mean_e2e_latency_ms": 2000,
    "server_info": SERVER,
}
AIPERF = {
    "input_config": {
        "models": {"items": [{"name": "a/b"}]},
        "phases": [{"name": "warmup", "concurrency": 2}, {"name": "profiling", "concurrency": 10}],
    },
    "request_count": {"avg": 100},
    "benchmark_duration": {"unit": "sec", "avg": 20},
    "input_sequence_length": {"avg": 500.5, "min": 400, "max": 600},
    "output_sequence_length": {"avg": 101, "min": 101, "max": 101},
    "time_to_first_token": {"unit": "ms", "avg": 100},
    "inter_token_latency": {"unit": "us", "avg": 19_000},
    "request_latency": {"unit": "sec", "avg": 2},
    "output_token_throughput": {"avg": 505},
    "telemetry_data": None,
}
GENAI_PERF = {key: value for key, value in AIPERF.items() if key != "benchmark_duration"} | {
    "request_throughput": {"unit": "requests/sec", "avg": 5},
    "input_config": {"model_names": ["a/b"], "perf_analyzer": {"stimulus": {"concurrency": 10}}},
}


def statistics(mean, spread=0):
    own = {"mean": mean, "min": mean - spread, "max": mean + spread}
    return {"successful": own, "total": own}


GUIDELLM_RUN = {
    "config": {"strategy": {"type_": "concurrent", "streams": 10}, "backend": {"model": "a/b"}},
    "duration": 20,
    "metrics": {
        "request_totals": {"successful": 100},
        "prompt_token_count": statistics(500.5, 100),
        "output_token_count": statistics(101, 50),
        "request_latency": statistics(2),
        "time_to_first_token_ms": statistics(100),
        "time_per_output_token_ms": statistics(2000 / 101),
        "inter_token_latency_ms": statistics(19),
        "output_tokens_per_second": statistics(505),
    },
}
INFERENCE_PERF = {
    "load_summary": {"requested_rate": 100, "concurrency": 10},
    "successes": {
        "count": 100,
        "latency": {
            "request_latency": {"mean": 2},
            "time_to_first_token": {"mean": 0.1},
            "time_per_output_token": {"mean": 0.0095},
        },
        "throughput": {"requests_per_sec": 5, "output_tokens_per_sec": 505},
        "prompt_len": {"mean": 500.5},
        "output_len": {"mean": 101},
    },
}
LLAMA_BENCH = {
    "model_filename": "/models/Qwen3-8B-UD-Q4_K_XL-00001-of-00002.gguf",
    "model_type": "qwen3 8B Q4_K - Medium",
    "gpu_info": "NVIDIA L4, NVIDIA L4",
    "backends": "CUDA",
    "n_gpu_layers": 99,
    "n_prompt": 0,
    "n_gen": 128,
    "n_depth": 4096,
    "avg_ts": 40,
}
LENGTHS = {"model": "a/b", "input_tokens": 500.5, "output_tokens": 101}
MEASURED = LENGTHS | {"ttft": 0.1, "tpot": 0.019, "latency": 2, "throughput": 505}
ROW = MEASURED | {"batch": 10, "burst": 0.1}


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8"):
        path = tmp_path / "result.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return read_client_file(path)

    return read


@pytest.fixture
def raw(shared):
    return lambda name: read_client_file(shared / "measured" / "raw_formats" / name)


def test_the_three_clients_give_the_same_row(read):
    assert read(VLLM) + read(AIPERF) == [approx(ROW), approx(ROW | {"output_cv": 0})]
    assert read(SGLANG) == [approx(ROW | {"engine": "sglang", "shard": "tp8"})]


def test_the_other_clients_give_that_row_too(read):
    assert read({"benchmarks": [GUIDELLM_RUN] * 2}) == [approx(ROW)] * 2
    assert read(INFERENCE_PERF)[0] | {"model": "a/b"} == approx(ROW)
    early = GENAI_PERF | {"input_config": {"model": ["a/b"], "concurrency": 10}}
    assert read(GENAI_PERF) + read(early) == [approx(ROW | {"output_cv": 0})] * 2


@pytest.mark.parametrize(
    ("strategy", "unfinished", "expected"),
    [
        ({"type_": "poisson", "rate": 5, "max_concurrency": 10_240}, 0, {"request_rate": 5}),
        ({"type_": "constant", "rate": 5}, 0, {"request_rate": 5, "arrival_cv": 0}),
        ({"type_": "concurrent", "streams": 10}, 10, {"batch": 10, "burst": 10 / 110}),
        ({"type_": "throughput", "max_concurrency": 10}, 10, {"flag": "queueing"}),
    ],
)
def test_guidellm_states_its_load_as_a_strategy(read, strategy, unfinished, expected):
    run = copy.deepcopy(GUIDELLM_RUN)
    run["config"]["strategy"] = strategy
    run["metrics"]["request_totals"]["incomplete"] = unfinished
    (row,) = read({"benchmarks": [run]})
    assert {name: row[name] for name in expected} == approx(expected)
    assert ("batch" in row) != ("request_rate" in row)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {"model": "Qwen3-8B", "precision": "ud-q4_k_xl", "hardware": "NVIDIA L4"}),
        ({}, {"shard": "pp2", "input_tokens": 4096, "cached_tokens": 4096, "tpot": 0.025}),
        ({"model_filename": "mine.gguf"}, {"model": "mine", "precision": "q4_k_m"}),
        ({"n_prompt": 400, "n_gen": 0}, {"input_tokens": 4496, "output_tokens": 0, "ttft": 10}),
        ({"n_prompt": 272}, {"latency": 10}),
        ({"split_mode": "row"}, {"shard": "tp2"}),
        ({"n_gpu_layers": 0, "cpu_info": "EPYC"}, {"hardware": "EPYC", "shard": "tp1"}),
        ({"n_gpu_layers": 20}, {"flag": "offload"}),
        ({"n_cpu_moe": 4}, {"flag": "offload"}),
    ],
)
def test_a_llama_bench_test_is_one_request(read, change, expected):
    (row,) = read([LLAMA_BENCH | change])
    assert {name: row[name] for name in expected} == expected


def test_llama_batched_bench_reads_alike_as_markdown_and_as_json_lines(tmp_path):
    (tmp_path / "log.txt").write_text(
        "loading | model\n" * 300
        + "| PP | TG | B | N_KV | S_PP t/s | S_TG t/s |\n|---|---|---|---|---|---|\n"
        + "| 500 | 32 | 4 | 2128 | 1000.0 | 80.0 |\n| 500 | 32 | 4 | 628 | 900.0 | 100.0 |\ndone\n"
    )
    test = {"pp": 500, "tg": 32, "pl": 4, "n_kv": 2128, "speed_pp": 1000, "speed_tg": 80}
    (tmp_path / "out.jsonl").write_text(json.dumps(test))
    assert is_client_file(tmp_path / "log.txt")
    apart, shared = read_client_file(tmp_path / "log.txt")
    assert [apart] == read_client_file(tmp_path / "out.jsonl")
    assert (apart["batch"], apart["ttft"], apart["tpot"]) == (4, 2, 0.05)
    assert (shared["shared_tokens"], shared["tpot"], "ttft" in shared) == (500, 0.04, False)


def test_runs_come_indented_listed_or_one_a_line(read):
    assert read(json.dumps(VLLM, indent=2), "utf-16") == [approx(ROW)]
    assert read([VLLM, VLLM]) == read(f"{json.dumps(VLLM)}\r\n\r\n" * 2) == [approx(ROW)] * 2


@pytest.mark.parametrize(
    ("change", "row"),
    [
        ({"request_rate": 5, "max_concurrency": None}, MEASURED | {"request_rate": 5}),
        ({"request_rate": 5, "max_concurrency": 64}, MEASURED | {"request_rate": 5, "batch": 64}),
        ({"request_rate": 50}, MEASURED | {"batch": 10}),
        ({"max_concurrency": None, "duration": 2.1}, MEASURED | {"batch": 100, "burst": 1}),
        ({"max_concurrency": 512, "duration": 2.1}, MEASURED | {"batch": 100, "burst": 1}),
        # 100 requests decode for 1.9 s each, within 20 s.
        ({"max_concurrency": None}, LENGTHS | {"batch": 9.5, "tpot": 0.019}),
        ({"hardware": "b200", "shard": "tp2"}, ROW | {"hardware": "b200", "shard": "tp2"}),
        ({"input_lens": [500, 501], "output_lens": [101, 101]}, ROW | {"lengths": "fixed"}),
        (
            {"input_lens": [500, 501], "output_lens": [1, 201]},
            ROW | {"input_cv": 0, "output_cv": 100 / 101},
        ),
        ({"p99_ttft_ms": 300}, ROW),
        (
            {"request_rate": 5, "max_concurrency": None, "burstiness": 0.25, "p99_ttft_ms": 300},
            MEASURED | {"request_rate": 5, "arrival_cv": 2, "ttft_p99": 0.3},
        ),
        (
            {"request_rate": 5, "max_concurrency": None, "burstiness": math.inf},
            MEASURED | {"request_rate": 5, "arrival_cv": 0},
        ),
        ({"failed": 2}, ROW | {"burst": 10 / 102}),
    ],
)
def test_the_load_decides_what_a_row_holds(read, change, row):
    assert read(VLLM | change) == [approx(row)]


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"dp_size": 8, "ep_size": 8, "enable_dp_attention": True}, {"shard": "dp8-ep8"}),
        ({"dp_size": 2, "enable_dp_attention": True}, {"shard": "tp4-dp2", "batch": 10}),
        ({"pp_size": 2, "enable_ep_moe": True}, {"shard": "tp8-pp2-ep8"}),
        ({"dp_size": 2}, {"shard": "tp8", "batch": 5, "throughput": 252.5, "burst": 0.1}),
        ({"quantization": "modelopt_fp4"}, {"precision": "nvfp4"}),
        ({"kv_cache_dtype": "fp8_e4m3"}, {"kv_precision": "fp8"}),
        ({"max_running_requests": 4}, {"flag": "queueing"}),
        ({"disaggregation_mode": "decode"}, {"batching": "disaggregated"}),
        (
            {"speculative_algorithm": "EAGLE", "speculative_num_steps": 3},
            {"decoding": "mtp", "decoding_tokens": 3},
        ),
    ],
)
def test_sglang_describes_its_server(read, server, expected):
    (row,) = read(SGLANG | {"server_info": SERVER | server})
    assert {name: row[name] for name in expected} == expected


def test_sglang_lengths_are_fixed_at_a_range_ratio_of_one(read):
    nominal = SGLANG | {"random_output_len": 101}
    assert read(nominal | {"random_range_ratio": 1.0})[0]["lengths"] == "fixed"
    assert "lengths" not in read(nominal | {"random_range_ratio": 0.0})[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VLLM | {"completed": 0}, "result.json: 100 of 100 requests failed"),
        (VLLM | {"completed": 80, "failed": 20}, "20 of 100 requests failed"),
        (SGLANG | {"completed": 0}, "no request completed"),
        (VLLM | {"total_output_tokens": 0}, "records no input tokens, output tokens"),
        (VLLM | {"mean_tpot_ms": "fast"}, "mean_tpot_ms is 'fast', and should be a number"),
        (VLLM | {"duration": -1}, "duration is -1"),
        (AIPERF | {"was_cancelled": True}, "was cancelled"),
        (AIPERF | {"request_latency": {"unit": "h", "avg": 1}}, "request_latency.unit is 'h'"),
        (AIPERF | {"input_config": {"phases": [{"rate": 1}, {"rate": 2}]}}, "no single load"),
        (SGLANG | {"server_info": SERVER | {"speculative_algorithm": "NGRAM"}}, "'NGRAM'"),
        (GENAI_PERF | {"input_config": {}}, "Run GenAI-Perf with one"),
        (INFERENCE_PERF | {"load_summary": {}}, "stage_N_lifecycle_metrics.json"),
        ({"benchmarks": [{"duration": 1}]}, "benchmarks.0.config.strategy is missing"),
        ({"hidden_size": 4096}, "not a benchmark result"),
        ([VLLM, 3], "run 2: not a benchmark result"),
        (f'{json.dumps(SGLANG)}\n\n{{"completed": ', "result.json, line 3: not valid JSON"),
        (f"{json.dumps(SGLANG)}\n{{}}", "result.json, line 2: not a benchmark result"),
        ("\n", "holds no runs"),
    ],
)
def test_bad_files_are_named(read, content, message):
    with pytest.raises(SweepError, match=message):
        read(content)


def test_json_is_told_from_a_table(tmp_path):
    (tmp_path / "result.txt").write_text(json.dumps(VLLM), "utf-16")
    (tmp_path / "runs.csv").write_text("[March runs]\nbatch,tpot\n1,0.01\n")
    assert is_client_file(tmp_path / "result.txt")
    assert not is_client_file(tmp_path / "runs.csv")
    assert not is_client_file(tmp_path / "missing.csv")


ODD_VALUES = [None, 0, -1, 0.5, 1e-320, 1e308, 10**400, math.nan, "", "x", True, [], [{}], {"a": 1}]


@given(
    document=st.sampled_from([VLLM, SGLANG, AIPERF, GENAI_PERF, INFERENCE_PERF, LLAMA_BENCH]),
    data=st.data(),
)
def test_a_damaged_file_gives_sound_rows_or_a_sweep_error(tmp_path_factory, document, data):
    document = copy.deepcopy(document)
    for _ in range(2):
        parent = data.draw(
            st.sampled_from([document, *(v for v in document.values() if v and type(v) is dict)])
        )
        value = copy.deepcopy(data.draw(st.sampled_from(ODD_VALUES)))
        parent[data.draw(st.sampled_from(list(parent)))] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        (row,) = read_client_file(path)
    except SweepError as error:
        assert str(error).startswith(str(path))
        return
    assert all(isinstance(value, str) or 0 <= value < math.inf for value in row.values())


def test_real_vllm_closed_loop(raw):
    expected = {
        "model": "openai/gpt-oss-120b",
        "batch": 32,
        "burst": 32 / 500,
        "input_tokens": 1_023_101 / 500,
        "output_tokens": 31_276 / 500,
        "ttft": 0.1627792,
        "tpot": 0.01139207,
        "throughput": 31_276 / 13.902628,
    }
    assert raw("vllm/gpt-oss-120b_concurrency32.json") == [approx(expected)]


def test_real_vllm_runs_that_queued(raw):
    (overloaded,) = raw("vllm/gemma-4-31b_rate1.json")
    assert (overloaded["request_rate"], overloaded["flag"]) == (1, "queueing")
    assert "batch" not in overloaded
    expected = {
        "model": "google/gemma-4-31B-it",
        "batch": 1000 * 511 * 0.03080134 / 1271.5404,
        "input_tokens": 4096,
        "output_tokens": 512,
        "lengths": "fixed",
        "tpot": 0.03080134,
    }
    assert raw("vllm/gemma-4-31b_rateinf.json") == [approx(expected)]


def test_real_sglang_closed_loop(raw):
    expected = {
        "model": "Qwen/Qwen2.5-3B-Instruct",
        "engine": "sglang",
        "shard": "tp1",
        "batch": 8,
        "burst": 8 / 50,
        "input_tokens": 14_155 / 50,
        "output_tokens": 2888 / 50,
        "ttft": 0.02816912,
        "tpot": 0.00503138,
        "latency": 0.3208836,
        "throughput": 2888 / 2.213857,
    }
    assert raw("sglang/qwen2.5-3b_concurrency8.jsonl") == [approx(expected)]


def test_real_sglang_files_of_2024(raw):
    online = {
        "engine": "sglang",
        "request_rate": 1,
        "input_tokens": 152_612 / 300,
        "output_tokens": 160_347 / 300,
        "latency": 24.370786,
        "throughput": 160_347 / 317.54682,
    }
    offline = {
        "engine": "sglang",
        "input_tokens": 1_525_074 / 3000,
        "output_tokens": 1_544_818 / 3000,
        "throughput": 1_544_818 / 341.72107,
        "flag": "offline",
    }
    assert raw("sglang/llama-405b_2024_online.jsonl")[0] == approx(online)
    assert raw("sglang/llama-3.3-70b_2024_offline.jsonl")[0] == approx(offline)


def test_real_aiperf(raw):
    expected = {
        "model": "Qwen/Qwen3-0.6B",
        "hardware": "NVIDIA RTX 6000 Ada Generation",
        "batch": 4,
        "burst": 4 / 64,
        "input_tokens": 100,
        "output_tokens": 12_798 / 64,
        "lengths": "fixed",
        "ttft": 0.04983831,
        "tpot": 0.01856241,
        "latency": 3.743174,
        "throughput": 12_798 / 65.797536,
    }
    assert raw("aiperf/qwen3-0.6b_concurrency4.json") == [approx(expected)]
    assert [raw(f"aiperf/qwen3-0.6b_concurrency{n}.json")[0]["batch"] for n in (1, 2)] == [1, 2]


def test_real_guidellm_in_both_schemas(raw):
    (old,) = raw("guidellm/guidellm_2025.json")
    assert (old["batch"], old["lengths"]) == (1, "fixed")
    assert old["tpot"] == approx((old["latency"] - old["ttft"]) / 127, rel=1e-3)
    slow, fast = raw("guidellm/guidellm_0.8_mock-server.json")
    assert (slow["request_rate"], fast["request_rate"], slow["arrival_cv"]) == (2, 4, 0)
    assert (slow["tpot"], slow["ttft_p99"]) == approx((1.150846e-3, 11.686325e-3))


def test_real_inference_perf_has_twice_its_own_tpot(raw):
    (row,) = raw("inference-perf/inference-perf_stage_0_lifecycle_metrics.json")
    assert (row["request_rate"], row["input_tokens"], row["output_tokens"]) == (1, 204.1, 63.15)
    assert (row["tpot"], row["ttft_p99"]) == approx((7.2e-3, 39.7e-3), rel=0.01)


@pytest.mark.parametrize(
    ("suffix", "count", "model", "precision", "ttft", "tpot"),
    [
        ("json", 2, "llama-2-7b", "q4_0", 512 / 190.571656, 1 / 38.210778),
        ("csv", 2, "Qwen3.5-4B", "q4_k_m", 512 / 1337.636818, 1 / 58.471711),
        ("md", 10, "gpt-oss 20B", "mxfp4", 2048 / 4505.82, 1 / 83.43),
    ],
)
def test_real_llama_bench(raw, suffix, count, model, precision, ttft, tpot):
    prefill, decode, *_ = rows = raw(f"llama-bench/llama-bench.{suffix}")
    assert (len(rows), prefill["model"], prefill["precision"]) == (count, model, precision)
    assert prefill["ttft"] == approx(ttft) and "tpot" not in prefill
    assert decode["input_tokens"] == 0 and decode["tpot"] == approx(tpot)


def test_real_llama_batched_bench(raw):
    *others, last = raw("llama-bench/llama-batched-bench.md")
    assert (len(others), last["batch"], last["input_tokens"]) == (17, 32, 8192)
    assert (last["ttft"], last["tpot"]) == approx((59.169, 2.619 / 32), rel=1e-3)
