"""Logs that are one JSON document: a list of requests, a conversation, or a client's details."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep.catalog.workloads.log_columns import LOG_HEADERS
from sweep.errors import SweepError, at
from sweep.io import files
from sweep.io.tables.formats import is_json, records_frame
from sweep.io.tables.in_memory import memory_sheet
from sweep.io.tables.sheet import Sheet

_LONGEST_RECORD = 2**24
_WRAPPERS = ('"requests"', '"benchmarks"', '"completed"')


def is_document(path: Path) -> bool:
    """Whether a file is JSON, but not one request a line."""
    if not (is_json(path) and path.is_file()):
        return False
    with files.open_text(path, path.stat().st_size) as file:
        lines = filter(str.strip, iter(lambda: file.readline(_LONGEST_RECORD), ""))
        first, *second = [line.strip() for line in itertools.islice(lines, 2)] or [""]
    is_record = first.startswith("{") and first.endswith("}")
    has_more = bool(second) or ".jsonl" in path.name.lower()
    return not (is_record and has_more) or any(f"{key}:" in first for key in _WRAPPERS)


def document_sheet(path: Path) -> tuple[Sheet, tuple[str, ...]]:
    """The document's requests, and any remark on them."""
    documents = [value for _, value in files.read_json_values(path, files.MAX_TABLE_BYTES)]
    document: Any = documents[0] if len(documents) == 1 else documents
    notes: tuple[str, ...] = ()
    with at(str(path)):
        if isinstance(document, list) and not any(map(_is_run, document)):
            cells = records_frame(document, LOG_HEADERS)
        elif isinstance(document, list):
            raise _several_runs(len(document))
        elif _is_run(document) and "benchmarks" not in document:
            cells, notes = _serving_details(document)
        else:
            cells = _requests(document if isinstance(document, dict) else {})
        if cells.empty:
            raise SweepError("holds no requests. Give a log with one entry for each request.")
    return Sheet(cells.set_axis(range(1, len(cells) + 1)), f"{path}, request", str(path)), notes


def _is_run(document: object) -> bool:
    return isinstance(document, dict) and (
        "total_input_tokens" in document or "benchmarks" in document
    )


def _several_runs(count: int) -> SweepError:
    return SweepError(f"holds {count} runs, and a workload is one. Save that run on its own.")


def _requests(document: dict[str, Any]) -> pd.DataFrame:
    if isinstance(runs := document.get("benchmarks"), list):  # GuideLLM
        if len(runs) != 1:
            raise _several_runs(len(runs))
        kinds = runs[0].get("requests") if isinstance(runs[0], dict) else None
        document = {"requests": kinds.get("successful") if isinstance(kinds, dict) else None}
    for value in (document.get("requests"), *document.values()):
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return _with_document_fields(records_frame(value, LOG_HEADERS), document)
    columns = {
        name: list(column.values()) if isinstance(column, dict) else column
        for name, column in document.items()
        if isinstance(column, dict | list)
    }
    rows = max(map(len, columns.values()), default=0)
    return memory_sheet(columns, LOG_HEADERS, rows).cells if rows else pd.DataFrame()


def _with_document_fields(cells: pd.DataFrame, document: dict[str, Any]) -> pd.DataFrame:
    """WEKA's conversations give their name and block size once, and number their own blocks."""
    if "block_size" in document:
        cells["block_size"] = str(document["block_size"])
    if document.get("hash_id_scope") == "local" and "hash_ids" in cells:
        cells["session"] = name = str(document.get("id"))
        cells["hash_ids"] = [
            [f"{name}/{block}" for block in hashes] if isinstance(hashes, list) else hashes
            for hashes in cells["hash_ids"]
        ]
    return cells


def _serving_details(run: dict[str, Any]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The lists that vLLM's and SGLang's clients write on request."""
    names = {"start_times": "start_time", "input_lens": "input_len", "output_lens": "output_len"}
    columns = {
        name: run[key]
        for key, name in (names | {"errors": "error"}).items()
        if isinstance(run.get(key), list)
    }
    if not columns.get("input_len"):
        raise SweepError(
            "has the run's totals, but not its requests. Run the client again with "
            "--save-detailed (vLLM) or --output-details (SGLang)."
        )
    count, notes = len(columns["input_len"]), []
    if "start_time" not in columns:
        rate = run.get("request_rate")
        if isinstance(rate, int | float) and 0 < rate < np.inf:
            gaps = np.random.default_rng(0).exponential(1 / rate, count)
            notes.append(f"The file has no times, so arrivals are drawn at its {rate:g} a second.")
        else:
            gaps = np.zeros(count)
            notes.append("The file has no times and no rate, so all requests arrive at once.")
        columns["arrival (s)"] = np.cumsum(gaps)
    return memory_sheet(columns, LOG_HEADERS, count).cells, tuple(notes)
