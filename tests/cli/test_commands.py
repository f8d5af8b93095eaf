"""The commands, run as a user runs them."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.cli import app
from sweep.grid.grid import load_grid
from sweep.grid.source import shipped_grids

COMMANDS = [command.name for command in app.registered_commands]
HOSTILE = "=[red]chip\x1b[2J"
GRID = """
title = "Small \\u001b[31mand quick"
[settings]
model = ["Llama-3.1-8B-Instruct", "Llama-3.3-70B-Instruct"]
hardware = ["h100-sxm", "mi355x", "=[red]chip\\u001b[2J"]
precision = ["native", "bf16", "fp8"]
shard = ["tp1", "tp2", "tp3"]
batch = [1, 4, 16, 64, 256]
[hardware."=[red]chip\\u001b[2J"]
like = "b200"
memory_bandwidth = "2x"
price = 30
"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    path = tmp_path_factory.mktemp("grid") / "my grid=1,2.toml"
    path.write_text(GRID)
    return path


@pytest.fixture(scope="module")
def result(grid):
    path = grid.with_name("result.nc")
    sweep.run(grid, out=path).close()
    return path


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def table_rows(text):
    lines = text.split("\n")
    start = next(at for at, line in enumerate(lines) if line.startswith("──")) + 1
    return [line.split() for line in lines[start : lines.index("", start)]]


def in_a_process(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], text=True, timeout=300, **options)


def test_every_public_function_but_two_has_a_command():
    functions = {name for name in sweep.__all__ if name.islower() and name != "__version__"}
    assert set(COMMANDS) == functions - {"function", "plot"} | {"list", "init"}


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys; from sweep.cli import run_command\n"
        f"for words in [[name, '--help'] for name in {COMMANDS}] + [['--help'], ['--version']]:\n"
        "    assert run_command(words) == 0\n"
        "assert not {'jax', 'xarray', 'pandas', 'numpy'} & set(sys.modules)"
    )
    done = in_a_process("-c", script, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"sweep {sweep.__version__}\n")


