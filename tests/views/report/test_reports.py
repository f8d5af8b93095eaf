import base64
import json
import re

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.views.report import sieve


@pytest.fixture
def embedded(tmp_path):
    """The data in the report of a dataset, with its columns decoded and its notes by title."""

    def read(ds):
        text = sweep.report(ds, tmp_path / "report.html").read_text(encoding="utf-8")
        data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
        data["values"] = {
            column["name"]: np.frombuffer(base64.b64decode(column["values"]), "<f4")
            for column in data["columns"]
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
    assert data["summary"] == "A front of 4 out of 8 configurations."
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
    prompt = np.where(ttft <= 1, speed, np.nan)
    expected = unbeaten(prompt, ttft).union(
        *(unbeaten(speeds[chip], cost[chip]) for speeds in (speed, prompt) for chip in range(3))
    )
    assert set(data["values"]["speed"]) == expected
    running = int((large.status == 0).sum())
    assert f"holds {len(expected)} of the {running:,} points" in data["held"]["note"]
    rows = data["notes"]["Where they failed"]["rows"]
    assert {row[1]: row[2:] for row in rows} == {
        chip: np.bincount(large.status.sel(hardware=chip).values.ravel()).tolist()
        for chip in large.hardware.values
    }


@pytest.mark.parametrize("memory", [40_000, 200_000])
def test_a_front_too_long_to_hold_is_thinned_and_says_so(large, embedded, monkeypatch, memory):
    monkeypatch.setattr(sieve, "MOST_IN_MEMORY", memory)
    data = embedded(large.assign(cost=large.speed))  # no point beats another
    assert "thinned" in data["held"]["note"]
    assert not data["held"]["axes"]
    assert data["values"]["speed"].max() == pytest.approx(float(large.speed.max()), rel=0.01)
    assert data["bytes"] < 10e6


def test_the_fullest_page_is_under_ten_megabytes(embedded):
    figures = {f"figure_{number}": ("point", np.ones(35_000)) for number in range(19)}
    data = embedded(xr.Dataset(figures))
    assert data["held"]["complete"]
    assert data["bytes"] < 10e6


def test_a_report_never_replaces_a_result(small, tmp_path):
    small.to_netcdf(path := tmp_path / "result.nc")
    before = path.read_bytes()
    with pytest.raises(sweep.SweepError, match="is a result, which the report would replace"):
        sweep.report(path, path)
    with pytest.raises(sweep.SweepError, match="is a folder"):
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
