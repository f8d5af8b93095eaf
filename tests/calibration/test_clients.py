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
    assert read(VLLM) + read(AIPERF) == [approx(ROW)] * 2
    assert read(SGLANG) == [approx(ROW | {"engine": "sglang", "shard": "tp8"})]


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
        ({"input_lens": [500, 501], "output_lens": [1, 201]}, ROW),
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


@given(document=st.sampled_from([VLLM, SGLANG, AIPERF]), data=st.data())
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
    assert all(isinstance(value, str) or 0 < value < math.inf for value in row.values())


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
