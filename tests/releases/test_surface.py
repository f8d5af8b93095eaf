"""A program written against a release keeps working: nothing in its public surface goes away."""

import json
from pathlib import Path

import pytest

import sweep
from sweep.dataset.results import A_CHANGED_SHAPE, FUNCTIONS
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


def results_that_need(surface, *needs):
    return {name for name, old in surface["results"].items() if old.get("needs") in needs}


def test_every_catalogue_id_runs_and_every_result_is_given(surface):
    ds = sweep.run(
        model=list(surface["models"]),
        hardware=list(surface["hardware"]),
        task="agent",
        request_rate=0.01,
    )
    assert ds.model.values.tolist() == list(surface["models"])
    assert ds.hardware.values.tolist() == list(surface["hardware"])
    elsewhere = results_that_need(surface, A_CHANGED_SHAPE, *FUNCTIONS)
    assert surface["results"].keys() - elsewhere <= ds.data_vars.keys()
    assert (ds.status == 0).any("model").all()


@pytest.mark.parametrize("surface", RELEASES[1:], ids=lambda path: path.parent.name, indirect=True)
def test_results_that_a_plain_run_lacks_are_still_given(surface):
    traffic = {**POINT, "workload": "chat", "subject_to": "ttft_p99 <= 2 s"}
    sized = sweep.size(**traffic, batching="disaggregated")
    for needs, ds in {
        A_CHANGED_SHAPE: sweep.run(**POINT, model_layers=18),
        "replay": sweep.replay(**traffic, batch=64, requests=True),
        "size": sized,
        "compare": sweep.compare(sized),
    }.items():
        assert set() < results_that_need(surface, needs) <= ds.data_vars.keys(), needs
