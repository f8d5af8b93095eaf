import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweep

SETUP = {"model": "Llama-3.1-8B-Instruct", "hardware": "h100-sxm"}
LARGE = {"model": "Llama-3.3-70B-Instruct", "hardware": "h200-sxm", "precision": "fp8"}


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    columns = {
        "arrival": np.cumsum(random.gamma(0.5, 0.2, 3000)),
        "input_tokens": np.rint(random.lognormal(6.5, 0.8, 3000)) + 1,
        "output_tokens": np.rint(random.lognormal(4.5, 0.8, 3000)) + 2,
    }
    return pd.DataFrame(columns)


def status(ds):
    return [ds.status.flag_meanings.split()[code] for code in np.ravel(ds.status)]


@pytest.mark.parametrize(
    "settings",
    [
        LARGE | {"shard": "tp2", "batch": [1, 16, 64]},
        LARGE | {"shard": "tp2-pp2", "batch": [1, 16]},
        SETUP | {"engine": "sglang", "batch": [4, 64]},
        {"model": "DeepSeek-R1", "hardware": "b200", "shard": ["tp8", "dp8-ep8"], "batch": 128}
        | {"decoding": ["plain", "mtp"]},
    ],
    ids=["dense", "pipeline", "prefill-first", "ranks-and-speculation"],
)
def test_a_closed_loop_agrees_with_run(settings):
    replayed, predicted = sweep.replay(**settings), sweep.run(**settings)
    for name in ("tpot", "latency", "throughput", "cost"):
        np.testing.assert_allclose(replayed[name], predicted[name], rtol=0.08, err_msg=name)


def test_one_place_and_fixed_lengths_wait_as_an_m_d_1_queue():
    fixed = SETUP | {"batch": 1, "lengths": "fixed", "engine": "ideal"}
    service = float(sweep.replay(**fixed).latency)
    loaded = sweep.replay(**fixed, request_rate=np.array([0.3, 0.6]) / service)
    waits = [load * service / (2 * (1 - load)) for load in (0.3, 0.6)]
    np.testing.assert_allclose(loaded.latency - service, waits, rtol=0.04)
    assert float(sweep.replay(**fixed, request_rate=0.9 / service, arrival_cv=0).latency_p99) == (
        pytest.approx(service)
    )


def test_the_results_follow_from_each_requests_times(log):
    limits = ["ttft_p99 <= 80 ms", "tpot <= 9 ms"]
    ds = sweep.replay(workload=log, **SETUP, hardware_price=3, requests=True, subject_to=limits)
    ttft, latency = ds.request_ttft.values.astype(float), ds.request_latency.values.astype(float)
    tpot = (latency - ttft) / (log.output_tokens.values - 1)
    assert ds.sizes == {"request": len(log)}
    for name, times in {"ttft": ttft, "tpot": tpot, "latency": latency}.items():
        assert ds[name] == pytest.approx(times.mean(), rel=1e-5)
        for level in (50, 90, 95, 99):
            assert ds[f"{name}_p{level}"] == pytest.approx(np.percentile(times, level), rel=1e-5)
    assert 0.1 < ds.goodput < 0.99
    assert ds.goodput == pytest.approx(np.mean((ttft <= 0.08) & (tpot <= 0.009)), abs=1e-3)
    seconds = (log.arrival + latency).max() - log.arrival[0]
    assert ds.throughput == pytest.approx(log.output_tokens.sum() / seconds)
    assert ds.cost == pytest.approx(3 * seconds / 3600 / log.output_tokens.sum() * 1e6)


