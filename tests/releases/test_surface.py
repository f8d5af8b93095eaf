"""A program written against a release keeps working: nothing in its public surface goes away."""

import json
from pathlib import Path

import pytest

import sweep
from tools.record_release import TOPICS, arguments, flags

RELEASES = sorted(Path(__file__).parent.glob("*/surface.json"))
POINT = {"model": "Qwen3-8B", "hardware": "h100-sxm"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.parent.name)
def surface(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


def words(text):
    return [word for word in (text or "").split(", ") if word]


def test_every_name_is_still_public(surface):
    assert set(surface["names"]) <= set(sweep.__all__)
    assert issubclass(sweep.SweepError, ValueError)
    assert issubclass(sweep.SweepWarning, UserWarning)
    assert set(surface["explanation"]) <= set(dir(sweep.explain(**POINT)))


def test_every_argument_keeps_its_name_place_and_default(surface):
    for name, old in surface["functions"].items():
        new = arguments(getattr(sweep, name))
        positional = [one for one in old if one[1] == "POSITIONAL_OR_KEYWORD"]
        assert new[: len(positional)] == positional, name
        assert all(one in new for one in old), name
        assert all(one[2] is not None for one in new if one not in old and "VAR" not in one[1])


def test_every_command_keeps_its_flags(surface, cli):
    for name, old in surface["flags"].items():
        assert set(old) <= set(flags(cli(f"{name} --help").out)), name


@pytest.mark.parametrize("topic", TOPICS)
def test_every_listed_entry_keeps_its_unit_words_codes_and_range(surface, topic, cli):
    rows = {row[TOPICS[topic]]: row for row in json.loads(cli(f"list {topic} --format json").out)}
    assert surface[topic].keys() <= rows.keys()
    for name, old in surface[topic].items():
        new = rows[name]
        assert (new.get("unit") or None, new.get("id")) == (old.get("unit"), old.get("id")), name
        assert set(words(old.get("words"))) <= set(words(new.get("words"))), name
        # Files store a flag's position, so new meanings go at the end.
        codes = words(old.get("flags"))
        assert words(new.get("flags"))[: len(codes)] == codes, name
        if "max" in old:
            assert new["min"] <= old.get("min", 0) <= old["max"] <= new["max"], name


def test_every_catalogue_id_runs_and_every_result_is_given(surface):
    ds = sweep.run(
        model=list(surface["models"]),
        hardware=list(surface["hardware"]),
        task="agent",
        request_rate=0.01,
    )
    assert ds.model.values.tolist() == list(surface["models"])
    assert ds.hardware.values.tolist() == list(surface["hardware"])
    assert surface["results"].keys() <= ds.data_vars.keys()
    assert (ds.status == 0).any("model").all()
