"""Split a result file into runs, and tell which client wrote each."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from sweep.calibration.clients import llama_bench
from sweep.calibration.clients.guidellm import Guidellm
from sweep.calibration.clients.inference_perf import InferencePerf
from sweep.calibration.clients.llama_bench import LlamaBatchedBench, LlamaBench
from sweep.calibration.clients.nvidia import Aiperf, GenaiPerf
from sweep.calibration.clients.runs import measurement_row
from sweep.calibration.clients.serving import Sglang, Vllm
from sweep.errors import SweepError, at
from sweep.io import files
from sweep.io.tables import KnownHeaders, read_table
from sweep.io.tables.formats import is_json, opening

# A client is told by having all of these keys. The first that matches wins.
_CLIENTS: tuple[tuple[set[str], Any], ...] = (
    ({"input_config", "benchmark_duration"}, Aiperf),
    ({"input_config", "was_cancelled"}, Aiperf),
    ({"input_config"}, GenaiPerf),
    ({"completed", "model_id"}, Vllm),
    ({"completed", "num_prompts"}, Vllm),
    ({"completed", "dataset_name"}, Sglang),
    ({"completed", "server_info"}, Sglang),
    ({"benchmarks"}, Guidellm),
    ({"load_summary", "successes"}, InferencePerf),
    ({"avg_ts"}, LlamaBench),
    ({"t/s"}, LlamaBench),
    ({"speed_tg"}, LlamaBatchedBench),
    ({"s_tg t/s"}, LlamaBatchedBench),
)
_LLAMA_BENCH_COLUMNS = KnownHeaders(
    [*LlamaBench.model_fields, "n_gpu_layers", "tensor_buft_overrides"],
    text=[name for name, field in LlamaBench.model_fields.items() if field.annotation is str]
    + ["tensor_buft_overrides"],
)


def is_client_file(path: Path) -> bool:
    """Whether a file is for `read_client_file` to judge, rather than a table of measurements."""
    return is_json(path) or bool(llama_bench.TABLE_HEADER.search(opening(path)))


def read_client_file(path: Path) -> list[dict[str, object]]:
    """One measurement row a run, in base units, with only what the file says."""
    rows = []
    for place, document in _json_documents(path) if is_json(path) else _table_rows(path):
        with at(place):
            rows += _rows(document)
    if not rows:
        raise SweepError(f"{path}: holds no runs. Run the benchmark again and save its result.")
    return rows


def _json_documents(path: Path) -> Iterator[tuple[str, object]]:
    """One JSON object, a list of them, or several after one another."""
    values = files.read_json_values(path, files.MAX_TABLE_BYTES)
    for line, value in values:
        place = f"{path}, line {line}" if len(values) > 1 else str(path)
        if isinstance(value, list):
            yield from ((f"{place}, run {number}", run) for number, run in enumerate(value, 1))
        else:
            yield place, value


def _table_rows(path: Path) -> Iterator[tuple[str, object]]:
    """llama.cpp's tools print Markdown unless they are asked for CSV."""
    text = files.read_text(path)
    if "is_tg_separate = 1" in text:
        raise SweepError(f"{path}: under -tgs no batch is decoded together. Run it without that.")
    if "avg_ts" not in text.lower():
        yield from ((f"{path}, line {n}", row) for n, row in llama_bench.markdown_records(text))
        return
    table = read_table(path, _LLAMA_BENCH_COLUMNS)
    for row in range(table.rows):
        cells = {name: column[row] for name, column in table.columns.items()}
        yield (
            table.place(row),
            {key: None if pd.isna(cell) else cell for key, cell in cells.items()},
        )


def _rows(document: object) -> list[dict[str, object]]:
    keys = document.keys() if isinstance(document, dict) else set()
    if not (schema := next((schema for marks, schema in _CLIENTS if marks <= keys), None)):
        raise SweepError(
            "not a benchmark result. Give the result file of vLLM's or SGLang's client, AIPerf, "
            "GenAI-Perf, GuideLLM, inference-perf, llama-bench or llama-batched-bench, or a CSV "
            "table of measurements."
        )
    result = schema.read(document)
    if isinstance(result, LlamaBench | LlamaBatchedBench):
        return [result.row()]
    runs, rows = result.runs(), []
    for number, run in enumerate(runs, start=1):
        with at(f"run {number}") if len(runs) > 1 else nullcontext():
            rows.append(measurement_row(run))
    return rows
