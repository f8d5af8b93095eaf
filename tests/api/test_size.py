import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweep
from sweep.planning.sizing import groups

MODEL = {"model": "Llama-3.1-8B-Instruct"}
ONE = MODEL | {"hardware": "l40s", "shard": "tp1", "batch": 256}
LIMITS = ["ttft_p99 <= 1.5 s", "tpot_p95 <= 50 ms"]


def requests(rates, seconds, seed=0):
    """Bursty, with heavy tails, at each of `rates` in turn for so many `seconds`."""
    random, times = np.random.default_rng(seed), []
    for number, rate in enumerate(rates):
        gaps = random.gamma(0.4, size=int(rate * seconds) + 1)
        times.append(seconds * (number + np.cumsum(gaps)[:-1] / gaps.sum()))
    arrival = np.concatenate([[0], *times])
    lengths = {
        "input_tokens": np.rint(random.lognormal(6.5, 0.9, len(arrival))).clip(1, 20_000),
        "output_tokens": np.rint(random.lognormal(4.8, 0.8, len(arrival))).clip(2, 3000),
    }
    return pd.DataFrame({"arrival": arrival, **lengths})


@pytest.fixture(scope="module")
def log():
    return requests([15], 200)


@pytest.fixture(scope="module")
def day():
    return requests([2, 20, 8, 0, 0.05], 3600)


@pytest.fixture(scope="module")
def sized_day(day):
    prices = {"api_input_price": 0.1, "api_output_price": 0.5, "hardware_price": 2}
    return sweep.size(workload=day, **ONE, **prices, subject_to=LIMITS, confidence=0.5)


def keeps_limits(ds):
    return (ds.ttft_p99 <= 1.5) & (ds.tpot_p95 <= 0.05)


@pytest.mark.parametrize("budget", [groups.REQUESTS_TO_SPEND, 0], ids=["all", "screened"])
def test_each_chip_gets_the_cheapest_that_a_replay_of_everything_finds(log, monkeypatch, budget):
    monkeypatch.setattr(groups, "REQUESTS_TO_SPEND", budget)
    grid = MODEL | {"workload": log, "hardware": ["h100-sxm", "l40s", "a100-sxm-80gb"]}
    grid |= {"shard": ["tp1", "tp2", "pp2"], "batch": [8, 24, 256], "precision": ["bf16", "fp8"]}
    everything = sweep.replay(**grid, replicas=range(1, 9), hardware_price=1)
    chips = (everything.chips * everything.replicas).where(keeps_limits(everything))
    fewest = chips.min([name for name in chips.dims if name != "hardware"])

    sized = sweep.size(**grid, hardware_price=1, subject_to=LIMITS, confidence=0.5)

    best = sized.monthly_fixed.groupby("hardware").min()
    np.testing.assert_allclose(best, 730 * fewest.sel(hardware=best.hardware))
    assert len(best) == 3
    assert (np.diff(sized.monthly_fixed) >= 0).all()


def test_a_point_replays_to_its_own_figures_and_breaks_at_its_headroom(log):
    point = sweep.size(workload=log, **ONE, subject_to=LIMITS).isel(point=0)
    again = sweep.replay(point)
    for name in ("ttft_p99", "tpot_p95", "latency", "cost"):
        assert again[name] == pytest.approx(float(point[name]))
    scales = float(point.headroom) * np.array([1, 1.05])
    assert keeps_limits(sweep.replay(point, workload_scale=scales)).values.tolist() == [True, False]


def test_more_confidence_takes_more_replicas(log):
    counts = [
        sweep.size(workload=log, workload_scale=4, **ONE, subject_to=LIMITS, confidence=chance)
        for chance in (0.5, 0.8, 0.95)
    ]
    assert np.diff([one.replicas.item() for one in counts]).min() > 0


