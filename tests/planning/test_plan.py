import itertools
import re

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sweep
from sweep.grid.source import shipped_grids
from sweep.planning.fleet import allocation
from sweep.planning.fleet.allocation import ReplicaOption

PRICES = {"h100-sxm": 2.0, "b200": 7.0}
DEMANDS = {"standard": 40.0, "fast": 12.0}
SPEEDS = {"standard": 20, "fast": 45}
SHARED = {"model": "Llama-3.3-70B-Instruct", "precision": "fp8", "batch": 128}
FLEET = {
    "settings": SHARED | {"hardware": list(PRICES), "shard": ["tp2", "tp4"]},
    "hardware": {chip: {"price": price} for chip, price in PRICES.items()},
    "tiers": {
        name: {"request_rate": DEMANDS[name], "subject_to": f"speed >= {SPEEDS[name]}"}
        for name in DEMANDS
    },
}
KINDS = list(itertools.product(PRICES, (2, 4)))


def enumerated(options, owned, most):
    """The least price over every count of every option, tier by tier and then in pairs."""
    ways = []
    for tier in dict.fromkeys(option.tier for option in options):
        own = [option for option in options if option.tier == tier]
        counts = np.indices((most + 1,) * len(own)).reshape(len(own), -1).T
        counts = counts[counts @ [option.share for option in own] >= 1]
        use = counts @ [[option.chips.get(chip, 0) for chip in owned] for option in own]
        rows = np.column_stack([counts @ [option.dollars for option in own], use])
        ways.append(np.unique(rows[(use <= list(owned.values())).all(axis=1)], axis=0))
    both = (ways[0][:, None] + ways[1]).reshape(-1, 1 + len(owned))
    return both[(both[:, 1:] <= list(owned.values())).all(axis=1), 0].min(initial=np.inf)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), old=st.integers(0, 30), new=st.integers(0, 30))
def test_the_allocation_equals_enumeration(seed, old, new):
    random, owned = np.random.default_rng(seed), {"old": old, "new": new}
    options = [
        ReplicaOption(
            tier, 0, random.uniform(0.15, 1), random.uniform(1, 9), {chip: random.integers(1, 9)}
        )
        for tier in ("a", "b")
        for chip in ("old", "old", "new")
    ]
    replicas = allocation.cheapest(options, owned)
    price = np.inf if replicas is None else replicas @ [option.dollars for option in options]
    assert price == pytest.approx(enumerated(options, owned, most=7))


@pytest.fixture(scope="module")
def scanned():
    """Options from a fine scan of request rates, where `plan` bisects."""
    rates = np.geomspace(0.2, 40, 2048)
    speeds = np.array([
        sweep.evaluate({"request_rate": half}, hardware=chip, shard=f"tp{tp}", **SHARED)["speed"]
        for chip, tp in KINDS
        for half in np.split(rates, 2)
    ]).reshape(len(KINDS), -1)  # fmt: skip
    return [
        ReplicaOption(tier, 0, rates[met].max() / DEMANDS[tier], tp * PRICES[chip], {chip: tp})
        for tier in DEMANDS
        for (chip, tp), met in zip(KINDS, speeds >= SPEEDS[tier], strict=True)
        if met.any()
    ]


@pytest.mark.parametrize("owned", [(64, 64), (10, 64), (64, 2)])
def test_a_plan_equals_enumeration(scanned, owned):
    owned = dict(zip(PRICES, owned, strict=True))
    fleet = sweep.plan(FLEET, owned=owned)
    assert fleet.attrs["total_dollars_an_hour"] == pytest.approx(enumerated(scanned, owned, 16))
    used = fleet.to_dataframe().groupby("hardware")["chips"].sum()
    assert all(count <= owned[chip] for chip, count in used.items())


def test_a_plan_adds_up_and_evaluate_confirms_its_limits(tmp_path):
    fleet = sweep.plan(FLEET, utilization=0.5)
    fleet.to_netcdf(tmp_path / "fleet.nc")
    rows, saved = fleet.to_dataframe(), xr.load_dataset(tmp_path / "fleet.nc")
    # A long table takes the kernel that is compiled already.
    again = sweep.evaluate(saved.isel(point=np.arange(100) % len(rows))).head(len(rows))
    assert (again["speed"].values >= rows["tier"].map(SPEEDS) * (1 - 1e-5)).all()
    np.testing.assert_allclose(rows["chips"], rows["replicas"] * rows["tp"])
    np.testing.assert_allclose(
        rows["dollars_an_hour"], rows["chips"] * rows["hardware"].map(PRICES)
    )
    np.testing.assert_allclose(rows["kilowatts"], rows["replicas"] * again["power"] / 1e3, 1e-5)
    tiers = rows.groupby("tier")
    assert tiers["demand"].sum().to_dict() == pytest.approx(DEMANDS)
    tokens_an_hour = tiers["demand"].sum() * 256 * 3600 * 0.5
    cost = 1e6 * tiers["dollars_an_hour"].sum() / tokens_an_hour
    np.testing.assert_allclose(tiers["cost"].first(), cost, 1e-5)
    np.testing.assert_allclose(tiers["cost_multiple"].first(), cost / cost.min(), 1e-5)


def test_the_saving_is_against_a_plan_without_that_chip():
    fast = {"fast": FLEET["tiers"]["fast"]}
    fleet = sweep.plan(FLEET, tiers=fast)
    other = fleet["best_other"].values[0]
    assert other != fleet["hardware"].values[0]
    without = sweep.plan(FLEET, tiers=fast, hardware=other)
    extra = without.total_dollars_an_hour - fleet.total_dollars_an_hour
    assert fleet["saving"].values[0] == pytest.approx(extra)


