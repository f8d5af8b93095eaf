import base64
import json
import re

import numpy as np
import pytest
import xarray as xr

import sweep


@pytest.fixture
def embedded(tmp_path):
    """The data in the report of a dataset, with its columns decoded and its notes by title."""

    def read(ds):
        text = sweep.report(ds, tmp_path / "report.html").read_text(encoding="utf-8")
        data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
        data["values"] = {
            column["name"]: np.frombuffer(base64.b64decode(own["data"]), own["type"])
            for column in data["columns"]
            if (own := column.get("values"))
        }
        data["notes"] = {note["title"]: note for note in data["notes"]}
        return data | {"bytes": len(text.encode())}

    return read


def unbeaten(more, less):
    """The values of `more` on the front, by a running minimum."""
    more, less = more[np.isfinite(more)], less[np.isfinite(more)]
    order = np.lexsort((less, -more))
    return set(more[order][less[order] == np.minimum.accumulate(less[order])])


def test_a_small_result_is_held_whole(small, embedded):
    data = embedded(small)
    assert data["summary"] == "7 of 8 configurations can run."
    assert data["held"]["complete"]
    assert list(data["values"]["speed"]) == [100, 70, 80, 40, 200, 150, 90]


def test_failures_prices_and_scores_are_given(small, embedded):
    notes = embedded(small)["notes"]
    assert notes["Why the rest could not run"]["rows"][0][:3] == ["Cache does not fit", 1, "12.5%"]
    assert notes["Where they failed"]["rows"] == [["Qwen3-32B", "b200", 3, 1]]
    assert notes["Prices and chips"]["rows"][1][:3] == ["b200", "$7.25", "given"]
    assert notes["Scores"]["rows"][0][:2] == ["Qwen3-32B", "gpqa-diamond"]


def test_a_selection_lists_only_its_own_chips(small, embedded):
    data = embedded(small.sel(hardware="h100-sxm"))
    assert [row[0] for row in data["notes"]["Prices and chips"]["rows"]] == ["h100-sxm"]
    assert ["hardware", "h100-sxm"] in data["fixed"]
    assert "Why the rest could not run" not in data["notes"]


def test_a_front_tells_of_the_grid_that_it_came_from(small, embedded):
    data = embedded(sweep.pareto(small, maximize="speed", minimize="cost"))
    assert data["summary"] == "A front of 4 out of 8 configurations. Every view is of these 4."
    assert list(data["values"]["speed"]) == [200, 150, 80, 40]
    assert data["notes"]["Why the rest could not run"]["text"].startswith("1 of 8")


def test_without_a_status_gaps_are_counted_but_not_explained(small, embedded):
    rows = embedded(small[["speed", "cost"]])["notes"]["Why the rest could not run"]["rows"]
    assert rows[0][:2] == ["No reason stored", 1]


def test_points_that_a_mask_removed_do_not_count_as_running(small, embedded):
    assert list(embedded(small.where(small.speed > 120))["values"]["speed"]) == [200, 150]


def test_a_large_file_keeps_every_front_and_exact_counts(large, embedded, tmp_path):
    large.to_netcdf(tmp_path / "large.nc")
    data = embedded(tmp_path / "large.nc")
    speed, cost, ttft = (large[name].values for name in ("speed", "cost", "ttft"))
    prompt, late = np.where(ttft <= 1, speed, np.nan), np.where(ttft > 1, speed, np.nan)
    expected = set().union(
        *(
            unbeaten(speeds[chip], other[chip])
            for speeds in (prompt, late)
            for other in (cost, ttft)
            for chip in range(3)
        )
    )
    assert set(data["values"]["speed"]) == expected
    rows = data["notes"]["Where they failed"]["rows"]
    assert {row[1]: row[2:] for row in rows} == {
        chip: np.bincount(large.status.sel(hardware=chip).values.ravel()).tolist()
        for chip in large.hardware.values
    }


