import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sweep
from sweep.grid.goals import parse_constraint
from sweep.grid.grid import load_grid
from sweep.grid.settings import SETTINGS
from sweep.grid.shards import parse_layout
from sweep.grid.units import UNITS, quantity

CLEAN = """title = "Café"
[settings]
model = "Qwen3-8B"
hardware = ["h100-sxm", "next"]
batch = { min = 1, max = 8, count = 4, log = true }

[hardware.next]
like = "b200"
memory_bandwidth = "12 TB/s"
memory = "2x"

[goals]
subject_to = ["ttft <= 2 s"]
"""


def labels(name, value):
    return load_grid(None, {name: value}).axes[name].labels


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("80 GiB", "bytes", 85_899_345_920),
        ("81,920 MiB", "bytes", 85_899_345_920),
        ("80gb", "bytes", 80e9),
        ("400 Gb/s", "bytes/s", 50e9),
        ("3.35 tb/s", "bytes/s", 3.35e12),
        ("500 ms", "s", 0.5),
        ("5 µs", "s", 5e-6),
        ("989 TFLOPS", "FLOP/s", 989e12),
        ("1 MW", "W", 1e6),
        ("$2.50/h", "$/h", 2.5),
        ("2 USD per hour", "$/h", 2),
        ("85 %", "1", 0.85),
        ("8k", "tokens", 8000),
    ],
)
def test_units(text, unit, expected):
    assert quantity(text, unit) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("batch", {"min": 1, "max": 4, "count": 9, "log": True}, [1, 2, 3, 4]),
        ("offload", {"min": 0, "max": 0.3, "step": 0.1}, [0, 0.1, 0.2, 0.3]),
        ("hardware_price", {"min": "1x", "max": "2x", "count": 3}, ["1x", "1.5x", "2x"]),
        ("shard", {"tp": [1, 4], "pp": [1, 2], "max_chips": 4}, ["tp1", "pp2", "tp4"]),
        ("shard", {"dp": [1, 2], "ep": [1, 2]}, ["tp1", "dp2", "dp2-ep2"]),
        ("shard", ["EP8 TP8", "tp8-ep8", "tp1-pp1", "ppauto"], ["tp8-ep8", "tp1", "ppauto"]),
        ("hardware", ["H100 SXM", "h100-sxm"], ["h100-sxm"]),
        ("model", "qwen/qwen3-32b", ["Qwen3-32B"]),
        ("engine", ["TensorRT-LLM", "vLLM"], ["trtllm", "vllm"]),
    ],
)  # fmt: skip
def test_axes_get_canonical_labels(name, value, expected):
    assert labels(name, value) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bacth": 4}, "Did you mean 'batch'"),
        ({"tp": 4}, 'shard = "tp4"'),
        ({"precision": "fp9"}, "precision: .*Did you mean 'fp8'"),
        ({"batch": 0}, "batch: 0 is out of range"),
        ({"batch": True}, "batch: True is not a number"),
        ({"batch": float("nan")}, "batch: .*not a finite number"),
        ({"batch": []}, "batch: the list is empty"),
        ({"batch": range(1, 10**12)}, "limit of 1,000,000"),
        ({"batch": {"min": 1, "max": 1e6, "step": 1e-9}}, "limit of 1,000,000"),
        ({"batch": {"min": 8, "max": 1, "count": 2}}, "Swap them"),
        ({"batch": {"min": 1, "max": 8}}, "is an interval"),
        ({"hardware_memory": "80 ms"}, "hardware_memory: 'ms' is not a unit"),
        ({"task_steps": 3, "task_deadline": 1}, "Say which you mean"),
        ({"hardware_price": "owned"}, "no cost of ownership is known for l4"),
        ({"variables": "task_time"}, "exists only with task"),
        ({"model": None}, "model is not set"),
    ],
)
def test_bad_settings_get_one_clear_error(given, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.run(**{"model": "gpt2", "hardware": "l4"} | given)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count = 4", "cuont = 4", r"line 5: batch: .*Did you mean 'count'"),
        ('"12 TB/s"', '"12 W"', "line 9: memory_bandwidth: 'W' is not a unit"),
        ("[goals]", "[gaols]", "line 12: .*Did you mean 'goals'"),
        ('"Qwen3-8B"', "Qwen3-8B", "line 3.*in quotes"),
        ("ttft <= 2 s", "__import__('os')", "is not a constraint"),
    ],
)
def test_errors_in_a_file_name_the_line(tmp_path, old, new, message):
    (tmp_path / "grid.toml").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(sweep.SweepError, match=f"grid.toml.*{message}"):
        load_grid(tmp_path / "grid.toml")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace('"b200"', "“B200”").replace("[settings]", "[Settings]").encode(),
    ],
)
def test_a_grid_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "my grid é.toml").write_bytes(saved)
    grid = load_grid(tmp_path / "my grid é.toml")
    chip = grid.axes["hardware"].values[1]
    assert (grid.title, grid.shape, grid.axes["batch"].labels) == ("Café", (2, 4), [1, 2, 4, 8])
    assert (chip.memory_bandwidth, chip.memory) == (12e12, 2 * 192_265_846_784)