def test_it_is_the_same_every_time_in_any_grid_and_from_a_file(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    grid = sweep.replay(workload=tmp_path / "log.csv", **SETUP, replicas=[1, 3], batch=[8, 256])
    grid.to_netcdf(tmp_path / "replay.nc")
    xr.testing.assert_equal(sweep.replay(tmp_path / "replay.nc"), grid)
    alone = sweep.replay(workload=log.sample(frac=1, random_state=0), **SETUP, replicas=3)
    assert alone.ttft_p99 == pytest.approx(grid.ttft_p99.sel(replicas=3, batch=256).item())


def test_settings_override_what_a_log_supplies(log):
    plain = sweep.replay(workload=log, **SETUP)
    scaled = sweep.replay(workload=log, **SETUP, workload_scale=[0.5, 1.5, 4], replicas=4)
    np.testing.assert_allclose(4 * scaled.throughput / plain.throughput, [0.5, 1.5, 4], rtol=0.02)
    rated = sweep.replay(workload=log, **SETUP, request_rate=2, output_tokens=500)
    assert rated.throughput == pytest.approx(1000, rel=0.02)
    cached = sweep.replay(workload=log, **SETUP, prefix_hit=0.75)
    assert cached.cache_hit == pytest.approx(0.75, abs=0.002)
    assert cached.ttft_p99 < 0.7 * plain.ttft_p99
    even = sweep.replay(workload=log, **SETUP, arrival_cv=0, lengths="fixed")
    assert even.latency_p99 < 1.05 * even.latency_p50


def test_what_cannot_be_replayed_has_a_status_and_no_figures(log):
    cases = {
        "not_replayable": [
            {"batching": "static-full"},
            {"strategy": "majority"},
            {"task": "agent"},
        ],
        "overloaded": [{"request_rate": 200}],
        "weights_do_not_fit": [{"hardware_memory": "12 GB", "shard": "tp1"}],
        "cache_does_not_fit": [{"workload": log, "hardware_memory": "18.8 GB", "shard": "tp1"}],
        "context_too_long": [{"workload": log, "model": "gpt2"}],
    }
    for expected, variants in cases.items():
        for settings in variants:
            ds = sweep.replay(**SETUP | settings)
            assert status(ds) == [expected]
            assert np.isnan([ds.ttft_p99, ds.cost, ds.goodput]).all()


def test_empty_prompts_and_answers_of_one_token_are_served():
    log = {"arrival": [0, 0, 5], "input_tokens": [0, 10, 10], "output_tokens": [1, 0, 1]}
    ds = sweep.replay(workload=log, **SETUP, subject_to="tpot <= 1 ms")
    assert (status(ds), float(ds.goodput)) == (["ok"], 1)
    assert ds.ttft == ds.latency > 0
    assert np.isnan(ds.tpot)


def test_a_prefill_pool_keeps_prompts_out_of_the_decoding(log):
    settings = LARGE | {"workload": log, "shard": "tp2", "replicas": 2}
    together = sweep.replay(**settings)
    apart = sweep.replay(**settings, batching="disaggregated", prefill_replicas=[1, 4])
    assert (apart.tpot_p99 < 0.7 * together.tpot_p99).all()
    assert apart.ttft_p99[0] > 2 * apart.ttft_p99[1]
    np.testing.assert_allclose(apart.chips, [3, 6])


def test_a_front_is_replayed_point_by_point_with_its_derived_results(log):
    settings = SETUP | {"hardware": ["h100-sxm", "l40s", "b200"], "batch": 64}
    front = sweep.pareto(sweep.run(**settings), per="hardware")
    points = sweep.replay(front, workload=log)
    derived = {"spread": "ttft_p99 / ttft_p50 * hardware_price"}
    grid = sweep.replay(workload=log, **settings, hardware_price=2, derived=derived)
    np.testing.assert_allclose(points.ttft_p99, grid.ttft_p99.sel(hardware=points.hardware.values))
    np.testing.assert_allclose(grid.spread, 2 * grid.ttft_p99 / grid.ttft_p50, rtol=1e-6)


def test_the_command_prints_saves_and_numbers_its_points(cli, log):
    log.to_csv("log.csv", index=False)
    line = "replay workload=log.csv model=Qwen3-8B hardware=h100-sxm,b200 replicas=1,2"
    done = cli(f"{line} --subject-to 'ttft <= 1 s' --requests -o replay.nc")
    assert done.status == 0
    assert "goodput: the requests with ttft <= 1 s" in done.out
    rows = json.loads(cli(f"{line} --format json").out)
    assert [(row["hardware"], row["replicas"]) for row in rows][2] == ("b200", 1)
    assert "b200" in cli("export replay.nc --point 2").out
    assert "h100-sxm" in cli("explain replay.nc --point 1").out
    assert len(sweep.plot("replay.nc").data) == 4 * 3 + 1
    assert cli(f"{line} --requests -o each.csv").status == 0
    each, saved = pd.read_csv("each.csv"), xr.load_dataset("replay.nc")
    np.testing.assert_allclose(each.request_ttft, saved.request_ttft.values.ravel(), rtol=1e-6)
    assert "would be lost" in cli(f"{line} -o log.csv").err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"subject_to": "cost <= 1"}, "unknown time 'cost'"),
        ({"subject_to": "ttft <= 2 GB"}, "GB"),
        ({"workload_scale": 2}, "multiplies a workload"),
        ({"routing": "random"}, "unknown routing"),
        ({"replicas": 0}, "out of range"),
        ({"replicas": 1.5}, "whole number"),
        ({"batch": range(1, 1002), "replicas": range(1, 101)}, "over the limit of 100,000"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.replay(**SETUP, **keywords)


@pytest.mark.slow
def test_workers_give_the_same_replay_and_sizing(log):
    distributed = pytest.importorskip("distributed")
    from sweep.compute.cluster import connect

    settings = SETUP | {"workload": log, "hardware": ["h100-sxm", "b200"], "shard": "tp1"}
    settings |= {"subject_to": "ttft_p99 <= 0.2 s"}
    with connect(workers=1) as client:
        assert isinstance(client, distributed.Client)
        for function in (sweep.replay, sweep.size):
            xr.testing.assert_equal(function(client=client, **settings), function(**settings))


def test_copies_of_a_log_share_no_prefixes():
    turns = {"arrival": np.arange(600.0), "session": np.arange(600) % 30, "output_tokens": 10}
    log = turns | {"input_tokens": 100 * (1 + np.arange(600) // 30)}
    ds = sweep.replay(workload=log, **SETUP, workload_scale=[1, 3], requests=True)
    reusable = sum(100 * turn + 10 for turn in range(1, 20)) / sum(range(100, 2100, 100))
    assert ds.cache_hit[0] == pytest.approx(reusable)
    # A shifted copy wraps around, and so begins each of its conversations twice.
    assert reusable - 0.1 < ds.cache_hit[1] < reusable
    assert ds.sizes["request"] == 600
