import html

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.api import plot as plots
from sweep.dataset.labels import grid_dataset
from sweep.grid.grid import load_grid

NAN = np.nan


@pytest.fixture(scope="module")
def result():
    """On h100-sxm batch 4 beats batch 2; on b200 batch 8 cannot run, and batch 4 starts late."""
    settings = {"model": "Qwen3-32B", "hardware": ["h100-sxm", "b200"], "batch": [1, 2, 4, 8]}
    figures = {
        "status": [[0, 0, 0, 0], [0, 0, 0, 2]],
        "speed": [[100, 70, 80, 40], [200, 150, 90, NAN]],
        "cost": [[8, 5, 4, 1], [9, 6, 2, NAN]],
        "ttft": [[0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 3, NAN]],
        "quality": np.full((2, 4), 0.625),
        "uncertainty": np.full((2, 4), 0.25),
    }
    arrays = {n: np.array(v, "int8" if n == "status" else "float32") for n, v in figures.items()}
    return grid_dataset(load_grid(settings), arrays, dict.fromkeys(arrays, ("hardware", "batch")))


def drawn(figure, mode="lines+markers"):
    traces = [trace for trace in figure.data if trace.mode == mode]
    return {trace.name: list(zip(trace.x, trace.y, strict=True)) for trace in traces}


def test_each_chip_has_its_front_on_log_axes(result):
    figure = sweep.plot(result)
    assert drawn(figure) == {
        "h100-sxm": [(40, 1), (80, 4), (100, 8)],
        "b200": [(90, 2), (150, 6), (200, 9)],
    }
    assert (figure.layout.xaxis.type, figure.layout.yaxis.type) == ("log", "log")


def test_hover_gives_quality_uncertainty_and_settings(result):
    lines = html.unescape(sweep.plot(result).data[0].hovertext[0]).split("<br>")
    assert lines[:2] == ["<b>speed: 40 tokens/s</b>", "<b>cost: 1 $/Mtok</b>"]
    assert {"quality: 62.5%", "uncertainty: 25%", "hardware: h100-sxm", "batch: 8"} <= set(lines)


def test_groups_axes_and_limits_can_be_chosen(result):
    assert drawn(sweep.plot(result, per=[])) == {"": [(40, 1), (90, 2), (150, 6), (200, 9)]}
    assert drawn(sweep.plot(result, per="batch"))["batch 2"] == [(70, 5), (150, 6)]
    assert drawn(sweep.plot(result, x="batch"))["b200"] == [(1, 9), (2, 6), (4, 2)]
    limited = sweep.plot(result, subject_to="ttft <= 1 s")
    assert drawn(limited)["b200"] == [(150, 6), (200, 9)]
    assert "ttft <= 1 s" in html.unescape(limited.layout.title.subtitle.text)


def test_a_selection_a_single_point_and_a_file_are_drawn(result, tmp_path):
    assert drawn(sweep.plot(result.sel(hardware="b200"))) == {"": [(90, 2), (150, 6), (200, 9)]}
    assert drawn(sweep.plot(result.sel(hardware="b200", batch=2))) == {"": [(150, 6)]}
    result.to_netcdf(tmp_path / "result.nc")
    assert drawn(sweep.plot(tmp_path / "result.nc")) == drawn(sweep.plot(result))


def test_a_front_of_three_objectives_shows_all_its_points(result):
    figure = sweep.plot(
        sweep.pareto(result, maximize="speed", minimize=["cost", "ttft"], per="hardware")
    )
    assert drawn(figure) == drawn(sweep.plot(result))
    assert drawn(figure, "markers") == {"h100-sxm": [(70, 5)]}


def test_other_figures_stand_in_for_missing_ones(result):
    figure = sweep.plot(result[["cost", "ttft"]])
    assert figure.layout.yaxis.title.text == "Time to the first token (s)"
    assert [cost for cost, _ in drawn(figure)["b200"]] == [2, 6, 9]


def test_a_cost_of_zero_gets_a_linear_axis(result):
    figure = sweep.plot(result.assign(cost=result.cost - 1))
    assert (figure.layout.xaxis.type, figure.layout.yaxis.type) == ("log", "linear")


def test_where_nothing_runs_the_figure_says_why(result):
    with pytest.warns(sweep.SweepWarning, match="the cache does not"):
        figure = sweep.plot(result.sel(hardware="b200", batch=[8]))
    assert not figure.data
    assert "No configuration can run" in figure.layout.annotations[0].text


def test_a_huge_front_is_thinned_but_keeps_its_ends(monkeypatch):
    monkeypatch.setattr(plots, "MOST_POINTS", 10)
    rising = ("batch", np.arange(1.0, 101))
    figure = sweep.plot(xr.Dataset({"speed": rising, "cost": rising}))
    assert list(figure.data[0].x) == [*range(1, 100, 10), 100]
    assert "one point in 10" in figure.layout.title.subtitle.text


def test_labels_are_not_markup(result):
    label = '<a href="x">$a$ %{y} &lt;</a>'
    figure = sweep.plot(result.assign_coords(hardware=[label, "b200"]).assign_attrs(title=label))
    hover = figure.data[0].hovertext[0].split("hardware: ")[1].split("<br>")[0]
    for markup in (figure.data[0].name, figure.layout.title.text, hover):
        assert not set("<>$%") & set(markup)
        assert html.unescape(markup) == label


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": "sped"}, "x: unknown result or setting 'sped'. Did you mean 'speed'"),
        ({"y": "hardware"}, "y: hardware is not a number"),
        ({"per": "hardwear"}, "per: unknown .* Did you mean 'hardware'"),
        ({"x": "cost", "y": "cost"}, "two different numbers"),
    ],
)
def test_bad_choices_are_named(result, keywords, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.plot(result, **keywords)


def test_a_validation_is_drawn_as_predicted_against_measured():
    figures = {
        "status": [0, 0, 0, 1],
        "tpot": [11.0, 16, 39, NAN],
        "measured_tpot": [10.0, 20, 30, 40],
        "ttft": [1.0, 2, 3, NAN],
        "measured_ttft": [NAN, 4, NAN, NAN],
        "latency": [1.0, 2, 3, NAN],
        "measured_latency": [NAN] * 4,
    }
    labels = {"hardware": ["a", "b", "a", "a"], "source": ["one", "one", "two", "two"]}
    along = [{name: ("point", v) for name, v in table.items()} for table in (figures, labels)]
    figure = sweep.plot(xr.Dataset(*along))
    markers = [(t.name, list(t.x), list(t.y)) for t in figure.data if t.mode == "markers"]
    assert markers == [("a", [10, 30], [11, 39]), ("b", [20], [16]), ("b", [4], [2])]
    assert [html.unescape(title.text) for title in figure.layout.annotations] == [
        "tpot: median error 20%, n = 3",
        "ttft: median error 50%, n = 1",
    ]
    assert figure.layout.title.subtitle.text.endswith("cannot run: 1")
    assert "source: two" in figure.data[1].hovertext[1]