def test_paths_start_from_the_grid_and_results_outlive_them(tmp_path):
    config = tmp_path / "models" / "mine" / "config.json"
    config.parent.mkdir(parents=True)
    config.write_text(
        '{"model_type": "llama", "hidden_size": 512, "intermediate_size": 1024, "vocab_size": 1000,'
        ' "num_hidden_layers": 4, "num_attention_heads": 8, "max_position_embeddings": 4096}'
    )
    text = CLEAN.replace('"Qwen3-8B"', '["models/mine/config.json", "half"]')
    text += '[model.half]\nlike = "Qwen3-8B"\nnum_hidden_layers = 18\nquality = 0.5\n'
    (tmp_path / "grid.toml").write_text(text, encoding="utf-8")
    first = sweep.run(tmp_path / "grid.toml", shard="tp1", out=tmp_path / "first.nc")
    config.unlink()
    assert list(first.model.values) == ["models/mine/config.json", "half"]
    assert first.parameters[0] == 4 * (4 * 512**2 + 3 * 512 * 1024 + 1024) + 2 * 512_000 + 512
    assert first.quality[1] == 0.5
    assert sweep.run(tmp_path / "first.nc").equals(first)


def test_an_empty_cell_is_the_default_and_a_slip_is_named():
    table = {"model": "Qwen3-8B", "hardware": "b200", "shard": "tp1", "bacth": 4, "note": "x"}
    with pytest.warns(sweep.SweepWarning, match="'bacth'.*'batch'"):
        found = sweep.evaluate(
            table | {"input_tokens": [None, 1024], "hardware_price": [None, 6.97]}
        )
    assert found.cost[0] == found.cost[1]


def test_a_bad_cell_is_named_by_its_line(tmp_path):
    (tmp_path / "rows.csv").write_text("model,hardware,batch\ngpt2,l4,1\n\ngpt2,l4,-3\n")
    with pytest.raises(sweep.SweepError, match=r"rows.csv, line 4: batch: -3 is out of range"):
        sweep.evaluate(tmp_path / "rows.csv")


texts = st.text() | st.from_regex(r"[-+$ ]?[\d.,_e]{0,8} ?[a-zA-Z/%$]{0,5}", fullmatch=True)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
keys = st.sampled_from(["min", "max", "count", "step", "log", "tp", "pp", "ep", "max_chips"])
small = st.integers(-1, 9)
values = (
    scalars | st.lists(scalars, max_size=3) | st.dictionaries(keys, small | scalars, max_size=4)
)
offline = [name for name in SETTINGS if name not in ("model", "decoding_draft")]


@settings(max_examples=600)
@given(st.sampled_from(offline), values)
@pytest.mark.filterwarnings("ignore:.* is read as ")
def test_any_value_gives_a_grid_that_round_trips_or_a_sweep_error(name, value):
    try:
        grid = load_grid(None, {name: value})
    except sweep.SweepError:
        return
    again = load_grid(grid.document())
    assert again.document()["settings"] == grid.document()["settings"]


@given(texts | st.from_regex(r"((tp|pp|dp|ep)(\d{1,7}|auto)-?){1,4}", fullmatch=True))
def test_any_shard_label_round_trips_or_is_a_sweep_error(text):
    try:
        layout = parse_layout(text)
    except sweep.SweepError:
        return
    assert parse_layout(layout.label) == layout


@given(texts, st.sampled_from(["<=", ">", "=", "≥", "", "<>"]), texts, st.sampled_from(list(UNITS)))
def test_any_constraint_is_finite_or_a_sweep_error(name, sign, value, unit):
    for text in (name + sign + value, "cost" + sign + value):
        with contextlib.suppress(sweep.SweepError):
            assert abs(parse_constraint(text).limit(unit)) < float("inf")


def test_a_range_of_tokens_comes_out_whole():
    grid = load_grid({"input_tokens": {"min": 100, "max": 1000, "count": 3, "log": True}})
    assert grid.axes["input_tokens"].labels == [100, 316, 1000]


def test_a_grid_pasted_with_its_fence_says_so(tmp_path):
    path = tmp_path / "grid.toml"
    path.write_text('```toml\nmodel = "Qwen3-8B"\n```\n')
    with pytest.raises(sweep.SweepError, match="Markdown fence"):
        load_grid(path)


@pytest.mark.parametrize("form", ["{key} = 1", "[{key}]", "x = {{ {key} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"a.b" '])
def test_a_key_of_many_parts_is_refused_before_it_is_parsed(tmp_path, monkeypatch, form, part):
    (tmp_path / "grid.toml").write_text(form.format(key=".".join([part] * 20_000)))
    monkeypatch.setattr("tomllib.loads", lambda text: pytest.fail("parsed"))
    with pytest.raises(sweep.SweepError, match="nested deeper than the limit of 32"):
        load_grid(tmp_path / "grid.toml")
