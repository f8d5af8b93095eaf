"""Joined, selected and saved results keep each label's record, or are refused with the cause."""

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.dataset.stores import write_dataset
from sweep.grid.recorded import TAGS

GOALS = {"maximize": "speed", "minimize": "cost"}
CHEAP = {"hardware": {"b200": {"price": 1}}}


def run(grid=None, **settings):
    return sweep.run(grid, **{"model": "Qwen3-32B", "shard": "tp2", "batch": [1, 8]} | settings)


def join(parts, dimension, **options):
    usual = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}
    return xr.concat(parts, dimension, **usual | options)


def hourly_price(result):
    """Of one chip, from the cost of a million tokens."""
    return (result.cost * result.throughput * 3600 / 1e6 / result.chips).values


@pytest.fixture(scope="module")
def joined():
    return join([run(hardware="h100-sxm"), run(CHEAP, hardware="b200")], "hardware")


@pytest.mark.parametrize("name", [None, "all.nc", "all.zarr", "by-xarray.nc"])
def test_a_join_keeps_both_chips_and_the_price_that_was_given(joined, tmp_path, name):
    source = tmp_path / name if name else joined
    if name == "by-xarray.nc":
        joined.to_netcdf(source)
    elif name:
        write_dataset(joined, source)
    front = sweep.pareto(source, **GOALS)
    assert set(front.hardware.values) == {"b200"}
    np.testing.assert_allclose(hourly_price(sweep.evaluate(front)), 1, rtol=1e-5)
    assert sweep.export(front.isel(point=0)) == sweep.export(
        sweep.pareto(run(CHEAP, hardware="b200"), **GOALS).isel(point=0)
    )
    xr.testing.assert_allclose(sweep.run(source).cost, joined.cost)


def test_joined_fronts_of_other_models_and_workloads_are_evaluated_as_they_were():
    parts = [
        run(CHEAP, hardware=["b200"], model=[model], workload=[workload])
        for model, workload in (("Qwen3-32B", "chat"), ("Qwen3-8B", "code"))
    ]
    fronts = join([sweep.pareto(part, **GOALS) for part in parts], "point")
    np.testing.assert_allclose(sweep.evaluate(fronts).cost, fronts.cost, rtol=1e-5)


def test_a_selection_runs_again_as_it_stands(joined):
    again = sweep.run(joined.sel(hardware="b200", batch=[8]))
    assert again.cost.sizes == {"batch": 1}
    np.testing.assert_allclose(hourly_price(again), 1, rtol=1e-5)


def test_one_label_with_two_records_is_refused_until_one_is_selected():
    both = join([run(hardware="b200"), run(CHEAP, hardware="b200", batch=[16])], "batch")
    with pytest.raises(SweepError, match="'b200' stands for different records"):
        sweep.run(both)
    np.testing.assert_allclose(hourly_price(sweep.run(both.sel(batch=16))), 1, rtol=1e-5)


def test_a_record_that_cannot_be_rebuilt_is_refused(joined):
    first_tag_for_all = join(
        [run(hardware="h100-sxm"), run(CHEAP, hardware="b200")],
        "hardware",
        coords="minimal",
        compat="override",
    )
    as_in_release_1 = joined.drop_vars(list(TAGS), errors="ignore")
    for result in (first_tag_for_all, as_in_release_1):
        front = sweep.pareto(result, **GOALS)
        np.testing.assert_allclose(hourly_price(front), 1, rtol=1e-5)
        for use in (sweep.evaluate, sweep.run, lambda points: sweep.export(points.isel(point=0))):
            with pytest.raises(SweepError, match="record of 'b200', as happens in a join"):
                use(front)


def test_a_setting_that_only_one_part_has_is_not_spread_over_both():
    parts = [run(hardware="h100-sxm"), run(hardware="b200", hardware_price=1)]
    with pytest.raises(SweepError, match="a setting that only some of them have"):
        sweep.run(join(parts, "hardware"))


def test_a_points_coordinates_still_serve_as_settings_and_as_a_table(joined):
    front = sweep.pareto(run(hardware="h100-sxm"), **GOALS)
    settings = {name: labels.item() for name, labels in front.isel(point=0).coords.items()}
    assert sweep.run(**settings).cost == front.cost[0]
    np.testing.assert_allclose(sweep.evaluate(front.to_dataframe()).cost, front.cost, rtol=1e-5)


def test_no_convention_is_claimed_that_the_units_would_break(joined):
    assert joined.cost.units == "$/Mtok"
    assert "Conventions" not in joined.attrs
