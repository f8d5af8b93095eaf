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
