import json

import numpy as np
import pandas as pd
import pytest

from sweep.calibration.measurements import read_measurements
from sweep.errors import SweepError, SweepWarning

SETUP = {"model": "Qwen3-32B", "hardware": "h200-sxm"}
PLAIN = "batch,input_tokens,output_tokens,ttft,tpot\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, **settings):
        (tmp_path / "runs.csv").write_text(text)
        return read_measurements("runs.csv", SETUP | settings)

    return read


def load_of(table):
    return [table.rows.values(name) for name in ("batch", "input_tokens", "output_tokens")]


@pytest.mark.parametrize(
    "header",
    [
        "max_concurrency,input_len,output_len,mean_ttft_ms,mean_tpot_ms",
        "users,prompt_tokens,completion_tokens,TTFT [ms],tpot (ms/token)",
        "Concurrency,Input Length,Output Length (tokens),Mean TTFT (ms),Mean TPOT (ms)",
        "Batch Size,ISL,OSL,Time to First Token (ms),avg_tpot_ms",
        "batch,input_tokens,output_tokens,ttft,tpot\nrequests,tokens,tokens,ms,ms/token",
    ],
)
def test_the_names_that_people_use_are_read(read, header):
    table = read(f"{header}\n64,2000,300,250,20\n")
    assert load_of(table) == [[64], [2000], [300]]
    assert (table.measured["ttft"].item(), table.measured["tpot"].item()) == (0.25, 0.02)


def test_it_says_which_columns_were_used_and_which_were_not(read, capsys):
    read("users,isl,osl,chips,tpot,median_ttft_ms\n8,100,10,4,0.01,5\n")
    assert capsys.readouterr().err == (
        "runs.csv: Read 'users' as batch, 'isl' as input_tokens, 'osl' as output_tokens, tpot "
        "and chips. Passed over 'median_ttft_ms'. Those counts give shard.\n"
    )


@pytest.mark.parametrize(
    ("header", "cells", "shard"),
    [
        ("chips", "4", "tp4"),
        ("tensor_parallel_size,pp", "4,2", "tp4-pp2"),
        ("num_gpus,dp,ep", "8,8,8", "dp8-ep8"),
        ("shard,chips", "pp2,2", "pp2"),
    ],
)
def test_counts_of_chips_give_the_layout(read, header, cells, shard):
    table = read(f"{header},{PLAIN}{cells},1,10,10,,0.01\n")
    assert table.rows.values("shard")[0].label == shard


def test_a_client_s_totals_give_the_mean_lengths_and_inf_is_no_rate(read):
    header = "max_concurrency,request_rate,completed,total_input_tokens,total_output_tokens,tpot"
    table = read(f"{header}\n4,inf,10,5000,1000,0.01\n")
    assert (load_of(table), table.rows.values("request_rate")) == ([[4], [500], [100]], [None])


def test_a_blank_batch_or_length_is_never_a_default(read):
    with pytest.warns(SweepWarning, match=r"runs.csv, line 3: left out, since batch is blank"):
        table = read(f"{PLAIN}8,10,10,,0.01\n,10,10,,0.02\n")
    assert load_of(table) == [[8], [10], [10]]
    with pytest.raises(SweepError, match="line 2: output_tokens is blank"):
        read(f"{PLAIN}8,10,,,0.01\n")
    assert load_of(read(f"{PLAIN}8,10,,,0.01\n", output_tokens=7)) == [[8], [10], [7]]


def test_an_absent_batch_is_refused_if_another_column_could_be_it(read):
    with pytest.raises(SweepError, match=r"no column gives batch. Passed over: 'clients'"):
        read("clients,isl,osl,tpot\n64,10,10,0.01\n")
    with pytest.warns(SweepWarning, match="no column gives batch, so it is taken as 1"):
        assert load_of(read("isl,osl,tpot\n10,10,0.01\n"))[0] == [1]
    assert read("batch,tpot\n8,0.01\n", workload="chat").rows.count == 1


def test_percentiles_are_kept_for_runs_at_a_rate(read, capsys):
    table = read(f"request_rate,P99 TTFT (ms),{PLAIN}2,900,,10,10,0.1,\n,800,8,10,10,0.1,\n")
    np.testing.assert_array_equal(table.measured["ttft_p99"], [0.9, np.nan])
    assert load_of(table)[0] == [256, 8]
    assert "line 2: a run at a request rate that states no batch" in capsys.readouterr().err


def test_only_a_flag_that_is_set_leaves_a_row_out(read):
    rows = "".join(f"{flag},1,10,10,,0.01\n" for flag in ("FALSE", "0", "", "no", "TRUE", "slow"))
    table = read(f"flag,{PLAIN}{rows}")
    assert (table.rows.count, table.flagged) == (4, 2)
    frame = pd.read_csv("runs.csv").assign(flag=[False] * 5 + [True])
    assert read_measurements(frame, SETUP).flagged == 1


def test_names_that_look_like_numbers_or_gaps_are_names(tmp_path):
    (tmp_path / "runs.csv").write_text(
        f"source,hardware,precision,{PLAIN}007,007,NA,1,10,10,,0.01\nNA,NA,fp8,1,10,10,,0.01\n"
    )
    grid = {"hardware": {name: {"like": "b200"} for name in ("007", "NA")}}
    table = read_measurements(tmp_path / "runs.csv", {"grid": grid, "model": "Qwen3-32B"})
    assert [chip.id for chip in table.rows.values("hardware")] == [*table.source] == ["007", "NA"]
    assert table.rows.values("precision") == ["native", "fp8"]


def test_a_table_past_the_limit_is_refused_before_its_end_is_read(tmp_path):
    (tmp_path / "runs.csv").write_text(PLAIN + "1,10,10,0.1,0.01\n" * 1_000_000 + '"open')
    with pytest.raises(SweepError, match=r"runs.csv, line 1: more than the limit of 20,000 rows"):
        read_measurements(tmp_path / "runs.csv", SETUP, most_rows=20_000)


def test_a_run_with_layers_on_the_host_needs_its_share(tmp_path):
    test = {"model_type": "qwen3 32B Q8_0", "n_gpu_layers": 40, "n_gen": 32, "avg_ts": 5}
    (tmp_path / "bench.json").write_text(json.dumps([test, test | {"n_gpu_layers": -1}]))
    # Of 64 layers and the head, 40 are on the chip.
    assert read_measurements(tmp_path / "bench.json", SETUP).rows.values("offload") == [25 / 64, 0]

    (tmp_path / "bench.json").write_text(json.dumps([test | {"no_kv_offload": True}]))
    with pytest.raises(SweepError, match="run 1: part of the model may have run on the host"):
        read_measurements(tmp_path / "bench.json", SETUP)
    assert read_measurements(tmp_path / "bench.json", SETUP | {"offload": 0.4}).rows.count == 1
