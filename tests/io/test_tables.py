import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.errors import SweepError
from sweep.io.tables import KnownHeaders, read_table
from sweep.io.tables.cells import clean

NAMES = ("model", "batch", "input_tokens", "ttft", "tpot", "hardware_memory")
KNOWN = KnownHeaders(NAMES, text=["model"], aliases={"batch": ["max_concurrency", "users"]})
CLEAN = "model,input_tokens,ttft\nQwen3-8B,1024,0.5\nR1,16384,\n"
EXPECTED = {"model": ["Qwen3-8B", "R1"], "input_tokens": [1024, 16384], "ttft": [0.5, None]}


def cells(table):
    return {
        name: [None if pd.isna(cell) else cell for cell in column.tolist()]
        for name, column in table.columns.items()
    }


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        Path("runs.csv").write_bytes(text.encode(encoding))
        return read_table("runs.csv", KNOWN)

    return read


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", "\xa0, "),
    "semicolons": "model;input_tokens;ttft\nQwen3-8B;1.024;0,5\nR1;16.384;\n",
    "declared": "sep=;\nmodel;input_tokens;ttft\nQwen3-8B;1\u202f024;0,5\nR1;16'384;n/a",
    "quoted decimal commas": 'model,input_tokens,ttft\nQwen3-8B,1.024,"0,5"\nR1,16.384,-\n',
    "thousands": 'model,input_tokens,ttft\nQwen3-8B,"1,024",5E-1\nR1,"16,384",#N/A\n',
    "titles": 'Runs; March, 2026,,\nModel,all\n"Best" so far\n,,\n' + CLEAN,
    "a row of no units": CLEAN.replace("ttft\n", "ttft\n,count,-\n"),
    "empty rows and columns": "\n" + CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "empty first column": ",model,input_tokens,ttft\n,Qwen3-8B,1024,0.5\n,R1,16384,NA\n",
    "comments": '# model,batch,ttft,tpot\n# a,"b\n' + CLEAN + "#R2,1,2\n",
    "commented header": "# " + CLEAN,
    "headers": CLEAN.replace("model,input_tokens,ttft", " MODEL ,Input-Tokens,TTFT"),
    "forced text": "model,input_tokens,ttft\n'Qwen3-8B,'1024,=\"0.5\"\nR1,16384,\n",
    "ragged": "model,input_tokens,ttft\nQwen3-8B,1024,0.5,,\nR1,16384\n",
    "joined": "model,input_tokens,ttft\nQwen3-8B,1024,0.5\nmodel,input_tokens,ttft\nR1,16384,\n",
    "repeated column": "model,input_tokens,ttft,TTFT\nQwen3-8B,1024,0.5,0.5\nR1,16384,,\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,17408,0.5\nAverage:,8704,0.5\n",
    "full-width": CLEAN.replace("0.5", "\uff10\uff0e\uff15"),
    "coloured": CLEAN.replace("R1", "\x1b[32mR1\x1b[0m"),
    "markdown": "|model|input_tokens|ttft|\n|---|---:|---|\n|Qwen3-8B|1024|0.5|\n|R1|16384||\n",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_however_saved_reads_like_the_clean_one(read, form, encoding):
    table = read(SAVED[form], encoding)
    assert cells(table) == EXPECTED
    assert [column.dtype for column in table.columns.values()] == [object, float, float]
    assert (table.rows, table.units) == (2, {})


def test_headers_give_units_and_unknown_ones_stay_as_typed(read):
    table = read("TPOT (MS),ttft_ms,Hardware Memory [GiB],ttft_p95,My Note (x)\n1,2,3,4,5\n")
    assert list(table.columns) == ["tpot", "ttft", "hardware_memory", "ttft_p95", "My Note (x)"]
    assert table.units == {"tpot": "ms", "ttft": "ms", "hardware_memory": "GiB"}


def test_a_row_of_units_joins_the_header(read):
    table = read("model,ttft,tpot\n,[s],ms\na,1,2\n")
    assert cells(table) == {"model": ["a"], "ttft": [1], "tpot": [2]}
    assert table.units == {"ttft": "s", "tpot": "ms"}


def test_a_row_of_units_may_describe_the_other_columns_too(read):
    table = read(
        "model,batch,input_tokens,tpot,note\nname,requests,tokens,ms/token,text\na,1,2,3,\n"
    )
    assert (table.rows, table.units) == (1, {"input_tokens": "tokens", "tpot": "ms/token"})


def test_a_row_of_units_may_describe_only_other_columns(read):
    for units in (",,W", ",-,$", ",-,-"):
        assert read(f"model,batch,other\n{units}\na,1,2\n").rows == 1


