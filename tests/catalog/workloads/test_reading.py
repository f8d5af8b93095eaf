import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sweep
from sweep.catalog.workloads import reading
from sweep.catalog.workloads.reading import read_log
from sweep.io.tables import delimited

SECONDS, INPUTS, OUTPUTS = [0, 1.5, 90], [100, 2000, 30], [10, 20, 300]
START = pd.Timestamp("2026-03-25 11:59:00", tz="UTC")
DATES = START + pd.to_timedelta(SECONDS, unit="s")
PLAIN = pd.DataFrame({"arrival": SECONDS, "input_tokens": INPUTS, "output_tokens": OUTPUTS})


def is_the_plain_log(log):
    rows = log.arrival.tolist(), log.input_tokens.tolist(), log.output_tokens.tolist()
    return rows == (approx(SECONDS, abs=1e-6), INPUTS, OUTPUTS)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="log.csv"):
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_log(Path(name))

    return read


EPOCH = START.timestamp() + np.array(SECONDS)
TIMES = {
    "seconds from anywhere": ("t", np.add(SECONDS, 7200)),
    "a unit in the header": ("arrival_time_ms", np.multiply(SECONDS, 1000)),
    "minutes": ("Arrival (min)", np.divide(SECONDS, 60)),
    "units in the cells": ("time", ["0", "1500 ms", "90 s"]),
    "epoch seconds": ("created", EPOCH),
    "epoch milliseconds": ("timestamp", (EPOCH * 1e3).astype(int)),
    "epoch nanoseconds": ("ts", (EPOCH * 1e3).astype(int) * 10**6),
    "a clock": ("time", DATES.strftime("%H:%M:%S.%f")),
    "ISO": ("timestamp", [date.isoformat() for date in DATES]),
    "zones": ("start_time", ["2026-03-25T12:59+01:00", "2026-03-25T11:59:01.5Z", DATES[2]]),
    "BigQuery": ("timestamp", DATES.strftime("%Y-%m-%d %H:%M:%S.%f UTC")),
    "logging": ("time", DATES.strftime("%Y-%m-%d %H:%M:%S,%f")),
    "day first": ("Date", DATES.strftime("%d/%m/%Y %H:%M:%S.%f")),
    "dots": ("Date", DATES.strftime("%d.%m.%y %H:%M:%S.%f")),
    "month first": ("Date", DATES.strftime("%m/%d/%Y %I:%M:%S.%f %p")),
    "either first, on one day": ("time", DATES.strftime("03/04/%Y %H:%M:%S.%f")),
    "a month's name": ("time", DATES.strftime("%d %b %Y %H:%M:%S.%f")),
}


@pytest.mark.parametrize("form", TIMES)
def test_times_in_any_usual_form_and_any_order(read, form):
    header, times = TIMES[form]
    frame = PLAIN.drop(columns="arrival").assign(**{header: times})
    assert is_the_plain_log(read(frame.iloc[[2, 0, 1]].to_csv(index=False)))


def test_a_date_may_have_a_column_of_its_own(read):
    rows = "2026-03-26,00:00:10,1,1\n2026-03-25,23:59:50,1,1\n"
    assert read(f"date,time,isl,osl\n{rows}").arrival.tolist() == [0, 20]


@pytest.mark.parametrize("arrival", [DATES, DATES.tz_localize(None), DATES - START, list(DATES)])
def test_a_frame_may_hold_dates_or_durations(arrival, tmp_path):
    frame = PLAIN.assign(arrival=arrival)
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, frame.set_index("arrival"), tmp_path / "log.parquet"):
        assert is_the_plain_log(read_log(source))


