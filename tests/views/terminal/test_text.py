import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweep
from sweep.dataset.selection import narrowed
from sweep.grid.grid import load_grid
from sweep.grid.units import quantity
from sweep.io.numbers import amount, figure
from sweep.views.terminal.front import counts_note, front_text
from sweep.views.terminal.provenance import estimates_note, quality_basis
from sweep.views.terminal.records import as_records
from sweep.views.terminal.scatter import Series, scatter
from sweep.views.terminal.tables import Column, table
from sweep.views.terminal.words import plain
from tools.reference import reference_page


def test_the_reference_page_is_current():
    page = Path(__file__).parents[3] / "docs" / "reference.md"
    mend = "run: python -m tools.reference > docs/reference.md"
    assert page.read_text(encoding="utf-8") == reference_page() + "\n", mend


@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0"), (0.012345, "0.0123"), (9.996, "10.0"), (12345.6, "12,346"), (np.nan, "-")],
)
def test_figures_have_three_digits(number, text):
    assert figure(number) == text


@pytest.mark.parametrize("unit", ["bytes", "bytes/s", "FLOP/s", "s", "W", "$/h", "1/s"])
@pytest.mark.parametrize("number", [3e-6, 0.0009999, 0.25, 999.9, 85.5e9, 1.979e15])
def test_an_amount_reads_back_as_a_setting(number, unit):
    assert quantity(amount(number, unit), unit) == pytest.approx(number, rel=5e-3)


def test_control_characters_are_shown_and_accents_kept():
    assert plain("é\x1b[2J\n\u202e\x9b") == "é\\x1b[2J\\n\\u202e\\x9b"


def test_a_narrow_table_drops_optional_columns_and_never_cuts_a_number():
    columns = [
        Column("model", ["a-very-long-name-of-a-model-8B", "[bold]x"], shortens=True),
        Column("cost", ["1,234,567", "2"], numeric=True),
        Column("spare", ["1", "2"], optional=True),
    ]
    assert "spare" in table(columns, 50)
    narrow = table(columns, 30).split("\n")
    assert max(map(len, narrow)) == 30
    assert narrow[2:] == ["a-very-long-n…del-8B 1,234,567", f"{'[bold]x':29}2"]
    assert "1,234,567" in table(columns, 10)


def test_csv_holds_no_formula_and_json_no_bare_nan():
    frame = pd.DataFrame({"label": ["=1+1", " @x", "-a", "ok"], "x": [-1, np.nan, np.inf, 0.1]})
    frame = frame.astype({"x": "float32"})
    assert as_records(frame, "csv") == "label,x\n'=1+1,-1.0\n' @x,\n'-a,inf\nok,0.1"
    assert [row["x"] for row in json.loads(as_records(frame, "json"))] == [-1, None, None, 0.1]


def test_a_power_law_is_a_straight_line():
    x = np.geomspace(1, 1e5, 11)
    lines = scatter(Series("x", x), Series("y", x**2), [""] * 11, 80).split("\n")
    columns = [line.index("o") for line in lines[1:12]]
    assert np.ptp(np.diff(columns)) <= 1
    assert columns[0] > columns[-1]
    assert lines[0] == "y against x, log-log"


@pytest.mark.parametrize("values", [[0, 0], [5, 5], [-1, 3], [1e-30, 1e30], [1, np.inf]])
def test_any_values_can_be_drawn(values):
    series = Series("v", np.array(values, float))
    lines = scatter(series, series, ["one", "one"], 80).split("\n")
    assert "o" in "".join(lines[1:12])
    assert max(map(len, lines)) <= 80


def test_the_front_of_a_dataset_from_elsewhere_is_shown():
    ds = xr.Dataset({"gain": ("size", [1.0, 2, 3]), "loss": ("size", [1.0, 4, 9])})
    ds = ds.assign_coords(size=[10, 20, 30])
    text = front_text(sweep.pareto(ds, maximize="gain", minimize="loss"), 80)
    assert "Front of most gain and least loss: 3 points." in text
    assert "20  2.00  4.00" in text


def test_groups_without_a_point_are_named_until_there_are_none():
    coordinates = {"size": [10, 20], "kind": ["a", "b"]}
    ds = xr.Dataset({"gain": (("size", "kind"), [[1.0, 2], [3, 4]])}, coordinates)
    front = sweep.pareto(ds, maximize="gain", subject_to="gain >= 3", per="size,kind")
    assert "No point for size=10 kind=a; size=10 kind=b." in front_text(front, 120)
    assert "No point" not in front_text(sweep.pareto(front), 120)


def test_a_limited_result_stays_in_a_narrow_table_and_figures_read_plainly():
    results = {
        "task_cost": [1.95e-5, 3e-5],
        "task_success": [0.348, 0.5],
        "parameters": [14_832_090_112.0, 8e9],
        "task_tokens_in_deadline": [21.5, 22.5],
    }
    settings = {"strategy": ["single", "majority"], "strategy_samples": [4, 8]}
    ds = xr.Dataset(
        {name: ("point", values) for name, values in results.items()},
        {name: ("point", values) for name, values in settings.items()},
    )
    goals = {"minimize": "task_cost", "maximize": "task_success,parameters"}
    text = front_text(sweep.pareto(ds, subject_to="task_tokens_in_deadline > 20", **goals), 40)
    rows = [line.split()[1:] for line in text.split("\n")]
    assert ["single", "-", "34.8%", "14.8B", "0.0000195", "21.5"] in rows


def test_a_search_counts_the_skipped_apart():
    counts = {
        "configurations": 1000,
        "evaluated": 400,
        "skipped": 600,
        "status_counts": [390, 3, 7],
    }
    assert counts_note(xr.Dataset(attrs=counts)) == (
        "1,000 configurations: 400 evaluated, 600 skipped; "
        "10 cannot run: 7 cache_does_not_fit, 3 weights_do_not_fit."
    )


def test_settings_narrow_a_result():
    coordinates = {"hardware": ["h100-sxm", "b200"], "batch": [1, 8, 64]}
    ds = xr.Dataset({"cost": (("hardware", "batch"), np.arange(6).reshape(2, 3))}, coordinates)
    part = narrowed(ds, {"hardware": "NVIDIA B200", "batch": {"min": 2, "max": 100}})
    assert part.cost.values.tolist() == [[4, 5]]
    with pytest.raises(sweep.SweepError, match=r"batch: .* It has 1, 8 and 64"):
        narrowed(ds, {"batch": "2"})


@pytest.fixture(scope="module")
def records():
    return load_grid(load_grid({"model": "Qwen3-32B", "hardware": "h20"}).document()).records


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "thinking on"),
        ({"reasoning": "off"}, "thinking off"),
        ({"model_scale": 1.0, "model_quality": np.nan}, "thinking on"),
        ({"model_scale": 2.0}, "thinking on, estimated for another size or shape"),
        ({"model_quality": 0.9}, "your own score"),
    ],
)
def test_quality_says_where_it_comes_from(records, changes, words):
    point = {"model": "Qwen3-32B", "benchmark": "gpqa-diamond", "reasoning": "auto"} | changes
    assert str(quality_basis(point, records)) == words


def test_a_price_that_is_given_is_no_estimate(records):
    assert "price" in estimates_note([{"hardware": "h20", "hardware_price": "2x"}], records)
    assert "price" not in estimates_note([{"hardware": "h20", "hardware_price": 2.0}], records)
