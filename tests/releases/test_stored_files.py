"""What users stored with a release opens whole, and can be used, in this one.

`tools/record_release.py` wrote each release's folder. Stored figures must come back exactly.
Figures that are computed again may differ, since the model improves.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweep
from sweep.grid.grid import load_grid

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))

# Old files may be priced or scored in ways that now earn a warning. That is no break.
pytestmark = pytest.mark.filterwarnings("ignore::sweep.SweepWarning")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name, autouse=True)
def release(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return int(request.param.name)


def stored(name):
    return xr.load_dataset(name)


def same_labels(new, old):
    return all(new[name].values.tolist() == old[name].values.tolist() for name in old.coords)


def test_a_result_gives_the_front_that_was_stored_with_it():
    new, old = sweep.pareto("result.nc"), stored("front.nc")
    assert old.sizes["point"] > 1
    assert same_labels(new, old)
    for name in old.data_vars:
        np.testing.assert_array_equal(new[name], old[name], err_msg=name)


@pytest.mark.parametrize("source", ["grid.toml", "result.nc"])
def test_a_grid_and_its_result_run_again_with_the_same_records(source):
    new, old = sweep.run(source), stored("result.nc")
    assert same_labels(new, old)
    assert set(old.data_vars) <= set(new.data_vars)
    xr.testing.assert_allclose(new.parameters.variable, old.parameters.variable)
    assert float(new.quality.sel(model="shallow", precision="bf16")) == pytest.approx(0.4)
    own = new.sel(hardware="next-chip", hardware_price="1x", shard="tp1")
    np.testing.assert_allclose(own.cost * own.throughput * 3600 / 1e6, 7, rtol=1e-4)


@pytest.mark.parametrize("name", ["front.nc", "plan.nc"])
def test_stored_points_are_evaluated_explained_and_exported(name):
    new, old = sweep.evaluate(name), stored(name)
    assert new.hardware.values.tolist() == old.hardware.values.tolist()
    np.testing.assert_allclose(new.speed, old.speed, rtol=0.4)
    point = old.isel(point=0)
    assert sweep.explain(grid=point).status == "ok"
    assert "serve" in sweep.export(point)


def test_a_composed_front_is_filtered_again():
    old = stored("composed.nc")
    cheapest = sweep.pareto("composed.nc", minimize="task_cost")
    assert cheapest.task_cost.values.tolist() == [float(old.task_cost.min())]


@pytest.mark.parametrize("name", ["result.nc", "front.nc"])
def test_stored_results_are_printed_plotted_and_reported(name, cli, release):
    status, out, _ = cli(f"pareto {name}")
    assert (status, "next-chip" in out) == (0, True)
    assert sweep.plot(name).data
    assert cli(f"report {name} -o page.html").status == 0
    assert f"A grid as release {release} read it" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name, indirect=True)
class TestFilesThatRelease1CouldNotWrite:
    def test_a_zarr_store_gives_the_front_that_was_stored_with_it(self):
        new, old = sweep.pareto("result.zarr"), stored("front.nc")
        assert new.hardware.values.tolist() == old.hardware.values.tolist()
        np.testing.assert_array_equal(new.speed, old.speed)
        np.testing.assert_array_equal(new.cost, old.cost)

    def test_a_sizing_is_compared_exported_reported_and_sized_again(self, cli):
        old = stored("size.nc")
        np.testing.assert_array_equal(sweep.compare("size.nc").monthly_fixed, old.monthly_fixed)
        assert "serve" in sweep.export(old.isel(point=0))
        assert cli("report size.nc -o page.html").status == 0
        assert cli("size size.nc -o again.nc").status == 0
        assert set(old.data_vars) <= set(stored("again.nc").data_vars)


def test_a_calibration_still_predicts_the_runs_that_it_was_fitted_to():
    measured = pd.read_csv("measurements.csv")["tpot (ms)"].to_numpy() / 1e3
    found = sweep.evaluate("measurements.csv", calibration="calibration.json")
    np.testing.assert_allclose(found.tpot, measured, rtol=0.1)
    # A result holds its calibration, and needs no file beside it.
    Path("calibration.json").unlink()
    np.testing.assert_allclose(sweep.run("calibrated.nc").tpot, found.tpot[[0, 2]], rtol=1e-4)


def test_every_shipped_grid_of_the_release_is_read():
    for path in Path("grids").glob("*.toml"):
        text = path.read_text(encoding="utf-8")
        if "[roles." in text:
            assert sweep.compose(path, thin=0.2).sizes["point"]
        elif "[tiers." in text:
            assert set(sweep.plan(path).tier.values) == set(stored("plan.nc").tier.values)
        else:
            load_grid(path).check_runnable(intervals=True)
