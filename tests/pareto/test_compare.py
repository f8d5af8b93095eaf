import shlex

import numpy as np
import pytest
from scipy import stats

import sweep
from sweep.calibration import error_model
from sweep.catalog.fits import shipped_fit

LLAMA = {"model": "Llama-3.1-8B", "shard": "tp1", "input_tokens": 1024, "output_tokens": 256}
NOISE = 0.025  # of a chance, from a few thousand draws


def points(**columns):
    return sweep.evaluate(columns, **{k: v for k, v in LLAMA.items() if k not in columns})


def test_a_range_is_the_uncertainty_and_a_limit_at_the_prediction_is_a_coin_toss():
    one = points(hardware=["h100-sxm"], batch=[16])
    tpot, size = float(one.tpot[0]), float(one.uncertainty[0])
    found = sweep.compare(one, minimize="tpot", subject_to=f"tpot <= {tpot}")
    assert found.chance_feasible[0] == found.chance_best[0] == pytest.approx(0.5, abs=NOISE)
    assert [found.low[0], found.high[0]] == pytest.approx(tpot * np.exp([-size, size]), rel=0.01)
    at_the_top = sweep.compare(one, minimize="cost", subject_to=f"tpot <= {tpot * np.exp(size)}")
    assert at_the_top.chance_feasible[0] == pytest.approx(0.9, abs=NOISE)


def test_two_points_get_the_chance_of_students_t():
    two = points(hardware=["h100-sxm", "h200-sxm"], engine=["trtllm", "vllm"], batch=[16, 16])
    shares = shipped_fit("vllm").correlation
    # At one batch and one length, with only the site and the model in common.
    common = sum(shares.steady[level] + shares.varying[level] for level in ("site", "model"))
    first, second = two.uncertainty.values / stats.t.ppf(0.9, 5)
    scale = np.sqrt(first**2 + second**2 - 2 * common * first * second)
    expected = stats.t.cdf(float(np.log(two.tpot[0] / two.tpot[1])) / scale, 5)
    found = sweep.compare(two, maximize="speed")
    assert found.chance_best.values == pytest.approx([1 - expected, expected], abs=NOISE)


def test_shared_errors_cancel():
    """The same lead is surer between two prices of one deployment than between two chips."""
    alike = points(hardware=["h100-sxm"] * 2, hardware_price=[3.0, 3.3], batch=[16, 16])
    apart = points(hardware=["h100-sxm", "mi300x"], batch=[16, 16])
    prices = np.array([1, 1.1]) * [3.95, 2.99] / apart.cost.values
    apart = points(hardware=["h100-sxm", "mi300x"], hardware_price=prices, batch=[16, 16])
    assert float(apart.cost[1] / apart.cost[0]) == pytest.approx(1.1, rel=1e-3)
    sure, unsure = (sweep.compare(two, minimize="cost").chance_best[0] for two in (alike, apart))
    assert 0.5 < unsure < sure - 0.1


def test_what_is_exact_is_certain_and_ties_split():
    three = points(hardware=["h100-sxm"] * 3, shard=["tp1", "tp1", "tp2"], batch=[1, 2, 1])
    assert sweep.compare(three, minimize="chips").chance_best.values.tolist() == [0.5, 0.5, 0]
    found = sweep.compare(three, maximize="speed", subject_to="shard != tp2")
    assert found.chance_feasible.values.tolist() == [1, 1, 0]


def test_a_point_that_cannot_run_has_no_chance_and_no_range():
    found = sweep.compare(points(hardware=["l4", "l4"], batch=[1, 4096]), minimize="cost")
    assert found.chance_best.values.tolist() == [1, 0]
    assert np.isnan(found.low[1]) and found.attrs["measure_next"] == 0


def test_at_a_request_rate_the_bill_is_fixed_and_overload_is_the_risk():
    rates = np.arange(1, 60.0)
    curve = points(hardware="h100-sxm", batch=128, request_rate=rates)
    served = curve.isel(point=np.flatnonzero(curve.status == 0)[[0, -1]])
    found = sweep.compare(served, minimize="cost")
    np.testing.assert_allclose([found.low, found.high], [served.cost] * 2, rtol=1e-5)
    assert found.chance_feasible[0] > 0.999 and 0.5 <= found.chance_feasible[1] < 0.75


def test_a_formula_moves_with_the_results_in_it():
    two = points(hardware=["h100-sxm", "h200-sxm"], batch=[16, 16])
    plain, inverse = sweep.compare(two, minimize="tpot"), sweep.compare(two, maximize="1 / tpot")
    np.testing.assert_allclose(inverse.chance_best, plain.chance_best)
    np.testing.assert_allclose(inverse.high, 1 / plain.low, rtol=1e-3)
    priced = sweep.compare(two, maximize="throughput / hardware_price")
    cheapest = sweep.compare(two, minimize="cost")
    np.testing.assert_allclose(priced.chance_best, cheapest.chance_best, atol=1e-3)