def test_a_front_too_long_to_hold_is_left_out_whole(large, embedded):
    data = embedded(large.assign(cost=large.speed))  # no point beats another
    assert [front["objectives"] for front in data["held"]["fronts"]] == [["speed", "ttft"]]
    assert data["bytes"] < 10e6


@pytest.mark.parametrize(
    ("price", "shown"),
    [
        (2, [["h100-sxm", "$2.00", "given"], ["b200", "$2.00", "given"]]),
        ("0.5x", [["h100-sxm", "$2.00", "given"], ["b200", "$4.00", "given"]]),
        ("owned", [["h100-sxm", "$1.00", "owned"], ["b200", "$3.00", "owned"]]),
    ],
)
def test_the_prices_are_those_that_the_costs_rest_on(embedded, price, shown):
    chips = {"h100-sxm": {"price": 4, "owned_price": 1}, "b200": {"price": 8, "owned_price": 3}}
    settings = {"model": "Qwen3-8B", "hardware": list(chips), "hardware_price": price}
    ds = sweep.run({"hardware": chips, "settings": settings})
    note = embedded(ds)["notes"]["Prices and chips"]
    assert [row[:3] for row in note["rows"]] == shown
    paid = ds.cost * ds.throughput * 3600 / 1e6 / ds.chips
    assert [f"${dollars:.2f}" for dollars in paid.values] == [row[1] for row in shown]
    assert "mixed" not in note["text"]


def test_prices_are_called_mixed_only_where_they_are(embedded):
    def text(prices):
        rows = {"hardware": ["h100-sxm", "b200"], "hardware_price": prices}
        return embedded(sweep.evaluate(rows, model="Qwen3-8B"))["notes"]["Prices and chips"]["text"]

    assert "mixed" in text(["owned", "1x"])
    assert "mixed" not in text(["owned", "owned"])


def test_the_fullest_page_is_under_ten_megabytes(embedded):
    figures = {f"figure_{number}": ("point", np.ones(35_000, "float32")) for number in range(23)}
    data = embedded(xr.Dataset(figures))
    assert data["held"]["complete"]
    assert data["bytes"] < 10e6


def test_a_report_never_replaces_a_result(small, tmp_path):
    small.to_netcdf(path := tmp_path / "result.nc")
    before = path.read_bytes()
    with pytest.raises(sweep.SweepError, match=r"End the name in \.html"):
        sweep.report(path, path)
    with pytest.raises(sweep.SweepError, match="a folder, not a file"):
        sweep.report(path, tmp_path)
    assert path.read_bytes() == before


def test_rows_from_evaluate_are_reported_and_plotted(embedded):
    rows = {"hardware": ["h100-sxm", "b200", "rtx-4090"], "batch": [1, 8, 1]}
    rows["hardware_price"] = [2.5, None, "2x"]
    points = sweep.evaluate(rows, model="Qwen3-32B", shard="tp1")
    data = embedded(points)
    assert list(data["values"]["speed"]) == list(points.speed.values[:2])
    assert data["notes"]["Where they failed"]["rows"] == [["Qwen3-32B", "rtx-4090", 0, 1]]
    assert [trace.name for trace in sweep.plot(points).data] == ["h100-sxm", "b200"]


def test_fixed_settings_are_rounded_and_have_their_units(embedded):
    design = {"hardware_memory": 45.62468e9, "input_tokens": 1506.444}
    data = embedded(sweep.run(model="Qwen3-8B", hardware="b200", batch=[1, 8], **design))
    fixed = dict(data["fixed"])
    assert (fixed["hardware_memory"], fixed["input_tokens"]) == ("45.6GB", "1506")
    assert fixed.keys() == {"model", "hardware", "hardware_memory", "input_tokens", "output_tokens"}
    assert "hardware_memory (45.6GB)" in data["notes"]["Prices and chips"]["text"]