def test_a_closed_pipe_and_an_unwritable_cache_are_silent(tmp_path):
    (tmp_path / "file").touch()
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "file")}
    done = in_a_process(
        "-m", "sweep", "list", "grids", stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_an_interrupt_leaves_no_traceback(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sweep.run", interrupted)
    status, _, err = cli("run model=Qwen3-8B hardware=l4")
    assert (status, err.strip()) == (130, "")


def test_ctrl_c_that_lands_in_a_callback_still_stops_the_command():
    """JAX has a callback at every garbage collection, and Python drops what a callback raises."""
    program = """if True:
        import signal, sys, time
        from sweep.cli import process

        class Interrupted:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        def command():
            Interrupted()
            for _ in range(200):
                time.sleep(0.1)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
        process.take_over()
        sys.exit(process.exit_status(command))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_run_names_the_file_after_the_grid_and_fits_a_screen(cli, grid):
    status, out, err = cli("run", grid)
    assert status == 0
    assert "Wrote outputs/my grid=1,2.nc" in err
    assert "warning" not in err
    assert len(out.split("\n")) <= 42
    assert max(map(len, out.split("\n"))) <= 120
    with xr.open_dataset("outputs/my grid=1,2.nc") as ds:
        failed = int((ds.status != 0).sum())
    # Neither model's heads divide by 3, and that is a third of the grid.
    assert f"270 configurations; {failed} cannot run: 90 shard_not_possible" in out
    assert "gpqa-diamond" in out
    assert "Estimates: mi355x price" in out
    assert "sweep export 'outputs/my grid=1,2.nc' --point N" in out


def test_the_table_runs_from_cheapest_to_fastest_without_ties(cli, result):
    front = sweep.pareto(result)
    numbers = [int(row[0]) for row in table_rows(cli("pareto", result).out)]
    shown = front.isel(point=numbers)
    assert shown.cost[0] == front.cost.min()
    assert shown.speed[-1] == front.speed.max()
    assert shown.quality.max() == front.quality.max()
    assert np.all(np.diff(shown.speed) > 0)


def test_labels_stay_text(cli, result):
    table, sheet = cli("pareto", result).out, cli("pareto --format csv", result).out
    assert "\x1b" not in table + sheet
    assert "=[red]chip\\x1b[2J" in table
    assert "'=[red]chip\\x1b[2J" in {row["hardware"] for row in rows_of(sheet)}


def test_json_is_strict_and_holds_every_digit_of_every_point(cli, result):
    rows = json.loads(cli("pareto --format json", result).out, parse_constant=pytest.fail)
    front = sweep.pareto(result)
    assert np.array_equal(np.float32([row["cost"] for row in rows]), front.cost)
    assert HOSTILE in {row["hardware"] for row in rows}
    assert {(row["status"], row["quality_basis"]) for row in rows} == {("ok", "thinking off")}


def test_a_csv_front_feeds_back_into_evaluate(cli, result):
    sheet = cli("pareto --format csv hardware=H100-SXM,mi355x", result).out
    Path("front.csv").write_text(sheet)
    status, out, err = cli("evaluate front.csv --format csv")
    assert (status, err) == (0, "")
    before, after = ([float(row["cost"]) for row in rows_of(text)] for text in (sheet, out))
    assert after == pytest.approx(before, rel=1e-4)
    assert "shard_not_possible" in cli("evaluate front.csv shard=tp3").out


def test_a_result_repeats(cli, result):
    assert cli("run -o again.nc", result).status == 0
    with xr.open_dataset(result) as first, xr.open_dataset("again.nc") as second:
        xr.testing.assert_equal(first, second)


def test_an_input_is_never_overwritten(cli, result):
    before = result.read_bytes()
    status, _, err = cli("pareto", result, "-o", result)
    assert (status, result.read_bytes()) == (2, before)
    assert "is the input too" in err


def test_an_empty_front_exits_1_and_says_why(cli, result):
    status, out, err = cli("pareto --subject-to 'speed >= 1e9' --format json", result)
    assert (status, json.loads(out)) == (1, [])
    assert "speed >= 1e9" in err
    assert err.count("\n") == 1


def test_the_printed_export_command_finds_the_printed_point(cli, result):
    out = cli(
        "pareto --maximize throughput --minimize chips --subject-to hardware==mi355x", result
    ).out
    row = table_rows(out)[0]
    command = out[out.index("sweep export") :].replace("--point N", f"--point {row[0]}")
    status, script, _ = cli(command.removeprefix("sweep "))
    assert status == 0
    assert "× mi355x as" in script
    assert f"Predicted: {float(row[row.index('off') - 3]):g} tokens/s" in script


def test_a_result_remembers_the_goals_that_run_was_given(cli, grid):
    out = cli("run -o mine.nc --minimize cost --subject-to 'speed >= 50'", grid).out
    (row,) = table_rows(out)
    found = json.loads(cli("explain mine.nc --point 0 --format json").out)
    assert found["results"]["speed"] == pytest.approx(float(row[1]), rel=0.01)
    assert "sweep export mine.nc --point N" in out
    assert "Front of least cost: " in cli("pareto mine.nc --subject-to ''").out
    assert "--point N" in cli("export mine.nc").err


@pytest.mark.parametrize("command", ["run", "search"])
def test_a_group_without_a_point_is_named(cli, grid, command):
    out = cli(f"{command} --per hardware --subject-to 'hardware != mi355x'", grid).out
    assert "No point for hardware=mi355x." in out


def test_report_goes_beside_the_result(cli, result):
    assert cli("report", result).status == 0
    assert "<html" in result.with_suffix(".html").read_text()[:500]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run bacth=1", "Did you mean 'batch'"),
        ("run model=Qwen3-8B", "hardware is not set"),
        ("run model=Qwen3-8B hardware=h100", "Did you mean"),
        ("run model=Qwen3-8B hardware=l4 --subject-to ttft", "not a constraint"),
        ("run model=Qwen3-8B hardware=l4 --minimize price", "unknown name 'price'"),
        ("run model=Qwen3-8B hardware=l4 hardware_memory=80", 'a unit, such as "80 GB"'),
        ("run absent.toml", "absent.toml: cannot be read"),
        ("run grids/fast-modes.toml", "sweep init fast-modes"),
        ("size requests.csv", "Give a request log as workload=requests.csv"),
        ("replay requests.jsonl.gz", "workload=requests.jsonl.gz"),
        ("run model=llama-3.3-70b hardware=l4", "Did you mean 'Llama-3.3-70B-Instruct'?"),
        ("run hardware=l4", 'Add model="Qwen3-32B"'),
        ("pareto", "no file is given"),
        ("pareto absent.nc", "no such file"),
        ("explain model=Qwen3-8B hardware=l4 batch=1,2", "batch has several values"),
        ("export --point 1", "--point needs a file"),
        ("calibrate", "no file is given"),
        ("list modles", "Did you mean 'models'"),
        ("list --format csv", "needs a topic"),
        ("init fast-mode", "Did you mean 'fast-modes'"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, line, words):
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert not Path("outputs").exists()


def test_init_writes_a_grid_and_never_overwrites(cli):
    assert "sweep run grids/fast-modes.toml" in cli("init fast-modes").out
    assert cli("init fast-modes").status == 0
    path = Path("grids/fast-modes.toml")
    assert path.read_text() == shipped_grids()["fast-modes"].read_text()
    path.write_text("mine")
    assert cli("init fast-modes").status == 2
    assert path.read_text() == "mine"
    assert "fast-modes" in cli("init").out


def test_the_main_grid_has_a_million_configurations():
    grid = load_grid(shipped_grids()["fast-modes"])
    assert grid.size >= 10**6
    assert set(grid.dimensions) == {
        "model", "hardware", "precision", "kv_precision", "shard", "batch", "decoding"
    }  # fmt: skip


@pytest.mark.parametrize(
    "topic", ["models", "hardware", "settings", "results", "benchmarks", "grids"]
)
def test_a_listing_fits_80_columns_and_has_the_same_rows_in_each_format(cli, monkeypatch, topic):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(f"list {topic}").out
    assert max(map(len, text.split("\n"))) <= 80
    names = [next(iter(row.values())) for row in rows_of(cli(f"list {topic} --format csv").out)]
    records = json.loads(cli(f"list {topic} --format json").out, parse_constant=pytest.fail)
    assert names == [next(iter(row.values())) for row in records]
    assert all(f"\n{name} " in text for name in names)
    assert names[0] in cli("list").out


def test_the_list_of_chips_marks_estimates_and_gives_sources(cli):
    lines = {line.split()[0]: line for line in cli("list hardware").out.split("\n") if line}
    assert "~" in lines["h20"]
    assert "~" not in lines["h100-sxm"]
    assert all(row["sources"] for row in rows_of(cli("list hardware --format csv").out))


MEASURED = "model,hardware,shard,batch,TPOT (ms)\n" + "".join(
    f"Qwen3-8B,h100-sxm,tp1,{batch},{tpot}\n" for batch, tpot in [(1, 14), (8, 16), (32, 22)]
)


def test_validate_prints_the_errors_and_draws_them(cli):
    Path("measured.csv").write_text(MEASURED)
    rows = rows_of(cli("validate measured.csv --format csv").out)
    bias = np.median([float(row["tpot"]) / float(row["measured_tpot"]) - 1 for row in rows])
    status, out, _ = cli("validate measured.csv -o plot.html")
    assert status == 0
    assert table_rows(out)[0][:4] == ["tpot", "3", "100.0%", f"{bias:+.1%}"]
    assert "predicted tpot against measured" in out
    assert "plotly" in Path("plot.html").read_text()


@pytest.mark.slow
def test_calibrate_prints_the_error_before_and_after(cli):
    Path("measured.csv").write_text(MEASURED)
    status, out, _ = cli("calibrate measured.csv engine=vllm -o cal.json")
    saved = json.loads(Path("cal.json").read_text())
    assert status == 0
    assert f"{saved['error_before']:.1%} before, {saved['error_after']:.1%} after" in out


@pytest.mark.slow
def test_search_gives_the_front_of_run(cli, grid, result):
    found, stored = (rows_of(cli(f"{name} --format csv", path).out) for name, path in
                     (("search", grid), ("pareto", result)))  # fmt: skip
    assert sorted(float(row["cost"]) for row in found) == pytest.approx(
        sorted(float(row["cost"]) for row in stored), rel=1e-5
    )


@pytest.mark.slow
def test_run_without_the_goals_variables_still_writes(cli):
    status, out, err = cli("run model=Qwen3-8B hardware=l4 batch=1,2 --variables max_batch")
    assert (status, out) == (0, "")
    assert "No front" in err
    with xr.open_dataset("outputs/sweep.nc") as ds:
        assert list(ds.data_vars) == ["max_batch"]


@pytest.mark.slow
def test_compose_shows_a_line_for_each_role(cli):
    status, out, _ = cli("compose chair_batch=1,16", shipped_grids()["council"])
    chairs = [row for row in table_rows(out) if "chair" in row]
    assert status == 0
    assert len(table_rows(out)) == 4 * len(chairs)
    assert {row[-1] for row in chairs} <= {"1", "16"}
    assert {row[-2] for row in chairs} <= {"tp2", "tp8"}


@pytest.mark.slow
def test_plan_adds_up_its_tiers(cli):
    rows = rows_of(cli("plan --format csv", shipped_grids()["fleet"]).out)
    chips = sum(float(row["chips"]) for row in rows)
    out = cli("plan", shipped_grids()["fleet"]).out
    assert f"In all: {chips:.0f} chips" in out
    header = next(line for line in out.split("\n") if line.startswith("tier ")).split()
    assert len(header) == len(set(header))
    for tier in {row["tier"] for row in rows}:
        main = max((row for row in rows if row["tier"] == tier), key=lambda r: float(r["demand"]))
        note = next(line for line in out.split("\n") if line.startswith(f"{tier}:"))
        assert f"on {main['hardware']} " not in note


def test_a_table_without_a_needed_column_is_named(cli):
    Path("rows.csv").write_text("model,batch\nQwen3-8B,4\n")
    assert "rows.csv, line 2: hardware is not set. Add a column" in cli("evaluate rows.csv").err


@pytest.mark.parametrize("command", ["run", "search"])
def test_the_printed_commands_settle_a_choice(cli, command):
    rivals = "model=Qwen3-8B hardware=h100-sxm,h200-sxm batch=8"
    cli(f"{command} {rivals} --maximize speed --per hardware -o rivals.nc")
    before, again = cli("compare rivals.nc --format json").out, cli("compare rivals.nc").out
    again = again.strip().split("\n")[-1].strip()
    assert again in cli("compare rivals.nc calibration=calibration.json").err

    # The H200, faster on paper, proves the slower.
    speeds = {row["hardware"]: row["speed"] for row in json.loads(before)}
    assert speeds["h200-sxm"] > speeds["h100-sxm"]
    h100 = 1 / speeds["h100-sxm"]
    Path("runs.csv").write_text(f"hardware,tpot\nh100-sxm,{0.85 * h100}\nh200-sxm,{h100}\n")
    cli("calibrate runs.csv model=Qwen3-8B batch=8 -o calibration.json")
    assert cli(again.removeprefix("sweep ")).status == 0
    after = json.loads(cli("compare rivals-calibrated.nc --format json").out)
    assert max(after, key=lambda row: row["chance_best"])["hardware"] == "h100-sxm"


def test_the_list_of_commands_cuts_no_summary_short(cli):
    assert "...\n" not in cli("--help").out.partition("Commands:")[2]