def test_cells_with_units_stay_text_in_plain_spelling(read):
    table = read("model;ttft\nLlama-3.1;0,5 s\n01-ai/Yi;1.500\xa0ms\nx;2\ny;\n")
    assert table.columns["ttft"].tolist() == ["0.5 s", "1500 ms", 2.0, None]
    assert table.columns["model"].tolist() == ["Llama-3.1", "01-ai/Yi", "x", "y"]


def test_places_are_true_lines(read):
    table = read('Title\n\nmodel,note\na,"two\nlines"\n\n# skip\nb,\n')
    assert [table.place(row) for row in range(2)] == ["runs.csv, line 4", "runs.csv, line 8"]
    assert read_table({"batch": [1, 2, 3]}, KNOWN).place(2) == "row 3"


@pytest.mark.parametrize(
    ("text", "ttft"),
    [
        ("batch,ttft\n1,1.234\n", [1.234]),
        ("batch\tttft\n1\t1.234\n", [1.234]),
        ("tpot;ttft\n0.02;1.234\n", [1.234]),
        ("tpot;ttft\n0,02;1.234\n", [1234]),
        ("tpot;ttft\n0,02;1,234\n", [1.234]),
        ("price;ttft\n2,50;1,234\n", [1.234]),
        ("batch;ttft\n1;1,2340\n", [1.234]),
        ("ttft\n0,5\n1,234\n", [0.5, 1.234]),
        ('gpus,ttft\n"0,1",1.234\n', [1.234]),
        ('tpot,ttft\n0.5,"1,2"\n', ["1,2"]),
        ("statistic,ttft\nmean,2\nmean,3\n", [2, 3]),
        ("statistic,ttft\nmedian,2\nmean,3\n", [2, 3]),
        ("#,ttft\n#1,2\n#2,3\n", [2, 3]),
        ("note,ttft\n#N/A,2\nx,3\n", [2, 3]),
    ],
)
def test_the_rest_of_the_file_settles_a_doubtful_cell(read, text, ttft):
    assert cells(read(text))["ttft"] == ttft


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch;ttft\n1;2\n\n2;1.234\n", r"line 4: '1.234' under 'ttft' could be 1.234 or 1234"),
        ("version;ttft\n0.10;1.234\n", r"line 2: '1.234'.*Remove the thousands separator"),
        ("batch\tttft\n1\t1,234\n", r"line 2: '1,234'.*could be 1234 or 1.234"),
        ("batch,ttft\n1,0,5\n", r"line 2: 3 cells under 2 headers, so '5' has no column"),
        ("ttft,TTFT (ms)\n1,1\n", r"line 1: column 2, 'TTFT \(ms\)', gives ttft a second time"),
        ('batch,note\n1,"open\n2,x\n', r"line 2: a quote .* is never closed"),
        ('batch,note\n1,"open\n2,"x"\n', r"line 2: a quote .* is never closed"),
        ('batch,note\n1,"open', r"line 2: a quote .* is never closed"),
        ("batch,ttft\n# none yet\n", "no rows below the header on line 1"),
        ("\n \n", "runs.csv: is empty"),
        pytest.param("batch" + ",x" * 20_000 + "\n1\n", "limit of 16,384 columns", id="wide"),
    ],
)
def test_what_cannot_be_settled_is_named(read, text, message):
    with pytest.raises(SweepError, match=message):
        read(text)


def test_other_columns_never_stop_a_file(read):
    table = read(";batch;note;note\n0;8;1.234;b\n")
    assert cells(table) == {
        "column 1": [0],
        "batch": [8],
        "note": ["1.234"],
        "note (column 4)": ["b"],
    }


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda frame, path: frame.set_index("model").to_parquet(path),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize(
    ("suffix", "place"),
    [("xlsx", "line 5"), ("parquet", "row 2"), ("csv.gz", "line 3"), ("jsonl", "line 2")],
)
def test_other_formats_read_like_csv_and_are_named_when_cut_short(tmp_path, suffix, place):
    path = tmp_path / f"runs.{suffix}"
    WRITERS[suffix](pd.DataFrame(EXPECTED), path)
    table = read_table(path, KNOWN)
    assert (cells(table), table.place(1)) == (EXPECTED, f"{path}, {place}")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SweepError, match=f"runs.{suffix}"):
        read_table(path, KNOWN)


def test_the_worksheet_with_known_headers_is_the_one_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"read me": ["March"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="runs", index=False)
    assert cells(read_table(tmp_path / "runs.xlsx", KNOWN)) == EXPECTED


