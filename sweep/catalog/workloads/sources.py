"""Where a workload comes from: a preset, a log, or the record that a result kept of either."""

import functools
import json
import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sweep.catalog.workloads.request_log import RequestLog
from sweep.catalog.workloads.workload import Workload, summarize
from sweep.errors import SweepError, quoted, unknown

PRESETS_FILE = Path(__file__).parents[1] / "data" / "workloads.json"
_LOGS_KEPT = 4

# A result of a DataFrame has no file to read again, so the latest such logs are kept.
_recent: deque[Workload] = deque(maxlen=_LOGS_KEPT)


@functools.cache
def presets() -> dict[str, Workload]:
    records = json.loads(PRESETS_FILE.read_text(encoding="utf-8"))
    return {label: from_record(label, record) for label, record in records.items()}


def find_workload(source: Any, folder: Path) -> Workload:
    """A preset by its name, or the log in a file, a folder, a DataFrame or a dict of columns."""
    if isinstance(source, Workload):
        return source
    if not isinstance(source, str | PathLike):
        return _from_columns(source)
    if not (name := fspath(source).strip()):
        raise SweepError("the name is empty. Give a preset or the path of a request log.")
    if isinstance(source, str) and name.casefold() in presets():
        return presets()[name.casefold()]
    path = folder / expanduser(name)  # noqa: PTH111 (never raises)
    if name.replace("-", "").isalnum() and not exists(path):  # noqa: PTH110 (never raises)
        raise unknown("workload", name, presets(), "Or give the path of a request log.")
    workload = replace(_from_file(path), label=name)
    logging.getLogger("sweep").info("%r", workload)
    return workload


def _from_columns(columns: Any) -> Workload:
    from sweep.catalog.workloads.reading import read_log  # imports pandas, which is slow

    workload = summarize("", read_log(columns))
    workload = replace(workload, label=f"log-{workload.digest[:8]}")
    _recent.append(workload)
    return workload


def _from_file(path: Path) -> Workload:
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        version = tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files)
    except (OSError, ValueError):
        version = ()  # the reader says what is wrong
    return _read_once(path, path.absolute(), version)


@functools.lru_cache(maxsize=_LOGS_KEPT)
def _read_once(path: Path, absolute: Path, version: object) -> Workload:
    from sweep.catalog.workloads.reading import read_log

    return replace(summarize("", read_log(path)), path=str(absolute))


def log_of(workload: Workload) -> RequestLog | None:
    """The workload's requests; None for a preset.

    A result keeps a log's statistics, path and digest, so its rows may have to be read again.
    """
    if workload.log is not None or not workload.digest:
        return workload.log
    if kept := [other for other in _recent if other.digest == workload.digest]:
        return kept[0].log
    for place in filter(exists, (workload.path, expanduser(workload.label))):  # noqa: PTH111
        if (found := _from_file(Path(place))).digest == workload.digest:
            return found.log
    raise SweepError(
        f"workload: {quoted(workload.path or workload.label, 200)} is gone or has changed, and "
        "the result keeps only its statistics. Give the log again, as workload=..."
    )


@functools.cache
def _schema() -> TypeAdapter[Workload]:
    return TypeAdapter(Workload)


def as_record(workload: Workload) -> dict[str, Any]:
    """Everything but the rows, as plain data."""
    bare = replace(workload, log=None)
    return _schema().dump_python(bare, mode="json", exclude={"label"}, exclude_defaults=True)


def from_record(label: str, record: object) -> Workload:
    try:
        fields = dict(record) if isinstance(record, Mapping) else {}
        return _schema().validate_python(fields | {"label": label})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SweepError(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}. This table is a result's record "
            'of a log. To name a log, write workload = "requests.csv".'
        ) from None
