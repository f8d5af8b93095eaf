import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sweep
from sweep.catalog.workloads.sources import PRESETS_FILE, log_of
from sweep.grid.grid import load_grid
from tools.workload_presets import preset_records

ONE = {"model": "Qwen3-32B", "hardware": "h200-sxm", "batch": 32}
# Gaps of 1 and 3 seconds, prompts of 500 and 1,500, and answers of 180 and 220, by turns.
LOG = pd.DataFrame(
    {
        "arrival": np.arange(100) * 2 - np.arange(100) % 2,
        "input_tokens": [500, 1500] * 50,
        "output_tokens": [180, 220] * 50,
    }
)
BY_HAND = {"input_tokens": 1000, "output_tokens": 200, "input_cv": 0.5, "output_cv": 0.1}


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("requests.csv", index=False)
    return "requests.csv"


def test_the_statistics_are_those_of_the_rows():
    burst = pd.DataFrame(
        {"arrival": np.full(60, 100.5), "input_tokens": 1000, "output_tokens": 200}
    )
    even, bursty = sweep.workload(LOG), sweep.workload(pd.concat([LOG, burst]))
    assert (even.requests, even.duration, even.rate) == (100, 197, 99 / 197)
    assert (even.input.mean, even.input.cv, even.output.cv) == approx((1000, 0.5, 0.1))
    assert (even.arrival_cv, even.input.quantile(0.99)) == (approx(0.5, abs=0.01), 1500)
    assert bursty.peak_rate == (30 + 60) / 60
    assert (even.hit_rate(1e9), "Reuse: unknown" in repr(even)) == (0, True)


def test_a_workload_supplies_lengths_and_spreads_unless_they_are_given(log):
    def latency(**settings):
        return float(sweep.run(**ONE, **settings).latency)

    assert latency(workload=log) == latency(workload=LOG) == approx(latency(**BY_HAND))
    for given in ({"input_tokens": 4000}, {"output_cv": 0}):
        assert latency(workload=log, **given) == approx(latency(**BY_HAND | given))
    fixed = BY_HAND | {"input_cv": 0, "output_cv": 0}
    assert latency(workload=log, lengths="fixed") == approx(latency(**fixed))
    assert latency(**fixed) != approx(latency(**BY_HAND))
    traced = sweep.function(**ONE, workload=log)(output_tokens=50.0)["latency"]
    assert float(traced) == approx(latency(**BY_HAND | {"output_tokens": 50}), rel=1e-4)


def test_it_is_an_axis_and_a_column(log):
    names = ["code", log, "none"]
    result = sweep.run(**ONE, workload=names)
    assert result.input_tokens.values == approx([2005.9, 1000, 1024])
    apart = [float(sweep.run(**ONE, workload=name).latency) for name in names]
    assert result.latency.values == approx(apart, rel=1e-5)
    rows = sweep.evaluate({"workload": [*names, log], "input_tokens": [None] * 3 + [7]}, **ONE)
    assert rows.input_tokens.values == approx([2005.9, 1000, 1024, 7])
    assert rows.latency.values[:3] == approx(apart, rel=1e-5)


def test_a_result_repeats_without_its_log_and_follows_another(log):
    with sweep.run(**ONE, workload=[log], out="result.nc") as result:
        latency, front = result.latency.item(), sweep.pareto(result, minimize="cost")
    assert len(log_of(load_grid("result.nc").axes["workload"].values[0])) == 100
    Path(log).unlink()
    assert sweep.run("result.nc").latency.item() == sweep.evaluate(front).latency.item() == latency
    assert "input_tokens=1000" in str(sweep.explain(grid="result.nc"))
    assert sweep.evaluate(front, workload="code").input_tokens == approx(2005.9)
    assert sweep.run("result.nc", workload="code").input_tokens == approx(2005.9)


def test_a_log_that_has_changed_never_passes_for_the_recorded_one(log):
    LOG[:50].to_csv(log, index=False)
    result = sweep.run(**ONE, workload=log)
    LOG.assign(input_tokens=64).to_csv(log, index=False)
    assert sweep.run(result).input_tokens == 1000
    with pytest.raises(sweep.SweepError, match="is gone or has changed"):
        log_of(load_grid(result).axes["workload"].values[0])
    with pytest.warns(sweep.SweepWarning, match="has changed since the result was made"):
        assert sweep.run(result, workload=log).input_tokens == 64


def test_a_grid_names_a_log_from_its_own_folder(tmp_path):
    LOG.to_parquet(tmp_path / "day.parquet")
    (tmp_path / "grid.toml").write_text('[settings]\nworkload = ["day.parquet", "Chat"]\n')
    assert sweep.run(tmp_path / "grid.toml", **ONE).output_tokens.values == approx([200, 259.42])


@pytest.mark.parametrize(
    ("value", "message"),
    [("chats", "Did you mean 'chat'"), ("gone.csv", "gone.csv: cannot be read"), (3, "type int")],
)
def test_what_is_no_workload_is_named(value, message):
    with pytest.raises(sweep.SweepError, match=f"workload: .*{message}"):
        sweep.run(**ONE, workload=value)


def test_the_presets_are_the_statistics_of_the_public_logs(shared):
    assert json.loads(PRESETS_FILE.read_text()) == preset_records(shared / "traces")


def test_the_command_line_says_what_it_read(log, cli):
    summary = "requests.csv: 100 requests over 3.28 minutes; 0.503 a second"
    assert summary in cli(f"workload {log}").out
    assert cli(f"run model=Qwen3-8B hardware=b200 workload={log},chat").err.count(summary) == 1
    rows = json.loads(cli("list workloads --format json").out)
    assert [row["workload"] for row in rows] == ["chat", "code", "agent"]