ROWS = list(zip(SECONDS, INPUTS, OUTPUTS, strict=True))
DOCUMENTS = {
    "records": PLAIN.to_dict("records"),
    "columns": PLAIN.to_dict("list"),
    "pandas": PLAIN.to_dict(),
    "vLLM": {
        "completed": 3,
        "total_input_tokens": 2130,
        "start_times": [*np.add(SECONDS, 5e5), 5e5],
        "input_lens": [*INPUTS, 7],
        "output_lens": [*OUTPUTS, 0],
        "errors": ["", "", "", "timed out"],
    },
    "GuideLLM": {
        "benchmarks": [
            {
                "requests": {
                    "successful": [
                        {"request_start_time": t, "prompt_tokens": i, "output_tokens": o}
                        for t, i, o in ROWS
                    ]
                }
            }
        ]
    },
    "inference-perf": [
        {"start_time": t, "info": {"input_tokens": i, "output_tokens": o}, "error": None}
        for t, i, o in ROWS
    ],
}
LINES = {
    "OpenAI": [
        {"created": 1.7e9 + t, "usage": {"prompt_tokens": i, "completion_tokens": o}}
        for t, i, o in ROWS
    ],
    "Anthropic": [
        {"time": t, "input_tokens": i - 20, "output_tokens": o}
        | {"cache_read_input_tokens": 15, "cache_creation_input_tokens": 5}
        for t, i, o in ROWS
    ],
    "AIPerf": [
        {"metadata": {"request_start_ns": 1}, "error": {"code": 429, "message": "Too many"}},
        *(
            {
                "metadata": {"request_start_ns": int(1e12 + t * 1e9)},
                "metrics": {
                    "input_sequence_length": {"value": i, "unit": "tokens"},
                    "output_sequence_length": {"value": o, "unit": "tokens"},
                },
            }
            for t, i, o in ROWS
        ),
    ],
    "mixed types": [{"t": t, "in": i, "out": str(o) if t else o} for t, i, o in ROWS],
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_a_json_document_of_requests(read, form, indent):
    assert is_the_plain_log(read(json.dumps(DOCUMENTS[form], indent=indent), "log.json"))


@pytest.mark.parametrize("form", LINES)
def test_one_json_object_a_line(read, form):
    assert is_the_plain_log(read("\n\n".join(map(json.dumps, LINES[form])), "server.log"))


def test_burstgpt(read):
    rows = "".join(f"{t},ChatGPT,{i},{o},{i + o},API log\n" for t, i, o in ROWS)
    header = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    assert is_the_plain_log(read(header + rows))


def test_a_client_without_times_says_how_they_were_drawn(read):
    run = {"completed": 400, "total_input_tokens": 1, "request_rate": 4}
    log = read(run | {"input_lens": [5] * 400, "output_lens": [6] * 400}, "sglang.jsonl")
    assert log.duration == approx(100, rel=0.2)
    assert "drawn at its 4 a second" in log.notes[0]


def test_mooncake_s_columns_are_in_milliseconds(read):
    lines = [{"timestamp": t * 1000, "input_length": 600, "output_length": 1} for t in (0, 3)]
    with pytest.warns(sweep.SweepWarning, match="read as milliseconds"):
        assert read("\n".join(map(json.dumps, lines)), "log.jsonl").duration == 3
    log = read('timestamp,input_length,output_length,hash_ids\n3000,600,1,"[7, 9]"\n0,500,1,[7]\n')
    assert (log.duration, log.blocks.size, log.blocks.ids.tolist()) == (3, 512, [0, 0, 1])


def test_row_order_and_the_size_of_parts_change_nothing(read, monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(1, 99, (900, 3)), columns=["isl", "osl", "session"])
    frame["arrival"] = START + pd.to_timedelta(random.permutation(900), unit="h")
    frame.loc[::7, "session"] = None
    whole = read_log(frame.sort_values("arrival"))
    monkeypatch.setattr(delimited, "_PART_BYTES", 1)
    assert read(frame.to_csv(date_format="%d/%m/%Y %H:%M")).digest() == whole.digest()
    assert whole.session.max() + 1 == frame.session.nunique() + frame.session.isna().sum()


HEADER = "arrival,input_tokens,output_tokens\n0,1,1\n\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,-5,1\n", "log.csv, line 4: input_tokens is -5"),
        (HEADER + "1,1.024,1\n", "line 4: input_tokens is 1.024. Give a whole number"),
        (HEADER + "1,1,\n", "line 4: output_tokens is empty"),
        (HEADER + "1,1,many\n", "line 4: output_tokens is 'many'"),
        (HEADER + "soon,1,1\n", "line 4: the arrival is 'soon'"),
        (HEADER + ",1,1\n", "line 4: the arrival is empty"),
        (HEADER + "inf,1,1\n", "line 4: the arrival is 'inf'"),
        (HEADER + "1700000000,1,1\n", "line 2: more than the limit of 2 years before .* line 4"),
        ("t,in,out\n2026-01-01 10:00,1,1\n2026-13-45 10:00,1,1\n", "line 3: the arrival is"),
        ("t,in,out\n2026-01-01 10:00,1,1\n2026,1,1\n", "line 3: the arrival is '2026'"),
        ("t,in,out\n03/04/2026 10:00,1,1\n04/04/2026 10:00,1,1\n", "the day or the month first"),
        ("t,in,out\n46100.25,1,1\n46100.5,1,1\n", r"arrival \(days\)"),
        ("t,in,out,cached_tokens\n0,5,1,6\n", "line 2: 6 tokens are cached, of 5"),
        ("t,in,out,hash_ids\n0,5,1,x\n", "line 2: hash_ids is 'x'"),
        ('t,in,out,hash_ids\n0,1000,1,"[1,2,3]"\n1,9,1,"[1,2]"\n', "Add a column block_size"),
        ("t,in,size\n0,1,1\n", "no column gives output_tokens.* 'size'"),
        ('{"t":0,"in":1,"out":1}\n\n{"t":1,"in":1,"out":1', "line 3: not valid JSON"),
        ('{"t":0,"in":1,"out":1}\n{"t":1,"in":1}', "line 2: out is empty"),
        ([{"t": 0, "in": 1, "out": 1}, {"t": 1, "out": 1}], "request 2: in is empty"),
        ({"completed": 5, "total_input_tokens": 5}, "--save-detailed"),
        ({"benchmarks": [{}, {}]}, "holds 2 runs"),
        ({}, "holds no requests"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, content, message):
    with pytest.raises(sweep.SweepError, match=message):
        read(content)