def test_a_formula_that_failed_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["model", "batch"])
    book.active.append(["a", "#DIV/0!"])
    book.save(tmp_path / "runs.xlsx")
    assert cells(read_table(tmp_path / "runs.xlsx", KNOWN))["batch"] == ["#ERROR!"]


def test_names_stay_as_typed(read):
    assert cells(read("model,batch\n007,007\nNA,NA\n1e3,1e3\n")) == {
        "model": ["007", "NA", "1e3"],
        "batch": [7, None, 1000],
    }


def test_the_best_name_of_a_column_is_taken_and_the_table_says_so(read):
    table = read("Users,Max Concurrency,ttft,note\n1,2,3,x\n")
    assert cells(table)["batch"] == [2]
    assert table.usage(NAMES) == (
        "Read 'Max Concurrency' as batch and ttft. Passed over 'Users' and 'note'."
    )
    assert cells(read("batch,users\n,4\n"))["batch"] == [4]


def test_a_long_file_keeps_its_lines_and_stops_at_its_limit(read):
    rows = 'a,1,"two\nlines"\n' + f"a,1,{'x' * 100}\n" * 100_000
    assert read(f"model,batch,note\n{rows}").place(100_000) == "runs.csv, line 100003"
    with pytest.raises(SweepError, match="line 100004: 4 cells under 3 headers"):
        read(f"model,batch,note\n{rows}a,1,x,y\n")
    # The bad last row is never reached.
    with pytest.raises(SweepError, match="limit of 20,000 rows"):
        read_table("runs.csv", KNOWN, most_rows=20_000)


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["plain", "café", "Müller’s µ-model", "é"])  # noqa: RUF001
def test_any_usual_encoding_gives_the_same_text(read, encoding, name):
    assert cells(read(f"model,batch\n{name},1\n", encoding))["model"] == [clean(name)]


def test_a_dict_repeats_single_values():
    columns = {
        "Model": Path("mine"),
        "batch": range(1, 4),
        "input_tokens": np.array(7),
        "ttft": pd.Series([" 5 ms", None, 2], index=[9, 8, 7]),
        "tpot": ["1,024", "NA", 0.5],
        "flag": [True, 1, None],
    }
    assert cells(read_table(columns, KNOWN)) == {
        "model": ["mine"] * 3,
        "batch": [1, 2, 3],
        "input_tokens": [7] * 3,
        "ttft": ["5 ms", None, 2],
        "tpot": [1024, None, 0.5],
        "flag": ["True", 1, None],
    }


def test_a_frame_keeps_its_named_index_and_its_empty_rows():
    frame = pd.DataFrame(
        {
            "model": pd.Categorical(["a", None]),
            "Batch": pd.array([8, None], dtype="Int64"),
            "TTFT (ms)": np.array([1.5, None], dtype=object),
        }
    )
    table = read_table(frame.set_index("model"), KNOWN)
    assert cells(table) == {"model": ["a", None], "batch": [8, None], "ttft": [1.5, None]}
    assert table.columns["batch"].dtype == table.columns["ttft"].dtype == float
    assert table.units == {"ttft": "ms"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"batch": [1, 2, 3], "model": ["a"]}, "'batch' has 3 values and 'model' has 1"),
        ({"batch": np.ones((2, 2))}, "a flat list"),
        ({"batch": {1, 2}}, "a flat list"),
        ({"batch": range(10**30)}, "longer than the limit"),
        ({"batch": [10**400]}, "too large"),
        ({"batch": []}, "no rows"),
        ({}, "no rows"),
        (7, "a table cannot be of type int"),
        ("no/such.csv", "cannot be read"),
    ],
)
def test_bad_sources_are_named(source, message):
    with pytest.raises(SweepError, match=message):
        read_table(source, KNOWN)


PIECES = [*NAMES, *",;\t|\n\n\"'#.-e0123 \xa0٣²é(=$", "sep=", "(ms)", "1,234", "1.234", "NA", "inf"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=40))
def test_any_text_gives_a_sound_table_or_a_sweep_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        table = read_table(path, KNOWN)
    except SweepError as error:
        assert str(error).startswith(str(path))
        return
    for column in table.columns.values():
        assert column.shape == (table.rows,)
        assert {type(cell) for cell in column.tolist()} <= {float, str, type(None)}


@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    marks=st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
    delimiter=st.sampled_from(",;\t"),
)
def test_numbers_survive_any_convention(tmp_path_factory, cents, marks, delimiter):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["ttft", "batch"])
    for value in cents:
        writer.writerow(
            [f"{value / 100:,.2f}".translate(spelling), f"{value:,}".translate(spelling)]
        )
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text(text.getvalue())
    assert cells(read_table(path, KNOWN)) == {"ttft": [n / 100 for n in cents], "batch": cents}
