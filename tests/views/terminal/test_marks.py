"""A printed front is a few points that differ, with marks on the doubtful ones."""

import json

import sweep
from sweep.views.terminal.points import PointTable

GRID = "model=Qwen3-8B hardware=h100-sxm shard=tp1 batch={min=1,max=200,step=1} input_tokens=128"


def table_rows(text):
    return [line for line in text.split("\n") if line.strip()[:1].isdigit() and "%" in line]


def test_a_few_points_are_printed_and_the_rest_are_a_flag_away(cli):
    points = len(json.loads(cli(f"search {GRID} reasoning=off --format json").out))
    assert points > 100
    assert len(table_rows(cli(f"search {GRID} reasoning=off").out)) == 8
    assert len(table_rows(cli(f"search {GRID} reasoning=off --all").out)) == points


def test_points_that_hardly_differ_are_shown_by_their_ends(cli):
    near = "model=Qwen3-8B hardware=h100-sxm batch={min=100,max=103,step=1} reasoning=off"
    assert len(table_rows(cli(f"search {near}").out)) == 2


def test_estimated_prices_unmeasured_points_and_what_ifs_are_marked():
    rows = {
        "hardware": ["h100-sxm", "h100-sxm", "h100-sxm", "cerebras-wse3"],
        "hardware_price": [2, "estimated", 2, 2],
        "batch": [8, 8, 20_000, 1],
    }
    points = sweep.evaluate(rows, model="Qwen3-8B", input_tokens=4, output_tokens=4)
    text = PointTable(points).text(160)
    marks = [("~" in row, row.endswith("!"), " no " in row) for row in table_rows(text)]
    assert marks == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 1, 1)]
    assert "beyond the measurements: batch and unmeasured chip" in text


def test_every_point_means_one_row_for_a_setting_that_changes_nothing(cli):
    # Both formats fit the card, so neither kind of offload moves anything.
    fits = "model=Qwen3-8B hardware=rtx-4090 precision=q8_0,q4_k_m reasoning=off offload=auto"
    line = f"search {fits} offload_kind=experts,layers --maximize speed,quality"
    text = cli(f"{line} --all").out
    assert [row.split()[1] for row in table_rows(text)] == ["q4_k_m", "q8_0"]
    assert "Left out: 2 points" in text
    assert len(json.loads(cli(f"{line} --format json").out)) == 4


def test_a_plot_counts_parameters_in_billions(cli):
    models = "model=Qwen3-4B,Qwen3-8B,Qwen3-32B hardware=h100-sxm"
    lines = cli(f"search {models} --maximize parameters --minimize cost").out.split("\n")
    axis = next(at for at, line in enumerate(lines) if "└" in line)
    assert lines[axis + 1].split() == ["5B", "10B", "20B"]


def test_a_given_price_leaves_another_prefill_chip_at_its_estimate():
    rows = {"prefill_hardware": ["h100-sxm", "h20"]}
    setup = {"hardware": "h100-sxm", "hardware_price": 2, "batching": "disaggregated"}
    text = PointTable(sweep.evaluate(rows, model="Qwen3-8B", **setup)).text(160)
    assert ["~" in row for row in table_rows(text)] == [False, True]


def test_a_chip_that_is_only_a_design_is_explained_and_not_launched(cli):
    design = "model=Qwen3-8B hardware=b200 hardware_memory_kind=sram"
    assert "sweep explain design.nc --point N" in cli(f"run {design} -o design.nc").out