def test_a_log_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_REQUESTS", 2)
    with pytest.raises(sweep.SweepError, match="limit of 2 "):
        read(PLAIN.to_csv())


ODD = [None, "", 0, 3, -1, 2.5, 1e30, True, "x", "1:00", "2026-01-01", "1/2/26", [], [1], [[1]], {}]
NAMES = ["t", "in", "out", "session", "hash_ids", "cached_tokens", "date", "error", "block_size"]


@settings(max_examples=150, derandomize=True)
@given(
    st.lists(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(ODD), max_size=2), max_size=3),
    st.sampled_from(["log.csv", "log.json", "log.jsonl"]),
)
def test_any_rows_give_a_sound_log_or_a_sweep_error(tmp_path_factory, changes, name):
    rows = [{"t": 1, "in": 3, "out": 3} | change for change in changes]
    path = tmp_path_factory.getbasetemp() / name
    texts = {"log.json": json.dumps(rows), "log.jsonl": "\n".join(map(json.dumps, rows))}
    path.write_text(texts.get(name) or pd.DataFrame(rows).to_csv(index=False))
    try:
        log = read_log(path)
    except sweep.SweepError as error:
        assert str(error).startswith(str(path))
        return
    assert log.arrival[0] == 0 and (np.diff(log.arrival) >= 0).all()
    assert log.input_tokens.min() >= 0 and len(log) <= len(rows)


def test_the_public_logs(shared):
    traces = shared / "traces"
    for name in ("azure_2023_code.csv", "azure_2023_conv.csv"):
        frame, log = pd.read_csv(traces / name, parse_dates=[0]), read_log(traces / name)
        assert log.duration == approx(np.ptp(frame.TIMESTAMP).total_seconds())
        assert log.input_tokens.tolist() == frame.ContextTokens.tolist()
    mooncake = read_log(traces / "mooncake_conversation.jsonl")
    assert (len(mooncake), mooncake.duration, mooncake.blocks.size) == (3000, 987, 512)
    agent = sweep.workload(traces / "weka_requests.csv")
    assert (agent.requests, round(agent.input.mean), round(agent.output.mean)) == (
        3008,
        135_444,
        421,
    )
    assert agent.hit_rate(1e10) == approx(0.95, abs=0.005)
    assert "All 61 sessions start at once" in repr(agent)
    conversations = read_log(traces / "weka")
    assert (conversations.session.max(), conversations.blocks.size) == (2, 64)


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [("status", "200", "429"), ("status_code", "", "503"), ("Status", "success", "Timed out")],
)
@pytest.mark.parametrize("lengths", [",", "50,0"])
def test_a_failed_status_without_an_answer_is_left_out(read, header, good, bad, lengths):
    log = read(PLAIN.assign(**{header: good}).to_csv(index=False) + f"95,{lengths},{bad}\n")
    assert is_the_plain_log(log)
    assert "Left out 1 that failed." in log.notes


def test_a_request_that_failed_after_some_output_was_served(read):
    assert is_the_plain_log(read(PLAIN.assign(status=[200, 500, 499]).to_csv(index=False)))


@pytest.mark.parametrize("name", ["cached_tokens", "session", "hash_ids", "error", "status"])
def test_an_empty_column_says_no_more_than_an_absent_one(read, name):
    log = read(PLAIN.assign(**{name: ""}).to_csv(index=False))
    assert is_the_plain_log(log)
    assert (log.cached_tokens, log.session, log.blocks) == (None, None, None)
