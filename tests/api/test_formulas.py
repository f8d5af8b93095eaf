"""Derived results and goals that are formulas, through every function that takes them."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import sweep

ONE = {"model": "Qwen3-32B", "hardware": "h100-sxm", "shard": "tp2"}
GRID = ONE | {"batch": [1, 4, 16, 64, 8192], "input_tokens": [512, 4096]}  # 8192 does not fit
PER_JOULE = {"per_joule": "throughput / power"}


@pytest.fixture(scope="module")
def plain():
    return sweep.run(GRID)


def test_a_derived_table_is_computed_stored_and_repeated(tmp_path, plain):
    (tmp_path / "grid.toml").write_text(
        'model = "Qwen3-32B"\nhardware = "h100-sxm"\nshard = "tp2"\n'
        "batch = [1, 4, 16, 64, 8192]\ninput_tokens = [512, 4096]\n"
        '[derived]\nper_kwh = "per_joule * joules"\nper_joule = "throughput / power"\n'
        'joules = 3.6e6\n[goals]\nminimize = "cost * latency"\n'
    )
    with sweep.run(tmp_path / "grid.toml", out=tmp_path / "result.nc") as stored:
        np.testing.assert_allclose(stored.per_kwh, 3.6e6 * plain.throughput / plain.power, 1e-6)
        np.testing.assert_allclose(stored["cost * latency"], plain.cost * plain.latency, 1e-6)
        assert stored.per_kwh.sel(batch=8192).isnull().all()
        xr.testing.assert_equal(sweep.run(stored).per_kwh, stored.per_kwh)
        front = sweep.pareto(stored)
    assert sweep.evaluate(front).per_kwh.item() == front.per_kwh.item()


def test_the_compiled_kernel_computes_them_too():
    derived = PER_JOULE | {"area": lambda r: jnp.sqrt(r.cost) * r["batch"]}
    wide = ONE | {"batch": range(1, 201), "input_tokens": range(1, 601), "derived": derived}
    ds = sweep.run(wide, variables="per_joule,area,throughput,power,cost")
    np.testing.assert_allclose(ds.per_joule, ds.throughput / ds.power, 1e-5)
    np.testing.assert_allclose(ds.area, np.sqrt(ds.cost) * ds.batch, 1e-5)


def test_a_setting_stands_for_its_number_however_it_was_given():
    ds = sweep.run(
        ONE,
        hardware_memory_bandwidth=["1x", "2x"],
        hardware_price="estimated",
        derived={
            "rate": "hardware_memory_bandwidth",
            "watts": "hardware_watts",
            "hourly": "hardware_price * chips",
        },
    )
    np.testing.assert_allclose(ds.rate, [3.35e12, 6.7e12], 1e-6)  # the H100's data sheet
    assert ds.watts == 700
    np.testing.assert_allclose(ds.hourly, ds.cost * ds.throughput * 3600 / 1e6, 1e-5)
    with pytest.raises(sweep.SweepError, match="does not hold hardware_price as plain numbers"):
        sweep.pareto(ds, minimize="hardware_price * chips")


@pytest.mark.parametrize(
    "goals",
    [
        {"minimize": "cost * latency", "subject_to": "throughput / power >= 0.3"},
        {"minimize": "cost*latency", "subject_to": "throughput >= 0.3 * power"},
        {"maximize": "-(cost * latency)", "subject_to": "per_joule >= 0.3", "derived": PER_JOULE},
        {
            "minimize": lambda r: r["cost"] * r["latency"],
            "subject_to": lambda r: r.throughput / r.power >= 0.3,
        },
    ],
)
def test_pareto_and_search_find_the_best_of_a_formula(plain, goals, tmp_path):
    product = (plain.cost * plain.latency).where(plain.throughput / plain.power >= 0.3)
    best = product.isel(product.argmin(...))
    for front in (sweep.pareto(plain, **goals), sweep.search(GRID, **goals)):
        assert (front.batch.item(), front.input_tokens.item()) == (best.batch, best.input_tokens)
        front.to_netcdf(tmp_path / "front.nc")  # Every variable has a name that NetCDF allows.
        assert sweep.pareto(tmp_path / "front.nc").sizes["point"] == 1


def test_a_sum_of_times_takes_a_limit_with_a_unit(plain):
    front = sweep.pareto(plain, minimize="cost", subject_to="ttft + 9 * tpot <= 400 ms")
    assert front.cost.item() == plain.cost.where(plain.ttft + 9 * plain.tpot <= 0.4).min()


def test_names_that_look_like_arithmetic_stay_names():
    ds = xr.Dataset({n: ("point", v) for n, v in {"a-b": [1, 2], "a": [5, 1], "b": [0, 0]}.items()})
    assert sweep.pareto(ds, minimize="a-b")["a"].item() == 5
    assert sweep.pareto(ds.drop_vars("a-b"), minimize="a-b")["a"].item() == 1


def test_a_function_gives_derived_results_with_gradients():
    derived = {"bill": "hardware_price**2 * chips", "half": lambda r: r["bill"] / 2}
    model = sweep.function(**ONE, derived=derived)
    assert jax.grad(lambda price: model(hardware_price=price)["half"])(3.0) == pytest.approx(6)


def test_warnings_see_through_a_formula():
    models = {"model": ["Qwen3-32B", "Llama-3.1-8B"], "benchmark": "aime-2024"}
    with pytest.warns(sweep.SweepWarning, match="leaves out Llama-3.1-8B"):
        sweep.search(ONE | models, output_tokens=2000, maximize="quality / cost")


def test_a_plot_knows_that_more_tokens_a_joule_are_better(plain):
    ds = plain.sel(input_tokens=512)
    (trace,) = sweep.plot(ds, x="speed", y="throughput / power").data
    expected = (ds.throughput / ds.power).dropna("batch")
    np.testing.assert_allclose(trace.y, expected[::-1], 1e-6)


def test_a_report_holds_derived_results(tmp_path):
    ds = sweep.run(GRID | {"goals": {"minimize": "cost * latency"}})
    page = sweep.report(ds, tmp_path / "page.html", derived=PER_JOULE).read_text()
    assert "cost * latency" in page
    assert "per_joule" in page


def test_the_command_line(cli, plain):
    ran = cli(
        "run model=Qwen3-32B hardware=h100-sxm shard=tp2 batch=1,4,16,64 input_tokens=512 "
        "--derived per_joule=throughput/power --minimize 'cost * latency' -o r.nc"
    )
    assert "least cost * latency" in ran.out
    ran = cli("pareto r.nc --derived half=per_joule/2 --maximize half --format json")
    (best,) = json.loads(ran.out)
    expected = (plain.throughput / plain.power).sel(input_tokens=512).max() / 2
    assert best["half"] == pytest.approx(float(expected))
    assert cli("pareto r.nc --derived nameless").status == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minimize": "cost * latncy"}, "unknown name 'latncy'. Did you mean 'latency'"),
        ({"minimize": "cost *"}, "minimize: 'cost \\*' is not a formula"),
        ({"minimize": "2 * 3"}, "uses no result"),
        ({"subject_to": "ttft_p95 / ttft < 2"}, "ttft_p95 exists only with request_rate"),
        ({"subject_to": "hardware * 2 < 2"}, "hardware holds names"),
        ({"derived": {"x": "status + 1"}}, "derived: x: status holds names"),
        ({"derived": {"x": "y", "y": "x"}}, "goes in a circle"),
        ({"derived": {"cost": "1"}}, "the name cost is taken"),
        ({"derived": {"batch": "1"}}, "the name batch is taken"),
        ({"derived": {"a/b": "1"}}, "will not do as a name"),
        ({"derived": "cost * 2"}, "is not a table"),
        ({"derived": {f"x{n}": "1" for n in range(65)}}, "over the limit of 64"),
        ({"minimize": lambda r: r["sped"]}, "Did you mean 'speed'"),
        ({"minimize": lambda r: np.log(r["cost"])}, "JAX cannot trace"),
        ({"subject_to": lambda r: r["cost"] - 1}, "not a comparison"),
    ],
)
def test_bad_formulas_are_refused(plain, arguments, message):
    for find in (lambda: sweep.pareto(plain, **arguments), lambda: sweep.search(GRID, **arguments)):
        with pytest.raises(sweep.SweepError, match=message):
            find()


def test_an_error_in_a_file_names_its_line(tmp_path):
    (tmp_path / "g.toml").write_text('model = "Qwen3-8B"\nhardware = "l4"\n[derived]\nx = "cots"\n')
    with pytest.raises(sweep.SweepError, match=r"g\.toml, line 4: x: unknown name 'cots'"):
        sweep.run(tmp_path / "g.toml")
