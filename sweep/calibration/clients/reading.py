"""Split a result file into runs, and tell which client wrote each."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from sweep.calibration.clients.fields import Fields
from sweep.calibration.clients.formats import aiperf_run, sglang_run, vllm_run
from sweep.calibration.clients.runs import Run, measurement_row
from sweep.errors import SweepError, at
from sweep.io import files

_OPENS_AS_JSON = re.compile(r"\s*(\{|\[\s*[{\]])")


def is_client_file(path: Path) -> bool:
    """Whether a file is JSON rather than a table, and so is for `read_client_file` to judge."""
    if path.suffix.casefold() in (".json", ".jsonl"):
        return True
    try:
        # Looking into a pipe would use it up.
        text = files.read_text(path, files.MAX_TABLE_BYTES) if path.is_file() else ""
    except (SweepError, OSError):
        return False
    return bool(_OPENS_AS_JSON.match(text))


def read_client_file(path: Path) -> list[dict[str, object]]:
    """One measurement row a run, in base units, with only what the file says."""
    rows = []
    for place, document in _documents(path):
        with at(place):
            rows.append(measurement_row(_run(document)))
    if not rows:
        raise SweepError(f"{path}: holds no runs. Run the benchmark again and save its result.")
    return rows


def _documents(path: Path) -> Iterator[tuple[str, object]]:
    """One JSON object, a list of them, or one a line."""
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and _is_json(lines[0][1]):
        for number, line in lines:
            # The padding makes the parser's message name the true line.
            padded = line if _is_json(line) else "\n" * (number - 1) + line
            yield f"{path}, line {number}", files.parse_json(padded, str(path))
    elif lines:
        document = files.parse_json(text, str(path))
        if isinstance(document, list):
            yield from ((f"{path}, run {number}", run) for number, run in enumerate(document, 1))
        else:
            yield str(path), document


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _run(document: object) -> Run:
    if isinstance(document, dict):
        if "input_config" in document:
            return aiperf_run(Fields(document))
        if "completed" in document and document.keys() & {"model_id", "num_prompts"}:
            return vllm_run(Fields(document))
        if "completed" in document and document.keys() & {"dataset_name", "server_info"}:
            return sglang_run(Fields(document))
    raise SweepError(
        "not a benchmark result. Give the file from `vllm bench serve --save-result`, from "
        "SGLang's `bench_serving --output-file`, AIPerf's profile_export_aiperf.json, or a CSV "
        "table of measurements."
    )