def test_the_next_benchmark_is_of_the_least_known_contender_and_then_of_its_rival():
    chips = ["h200-sxm", "gaudi3", "l4"]
    rivals = points(hardware=chips, batch=[16] * 3)
    prices = (
        np.array([1, 1, 50])
        * [4.5, 1, 1]
        / points(hardware=chips, hardware_price=[4.5, 1, 1], batch=[16] * 3).cost.values
    )
    table = {"hardware": chips, "hardware_price": prices, "batch": [16] * 3}
    before = sweep.compare(points(**table), minimize="cost")
    assert before.attrs["measure_next"] == 1
    runs = {"hardware": "gaudi3", "batch": 16, "tpot": rivals.tpot.values[[1, 1, 1]]}
    after = sweep.evaluate(table, **LLAMA, calibration=sweep.calibrate(runs, **LLAMA))
    found = sweep.compare(after, minimize="cost")
    assert found.attrs["measure_next"] == 0
    assert found.high[1] - found.low[1] < (before.high[1] - before.low[1]) / 3


def test_one_slow_server_makes_the_unmeasured_ones_likelier_to_be_slow():
    table = {"hardware": ["h100-sxm", "b200"], "batch": [16, 16]}
    run = {"hardware": ["h100-sxm"], "batch": 16, "tpot": 1.3 * points(**table).tpot.values[:1]}
    after = sweep.evaluate(table, **LLAMA, calibration=sweep.calibrate(run, **LLAMA))
    found = sweep.compare(after, minimize="tpot")
    shift = np.sqrt(found.low * found.high) / found.tpot
    assert shift[0] == pytest.approx(1, abs=0.005) and 1.01 < shift[1] < 1.3


def test_the_margin_of_size_is_a_quantile_of_the_same_errors():
    assert error_model.slowdown(0.2, 0.5) == 1
    assert error_model.slowdown(0.2, 0.9) == pytest.approx(np.exp(0.2))


def test_bad_questions_are_named():
    two = points(hardware=["h100-sxm", "h200-sxm"], batch=[16, 16])
    with pytest.raises(sweep.SweepError, match="one objective, and none is given"):
        sweep.compare(two)
    with pytest.raises(sweep.SweepError, match="there are speed and cost"):
        sweep.compare(two, maximize="speed", minimize="cost")
    with pytest.raises(sweep.SweepError, match="Did you mean 'cost'"):
        sweep.compare(two, minimize="cots")
    with pytest.raises(sweep.SweepError, match="1,001 points"):
        sweep.compare(two.isel(point=[0] * 1001), minimize="cost")
    with pytest.warns(sweep.SweepWarning, match="no point has a chance"):
        sweep.compare(two, minimize="cost", subject_to="chips < 1")
    with pytest.warns(sweep.SweepWarning, match="does not cover power"):
        sweep.compare(two, minimize="power")


@pytest.mark.parametrize("name", ["grid.nc", "front.nc"])
def test_the_command_names_a_benchmark_that_export_accepts(cli, name):
    result = sweep.run(**LLAMA, hardware=["h100-sxm", "h200-sxm"], batch=[8, 32], out="grid.nc")
    with result:
        sweep.pareto(result, per="hardware").to_netcdf("front.nc")
    shown = cli("compare", name, "--minimize", "cost", "--subject-to", "speed >= 50")
    assert shown.status == 0 and "is the best with a chance of" in shown.out
    command = shlex.split(shown.out.splitlines()[-3])
    assert command[:3] == ["sweep", "export", name]
    assert "vllm bench serve" in cli(*command[1:]).out


@pytest.mark.slow
def test_a_fleet_sized_with_more_confidence_is_likelier_to_hold():
    question = {"model": "Llama-3.1-8B", "hardware": "l40s", "shard": "tp1", "workload": "chat"}
    question |= {"workload_scale": 10, "subject_to": "tpot <= 50 ms"}
    bold, wary = (sweep.compare(sweep.size(**question, confidence=c)) for c in (0.5, 0.95))
    assert bold.low[0] == bold.high[0] == bold.monthly_fixed[0] < wary.monthly_fixed[0]
    assert 0.45 < bold.chance_feasible[0] < 0.8 < 0.9 < wary.chance_feasible[0]


def test_one_deployment_under_two_names_has_one_chance(cli):
    # The checkpoint is in bf16 already.
    rivals = {"hardware": ["h100-sxm", "h100-sxm", "h200-sxm"], "model": "Qwen3-8B", "batch": 16}
    points = sweep.evaluate(rivals | {"precision": ["native", "bf16", "bf16"]})
    twice, once = (
        sweep.compare(some, minimize="cost").chance_best.values
        for some in (points, points.isel(point=[1, 2]))
    )
    assert 0.05 < once[0] < 0.95
    assert twice[0] == twice[1] == pytest.approx(once[0] / 2, abs=0.015)

    points.to_netcdf("points.nc")
    rows = cli("compare points.nc --minimize cost").out.split("\n")
    (row,) = (row for row in rows if "h100-sxm" in row)
    assert row.split()[-1] == f"{2 * twice[0]:.0%}"