def test_each_hour_gets_the_fewest_replicas_that_keep_its_limits(day, sized_day):
    counts = sized_day.hourly_replicas.values[0]
    assert counts.max() == counts[1] == sized_day.replicas.item()
    assert counts[3] == counts[4] == 1
    np.testing.assert_allclose(sized_day.hourly_rate, [2, 20, 8, 0, 0.05], atol=0.01)
    for hour in (1, 2):
        own = day[day.arrival // 3600 == hour]
        alone = sweep.replay(workload=own, **ONE, replicas=[counts[hour] - 1, counts[hour]])
        assert keeps_limits(alone).values.tolist() == [False, True]


def test_the_bills_follow_from_prices_and_tokens(day, sized_day):
    point, hours = sized_day.isel(point=0), day.arrival.max() / 3600
    assert point.monthly_fixed == pytest.approx(730 * 2 * point.replicas)
    lengths = [1, 1, 1, 1, hours - 4]
    mean = np.average(point.hourly_replicas, weights=lengths)
    assert point.monthly_autoscaled == pytest.approx(730 * 2 * mean, rel=1e-3)
    dollars = (0.1 * day.input_tokens.sum() + 0.5 * day.output_tokens.sum()) / 1e6
    assert point.monthly_api == pytest.approx(dollars * 730 / hours, rel=1e-3)


def test_owning_costs_what_the_owned_price_says_and_an_unhosted_model_has_no_api(log):
    settings = ONE | {"workload": log, "hardware": "h100-sxm", "subject_to": LIMITS}
    hosted, owned = sweep.size(**settings), sweep.size(**settings, hardware_price="owned")
    assert hosted.monthly_owned.item() == pytest.approx(owned.monthly_fixed.item())
    price = json.loads(hosted.api_prices)["Llama-3.1-8B-Instruct"]
    assert 0.005 < price["input"] <= price["output"] < 1
    assert hosted.monthly_api > 0
    assert np.isnan(
        sweep.size(
            **settings
            | {"model": "Nemotron-H-56B-Base-8K", "shard": "tp4"}
            | {"workload": "code"}
            | {"subject_to": "ttft <= 9 s"}
        ).monthly_api
    )


def test_a_limit_on_tpot_alone_is_not_met_by_an_endless_queue():
    settings = ONE | {"batch": 8, "input_tokens": 500, "output_tokens": 100}
    capacity = float(sweep.run(**settings).throughput) / 100
    sized = sweep.size(**settings, request_rate=6.5 * capacity, subject_to="tpot_p95 <= 1 s",
                       confidence=0.5)  # fmt: skip
    assert sized.replicas.item() == 7
    assert sized.request_rate.item() == pytest.approx(6.5 * capacity / 7)


def test_limits_may_be_expressions_or_bear_on_the_configuration(log):
    settings = ONE | {"workload": log, "shard": ["tp1", "tp2"]}
    plain = sweep.size(**settings | {"shard": "tp2"}, subject_to="ttft_p90 <= 0.4 s")
    written = sweep.size(
        **settings, derived={"lag": "1000 * ttft_p90"}, subject_to=["lag / 2 <= 200", "chips >= 2"]
    )
    assert (written.shard.item(), written.replicas.item()) == ("tp2", plain.replicas.item())
    assert written.lag.item() == pytest.approx(1000 * plain.ttft_p90.item())


def test_both_pools_of_a_disaggregated_fleet_are_as_small_as_can_be(log):
    settings = ONE | {"workload": log, "workload_scale": 3, "batching": "disaggregated"}
    point = sweep.size(**settings, subject_to=LIMITS, confidence=0.5).isel(point=0)
    counts = {
        name: int(point[name]) + np.array([-1, 0]) for name in ("replicas", "prefill_replicas")
    }
    around = keeps_limits(sweep.replay(**settings, **counts))
    assert around.values.tolist() == [[False, False], [False, True]]


def test_a_preset_that_reuses_prefixes_is_confirmed_with_its_own_hit_rate():
    settings = {"model": "Qwen3-30B-A3B-Instruct-2507", "hardware": "h200-sxm", "shard": "tp2"}
    settings |= {"workload": "agent", "batch": 64}
    sized = sweep.size(**settings, workload_scale=4, subject_to="ttft_p90 <= 9 s")
    again = sweep.replay(sized)
    assert 0.3 < sized.cache_hit.item() == again.cache_hit.item()
    assert sized.ttft_p90.item() == again.ttft_p90.item() <= 9


def test_with_no_answer_it_says_what_one_prompt_alone_takes(log, tmp_path):
    apart = log.assign(arrival=1000.0 * np.arange(len(log)))
    alone = 1000 * float(sweep.replay(workload=apart, **ONE).ttft_p99)
    with pytest.warns(sweep.SweepWarning, match=f"the p99 prompt alone takes {alone:.3g} ms"):
        sized = sweep.size(workload=log, **ONE, subject_to="ttft_p99 <= 0.1 s")
    sized.to_netcdf(tmp_path / "none.nc")
    assert xr.load_dataset(tmp_path / "none.nc").sizes["point"] == 0
    assert "p99" in sweep.plot(sized).layout.annotations[0].text


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model": "Llama-2-7b-hf"}, r"context is 4,096 tokens, and the longest request has"),
        ({"model": "Llama-3.1-405B"}, "the weights do not fit"),
        ({"batching": "static-full"}, "cannot schedule"),
        ({"subject_to": ["ttft <= 1 s", "quality >= 0.99"]}, "nothing that runs has quality"),
    ],
)
def test_other_reasons_for_no_answer_are_named(log, settings, reason):
    with pytest.warns(sweep.SweepWarning, match=reason):
        sweep.size(**ONE | {"workload": log, "subject_to": LIMITS} | settings)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"subject_to": None}, "no time is limited"),
        ({"subject_to": "ttft_p98 <= 1 s"}, "Did you mean 'ttft_p9"),
        ({"subject_to": "monthly_fixed <= 1000"}, "follows from the sizing"),
        ({"subject_to": "power <= 1 kW"}, "a replay gives no power"),
        ({"workload": None}, "no traffic to size for"),
        ({"workload": ["chat", "code"]}, "for one traffic"),
        ({"replicas": 3}, "size finds this itself"),
        ({"confidence": 80}, "a chance from 0.5 to 0.999"),
        ({"api_input_price": 1}, "has two parts"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.size(**ONE | {"workload": "chat", "subject_to": LIMITS} | keywords)


def test_the_command_shows_the_day_and_its_points_can_be_launched(cli, day, sized_day):
    day.to_csv("day.csv", index=False)
    settings = " ".join(f"{name}={value}" for name, value in ONE.items())
    limits = " ".join(f"--subject-to '{limit}'" for limit in LIMITS)
    done = cli(f"size workload=day.csv {settings} {limits} --confidence 0.5 -o sized.nc")
    lines = {line.split()[0]: line.split()[1:] for line in done.out.splitlines() if line}
    assert list(map(int, lines["replicas"])) == sized_day.hourly_replicas.values[0].tolist()
    assert f"{sized_day.replicas.item()} replicas of tp1 on l40s" in " ".join(done.out.split())
    assert "--max-num-seqs 256" in cli("export sized.nc --point 0").out
    assert "l40s" in cli("explain sized.nc --point 0").out
    load, replicas, *_ = sweep.plot("sized.nc").data
    np.testing.assert_allclose(load.y, sized_day.hourly_rate, rtol=1e-6)
    assert list(replicas.y[:-1]) == sized_day.hourly_replicas.values[0].tolist()


def test_the_worked_grid_needs_no_other_file(cli):
    assert "sweep size grids/traffic.toml" in cli("init traffic").out
    done = cli("size grids/traffic.toml hardware=b200 shard=tp1 --format json")
    (row,) = json.loads(done.out)
    assert row["ttft_p99"] <= 2
    assert row["hourly_rate_0"] == pytest.approx(40, rel=1e-3)
    assert row["hourly_replicas_0"] == row["replicas"]