def test_a_shortage_names_the_chips_that_would_just_do():
    with pytest.warns(sweep.SweepWarning, match=r"short by \d+ h100-sxm\. They serve \d+%"):
        short = sweep.plan(FLEET, owned={"H100 SXM": 4})
    assert short.sizes == {"point": 0}
    enough = 4 + int(re.search(r"short by (\d+)", short.no_answer)[1])
    assert sweep.plan(FLEET, owned={"h100-sxm": enough}).total_chips == enough
    with pytest.warns(sweep.SweepWarning, match="short by 1 h100-sxm"):
        sweep.plan(FLEET, owned={"h100-sxm": enough - 1})


def test_a_tier_that_nothing_serves_names_its_limit(tmp_path):
    with pytest.warns(sweep.SweepWarning, match="Tier fast: .* speed > 9000. Nearest miss"):
        fleet = sweep.plan(FLEET, fast_subject_to="speed > 9000")
    fleet.to_netcdf(tmp_path / "fleet.nc")
    assert {"tier", "replicas"} <= set(xr.load_dataset(tmp_path / "fleet.nc").variables)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tiers": {"fast": {}}}, "tiers.fast: its demand is not set"),
        ({"fast_request_rate": [1, 2]}, "fast_request_rate: .* is not a number"),
        ({"owned": {"b200": 1.5}}, "b200: 1.5 will not do"),
        ({"owned": {"b2000": 8}}, "Did you mean 'b200'"),
        ({"owned": {"b200": 8, "B200": 8}}, "listed twice"),
        ({"subject_to": "cost < 1"}, "follows from the plan"),
        ({"batch": range(1, 60_000)}, "over the limit of 200,000"),
        ({"output_tokens": 0}, "Set output_tokens"),
    ],
)
def test_bad_fleets_are_refused(keywords, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.plan(FLEET, **keywords)


def test_in_the_shipped_fleet_speed_costs_more():
    rows = sweep.plan(shipped_grids()["fleet"]).to_dataframe()
    multiples = rows.groupby("tier")["cost_multiple"].first()
    assert multiples["fast"] > multiples["standard"] == 1


def bursty_log(count=4000):
    random = np.random.default_rng(0)
    return {
        "arrival": np.cumsum(random.gamma(0.2, 1 / (0.2 * 8), count)),
        "input_tokens": np.rint(random.lognormal(np.log(1024) - 0.5, 1, count)) + 1,
        "output_tokens": np.rint(random.lognormal(np.log(256) - 0.5, 1, count)) + 1,
    }


def test_a_workload_lengthens_the_tails_and_a_plan_says_when_it_has_none():
    one = SHARED | {"hardware": "b200", "shard": "tp2"}
    tiers = {"all": {"request_rate": 8, "subject_to": "ttft_p99 <= 2 s"}}
    assumed = sweep.plan(tiers=tiers, **one)
    told = sweep.plan(tiers=tiers, workload=bursty_log(), **one)
    assert "assume Poisson arrivals" in assumed.traffic
    assert "assume" not in told.traffic
    assert 2 * assumed["ttft_p99"].item() < told["ttft_p99"].item() <= 2
    assert sweep.evaluate(told)["ttft_p99"].item() == pytest.approx(told["ttft_p99"].item(), 1e-4)


def test_without_a_rate_a_tier_takes_its_workloads_busiest_minute():
    log = bursty_log()
    busiest = max(np.sum((log["arrival"] >= t) & (log["arrival"] < t + 60)) for t in log["arrival"])
    tiers = {"all": {"workload": log, "workload_scale": 3, "subject_to": "speed >= 20"}}
    fleet = sweep.plan(tiers=tiers, hardware="b200", shard="tp2", **SHARED)
    assert fleet["demand"].sum() == pytest.approx(3 * busiest / 60)


def test_a_limit_may_be_an_expression_or_a_derived_result():
    plain = sweep.plan(FLEET, fast_subject_to="speed >= 50")
    for limit in ("1 / speed <= 0.02", "slowness <= 20"):
        fleet = sweep.plan(FLEET, fast_subject_to=limit, derived={"slowness": "1000 / speed"})
        np.testing.assert_allclose(fleet["capacity"], plain["capacity"], rtol=1e-3)
    with pytest.raises(sweep.SweepError, match="cost follows from the plan"):
        sweep.plan(FLEET, subject_to="cost * latency < 1")


@pytest.mark.parametrize("speed", [12, 18, 25, 60])
def test_a_replica_is_given_the_most_that_it_serves_within_the_limit(speed):
    """Short prompts and a large cap make speed fall steeply near capacity."""
    replica = {"model": "Llama-3.3-70B-Instruct", "hardware": "b200", "shard": "tp2"}
    replica |= {"precision": "fp8", "batch": 512, "input_tokens": 512}
    rates = np.linspace(1, 80, 4000)
    most = rates[sweep.run(**replica, request_rate=rates).speed >= speed].max()
    tiers = {"all": {"request_rate": 1000, "subject_to": f"speed >= {speed}"}}
    fleet = sweep.plan({"tiers": tiers}, **replica)
    assert np.ceil(1000 / (most + 0.02)) <= fleet.replicas.item() <= np.ceil(1000 / most)
