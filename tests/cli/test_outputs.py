"""`-o` writes what the suffix says, or refuses, and loses no file of another kind."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import sweep

GRID = "model=Qwen3-32B hardware=b200 batch=1,8 --maximize speed --minimize cost"
MINE = "name,price\nb200,1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_points_are_written_in_the_format_of_the_suffix(cli):
    for name in ("f.nc", "f.zarr", "f.CSV", "f.json", "f", "f-0.5"):
        assert cli(f"search {GRID} -o {name}").status == 0
    costs = xr.load_dataset("f.nc").cost.values
    assert len(costs) == 2
    for name in ("f.zarr", "f", "f-0.5"):
        engine = "zarr" if name == "f.zarr" else "netcdf4"
        assert xr.load_dataset(name, engine=engine).cost.values.tolist() == costs.tolist()
    assert pd.read_csv("f.CSV").cost.tolist() == pytest.approx(costs)
    assert [row["cost"] for row in json.loads(Path("f.json").read_text())] == pytest.approx(costs)
    assert sweep.evaluate("f.CSV").cost.values == pytest.approx(costs)


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        (f"run {GRID}", "mine.csv", "not written as .csv. End the name in .nc for NetCDF or .zarr"),
        (f"search {GRID}", "mine.xlsx", "not written as .xlsx"),
        (f"run {GRID}", "mine.nc", "not a NetCDF file, and would be lost"),
        (f"search {GRID}", "mine", "not a NetCDF file, and would be lost"),
        (f"run {GRID}", "mine.zarr", "not a Zarr store, and would be lost"),
        ("plan fleet.toml", "mine.txt", "not written as .txt"),
        ("calibrate runs.csv", "mine.csv", "End the name in .json"),
    ],
)
def test_a_file_of_another_kind_is_left_alone(cli, command, name, cause):
    Path(name).write_text(MINE)
    status, _, errors = cli(f"{command} -o {name}")
    assert (status, cause in errors) == (2, True), errors
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: MINE}


def test_a_folder_that_is_no_zarr_store_is_left_alone():
    Path("mine.zarr").mkdir()
    Path("mine.zarr/notes.txt").write_text(MINE)
    with pytest.raises(sweep.SweepError, match="not a Zarr store"):
        sweep.run(model="Qwen3-32B", hardware="b200", out="mine.zarr")


def test_every_command_reads_a_zarr_store_as_it_reads_netcdf(cli):
    printed = {}
    for suffix in ("nc", "zarr"):
        lines = [
            f"run {GRID} -o r.{suffix}",
            f"pareto r.{suffix} -o f.{suffix}",
            f"evaluate f.{suffix}",
            f"explain r.{suffix} --point 1",
            f"export f.{suffix} --point 1",
            f"search r.{suffix}",
            f"report r.{suffix}",
        ]
        outcomes = [cli(line) for line in lines]
        assert [outcome.status for outcome in outcomes] == [0] * len(lines)
        printed[suffix] = [re.sub(r"\.nc|\.zarr", "", outcome.out) for outcome in outcomes]
    assert printed["zarr"] == printed["nc"]
