import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep import SweepError
from sweep.cli.arguments import read_arguments


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("batch=8", "8"),
        ("batch=1,8,64", ["1", "8", "64"]),
        ("batch=8,", ["8"]),
        ("batch=[1, 8]", [1, 8]),
        ("precision=[bf16, fp8]", ["bf16", "fp8"]),
        ("Hardware-Memory=80 GiB", "80 GiB"),
        ("hardware_memory=80GiB, 96GiB", ["80GiB", "96GiB"]),
        ("hardware_watts=500,700W", ["500", "700W"]),
        ("input_tokens=512,8k", ["512", "8k"]),
        ("offload=0,0.5", ["0", "0.5"]),
        ("task_tool_time=0,500ms", ["0", "500ms"]),
        ("batch={min=1,max=64,count=7,log=true}", {"min": 1, "max": 64, "count": 7, "log": True}),
        ("shard={tp=[1,2],max_chips=8}", {"tp": [1, 2], "max_chips": 8}),
        ('model=["a,b/config.json", "Qwen3-8B"]', ["a,b/config.json", "Qwen3-8B"]),
        ("calibration=a,b=c.json", "a,b=c.json"),
    ],
)
def test_values(word, expected):
    assert list(read_arguments([word]).settings.values()) == [expected]


def test_paths_that_exist_are_taken_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "batch=8.toml").touch()
    (tmp_path / "[v2] a,b=c").mkdir()
    found = read_arguments(["batch=8.toml", "model=[v2] a,b=c"])
    assert found == (["batch=8.toml"], {"model": "[v2] a,b=c"})


def test_a_role_may_stand_before_a_setting():
    words = ["chief_planner_batch=1,8", "planner_calls=3", "fast_calibration=a,b.json"]
    assert list(read_arguments(words, of_parts=True).settings.values()) == [
        ["1", "8"],
        "3",
        "a,b.json",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["input_tokens=1,024"], "a comma separates values"),
        (["hardware_memory=80,96 GiB"], "only the last has a unit"),
        (["task_deadline=1,5 ms"], "only the last has a unit"),
        (["batch=min=1", "batch=max=64"], "given twice"),  # {min=1,max=64} after the shell
        (["batch="], "the value is empty"),
        (["batch={min=1"], "not a TOML array or table"),
        (["batch=[1]\nother=2"], "not a TOML array or table"),
        (["batch=" + "[" * 5000], "nested deeper"),
        (["maximize=speed"], "Write --maximize"),
        (["tp=4"], "part of the setting shard"),
        (["grid.toml", "batch", "=", "8"], "not name=value"),
    ],
)
def test_slips_are_named(words, message):
    with pytest.raises(SweepError, match=message):
        read_arguments(words).optional_file()


@given(
    st.sampled_from(["batch=", "model=", "hardware_memory=", "shard=", ""]),
    st.text("019.,=[]{}\"' GBex~/\0\n", max_size=12),
)
def test_any_word_is_read_or_refused(name, text):
    with contextlib.suppress(SweepError):
        found = read_arguments([name + text])
        assert len(found.files) + len(found.settings) == 1
