import json
import math

import pytest

import sweep
from sweep.views.terminal.explanation import explanation_records

SETTINGS = {"model": "Llama-3.3-70B-Instruct", "hardware": "h100-sxm", "shard": "tp4", "batch": 32}


@pytest.fixture(scope="module")
def found():
    return sweep.explain(**SETTINGS)


def test_the_parts_add_up(found):
    assert sum(found.time.values()) == pytest.approx(found.results["tpot"], rel=1e-5)
    assert sum(found.ideal_time.values()) == pytest.approx(found.ideal_results["tpot"], rel=1e-5)
    assert sum(found.memory.values()) == pytest.approx(79.65 * 2**30, rel=1e-3)
    # 80 layers of 8 heads of 128, keys and values, 2 bytes each, over 4 chips.
    assert found.memory["cache"] == pytest.approx(32 * 1280 * 80 * 8 * 128 * 2 * 2 / 4)


def test_the_ideal_reads_the_weights_at_the_data_sheet_rate(found):
    assert found.ideal_time["weights"] == pytest.approx(70.55e9 * 2 / 4 / 3.35e12, rel=0.03)
    assert found.ideal_results["speed"] > found.results["speed"]


def test_gains_match_a_second_evaluation(found):
    more = {
        "hardware_memory_bandwidth": ["1.1x", None, None],
        "hardware_flops_bf16": [None, "1.1x", None],
        "hardware_link_bandwidth": [None, None, "1.1x"],
    }
    ds = sweep.evaluate(more, **SETTINGS)
    for at, resource in enumerate(["memory_bandwidth", "flops", "link_bandwidth"]):
        for name, gain in found.gains[resource].items():
            change = float(ds[name][at]) / found.results[name] - 1
            assert gain == pytest.approx(change, rel=0.1, abs=5e-4)
    assert found.gains["network_bandwidth"]["speed"] == 0  # four chips share a server


def test_it_prints_within_80_columns_and_as_strict_json(found, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert max(map(len, repr(found).split("\n"))) <= 80
    assert "It runs on 4 chips as tp4" in repr(found)
    document = json.loads(explanation_records(found, "json"), parse_constant=pytest.fail)
    assert document["time"] == found.time
    assert f"time.weights,{found.time['weights']}" in explanation_records(found, "csv")


@pytest.mark.parametrize(
    ("fault", "status", "nearest"),
    [
        ({"shard": "tp1"}, "weights_do_not_fit", {"shard"}),
        ({"batch": 4096}, "cache_does_not_fit", {"batch"}),
        ({"shard": "tp3"}, "shard_not_possible", {"shard"}),
        ({"input_tokens": 200_000, "batch": 1}, "context_too_long", {"input_tokens"}),
        ({"engine": "atom"}, "not_supported", {"engine"}),
        ({"engine": "atom", "shard": "tp3"}, "not_supported", {"engine", "shard"}),
    ],
)
def test_the_remedy_runs(fault, status, nearest):
    broken = sweep.explain(**SETTINGS | fault)
    assert broken.status == status
    assert math.isnan(broken.results["speed"])
    assert set(broken.remedies[0]) == nearest
    assert f"It cannot run ({status})" in repr(broken)
    assert sweep.explain(**SETTINGS | fault | broken.remedies[0]).status == "ok"


def test_the_nearest_batch_is_the_largest_that_fits():
    largest = sweep.explain(**SETTINGS | {"batch": 4096}).remedies[0]["batch"]
    assert sweep.explain(**SETTINGS | {"batch": largest + 1}).status == "cache_does_not_fit"


@pytest.mark.slow
def test_an_overloaded_replica_gets_a_lower_rate():
    broken = sweep.explain(**SETTINGS, request_rate=1000)
    assert broken.status == "overloaded"
    assert sweep.explain(**SETTINGS | broken.remedies[0]).status == "ok"


@pytest.mark.parametrize(("model", "kind"), [("Qwen3-32B", "layers"), ("Qwen3-30B-A3B", "experts")])
def test_the_ideal_fits_wherever_a_tight_offload_does(model, kind):
    found = sweep.explain(
        model=model, hardware="rtx-4080", precision="q4_k_m", offload="auto", offload_kind=kind
    )
    assert found.ideal_results["speed"] > found.results["speed"]
