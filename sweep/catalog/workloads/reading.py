"""Read a request log from a file, a folder of files, a DataFrame or a dict of columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.catalog.workloads.arrivals import Times, read_times, seconds_from_start
from sweep.catalog.workloads.hashes import prompt_blocks, read_hashes
from sweep.catalog.workloads.json_logs import document_sheet, is_document
from sweep.catalog.workloads.lengths import MOST_TOKENS
from sweep.catalog.workloads.log_columns import COLUMNS, LOG_HEADERS
from sweep.catalog.workloads.request_log import RequestLog
from sweep.errors import SweepError, at, listed, quoted
from sweep.io.tables import Table, is_unset, read_parts
from sweep.io.tables.cells import GAPS

MAX_REQUESTS = 20_000_000
MAX_BLOCKS = 100_000_000
MAX_BYTES = 16 * 2**30

_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz"}
_MOONCAKE = {"arrival": "timestamp", "input_tokens": "input_length"}
# Anthropic's usage records leave the cached tokens out of the input.
_ANTHROPIC = ("input_tokens", "cache_read_input_tokens")
_FAILURE = re.compile(r"^[45]\d\d\b|error|fail|time.?d?.?out|cancel|abort|reject", re.IGNORECASE)
_UNIT_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass
class _Parts:
    """A log's columns, gathered part by part as compact arrays."""

    times: list[Times] = field(default_factory=list)
    arrays: dict[str, list[np.ndarray]] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    block_sizes: set[int] = field(default_factory=set)
    requests: int = 0
    blocks: int = 0
    failed: int = 0
    counts_cached: bool = False  # a column of empty cells says nothing of reuse

    def add(self, table: Table) -> None:
        if not self.headers:
            self.notes[table.usage(COLUMNS)] = None
        self.headers |= table.headers
        served = _served(table)
        self.failed += table.rows - served.rows
        if not served.rows:
            return
        _check_columns(served)
        self.times.append(read_times(served))
        for name, array in _arrays(served).items():
            self.arrays.setdefault(name, []).append(array)
        self.block_sizes |= set(np.unique(_tokens(served, "block_size")).tolist()) - {0}
        if "cached_tokens" in served.headers:
            self.counts_cached |= not pd.isna(served.columns["cached_tokens"]).all()
        self.requests += served.rows
        self.blocks += len(self.arrays["hashes"][-1])
        if self.requests > MAX_REQUESTS or self.blocks > MAX_BLOCKS:
            raise SweepError(
                f"{table.place(table.rows - 1)}: past the limit of {MAX_REQUESTS:,} requests or "
                f"{MAX_BLOCKS:,} block hashes. Give a shorter stretch of the log."
            )

    def joined(self, name: str) -> np.ndarray:
        return np.concatenate(self.arrays.pop(name))


def read_log(source: object) -> RequestLog:
    """Rows may come in any order. Requests that arrive together keep the order that they have."""
    parts = _Parts()
    for table in _tables(source, parts.notes):
        parts.add(table)
    place = str(source) if isinstance(source, Path) else "the log"
    if not parts.requests:
        raise SweepError(f"{place}: every request failed. Give a log of some that were served.")
    arrival, unit = seconds_from_start(
        parts.times,
        as_mooncake=_MOONCAKE.items() <= parts.headers.items(),
        has_hashes=parts.blocks > 0,
    )
    parts.times.clear()
    with at(place):
        log = _unsorted_log(parts, arrival)
    if (np.diff(arrival) < 0).any():
        log = log.take(np.argsort(arrival, kind="stable")).renumbered()
    notes = [*parts.notes, f"Arrivals are {_UNIT_WORDS.get(unit, unit)}.", *_remarks(log, parts)]
    return replace(log, notes=tuple(notes))


def _tables(source: object, notes: dict[str, None]) -> Iterator[Table]:
    for one in _files(source) if isinstance(source, Path) else [source]:
        if isinstance(one, Path) and is_document(one):
            one, remarks = document_sheet(one)
            notes |= dict.fromkeys(remarks)
        yield from read_parts(one, LOG_HEADERS, MAX_REQUESTS, MAX_BYTES)


def _files(path: Path) -> list[Path]:
    try:
        inside = sorted(path.iterdir())
    except (OSError, ValueError):
        return [path]  # a file, or else the reader says what is wrong
    logs = [one for one in inside if one.suffix.lower() in _SUFFIXES and one.name[0] not in "._~"]
    if not logs:
        raise SweepError(f"{path}: this folder has no CSV, JSON or Parquet file. Name the log.")
    return logs


def _served(table: Table) -> Table:
    """Without the requests that have no answer, and an error or a status that says so."""
    if table.headers.keys().isdisjoint(("error", "status")):
        return table
    failed = np.zeros(table.rows, bool)
    if "error" in table.headers:
        failed |= ~is_unset(table.columns["error"])
    if "status" in table.headers:
        codes, words = pd.factorize(table.columns["status"])
        failed |= np.array([*(bool(_FAILURE.search(str(word))) for word in words), False])[codes]
    answers = table.columns.get("output_tokens", np.zeros(table.rows))
    return table.take(np.flatnonzero(~(failed & (pd.isna(answers) | (answers == 0)))))


def _check_columns(table: Table) -> None:
    found = set(table.headers) | ({"arrival"} if "date" in table.headers else set())
    if absent := [key for key in ("arrival", "input_tokens", "output_tokens") if key not in found]:
        raise SweepError(
            f"{table.place(0)}: no column gives {listed(absent)}. A request log needs arrival, "
            f"input_tokens and output_tokens; this has {listed(map(quoted, table.columns), 12)}. "
            "Rename or add columns."
        )


def _arrays(table: Table) -> dict[str, np.ndarray]:
    inputs, cached = _tokens(table, "input_tokens", needed=True), _tokens(table, "cached_tokens")
    if (table.headers["input_tokens"], table.headers.get("cached_tokens")) == _ANTHROPIC:
        inputs = inputs + cached + _tokens(table, "cache_creation_input_tokens")
    if (excess := cached > inputs).any():
        row = int(excess.argmax())
        raise SweepError(
            f"{table.place(row)}: {cached[row]:,} tokens are cached, of {inputs[row]:,} in the "
            "input. Count the cached tokens in the input too."
        )
    hashes, counts = np.zeros(0, np.uint64), np.zeros(table.rows, np.int32)
    if "hash_ids" in table.headers:
        hashes, counts = read_hashes(table)
    return {
        "input_tokens": inputs,
        "output_tokens": _tokens(table, "output_tokens", needed=True),
        "cached_tokens": cached,
        "session": _session_keys(table),
        "hashes": hashes,
        "hash_counts": counts,
    }


def _tokens(table: Table, name: str, *, needed: bool = False) -> np.ndarray:
    """Whole numbers. A column that is not `needed` has 0 where it is empty or absent."""
    if name not in table.headers:
        return np.zeros(table.rows, np.int32)
    cells = table.columns[name]
    numbers = np.asarray(pd.to_numeric(cells, errors="coerce"), float)
    if not needed:
        numbers = np.where(pd.isna(cells), 0, numbers)
    if not (
        sound := (numbers >= 0) & (numbers <= MOST_TOKENS) & (numbers.round() == numbers)
    ).all():
        cell = cells[row := int(sound.argmin())]
        shown = "empty" if pd.isna(cell) else quoted(cell) if isinstance(cell, str) else f"{cell:g}"
        raise SweepError(
            f"{table.place(row)}: {table.headers[name]} is {shown}. Give a whole number of tokens "
            f"from 0 to {MOST_TOKENS:,.0f}, or remove the row."
        )
    return numbers.astype(np.int32)


def _session_keys(table: Table) -> np.ndarray:
    """A hash of each request's session, or 0 where it has none."""
    if "session" not in table.headers:
        return np.zeros(table.rows, np.uint8)
    names = table.columns["session"]
    words = pd.Series(names, dtype="string[pyarrow]").fillna("").str.lower()
    keys, is_named = np.zeros(table.rows, np.uint64), ~words.isin(GAPS).to_numpy(bool)
    keys[is_named] = pd.util.hash_array(names[is_named], categorize=False)
    return keys


def _unsorted_log(parts: _Parts, arrival: np.ndarray) -> RequestLog:
    log = RequestLog(arrival, parts.joined("input_tokens"), parts.joined("output_tokens"))
    if parts.counts_cached:
        log = replace(log, cached_tokens=parts.joined("cached_tokens"))
    if (keys := parts.joined("session")).any():
        alone = np.flatnonzero(keys == 0)
        keys[alone] = alone
        log = replace(log, session=pd.factorize(keys)[0].astype(np.int32))
    if parts.blocks:
        if len(parts.block_sizes) > 1:
            raise SweepError("block_size differs between rows. Give logs of one block size.")
        hashes, counts = parts.joined("hashes"), parts.joined("hash_counts")
        size = min(parts.block_sizes, default=None)
        log = replace(log, blocks=prompt_blocks(hashes, counts, log.input_tokens, size))
    return log


def _remarks(log: RequestLog, parts: _Parts) -> Iterator[str]:
    if log.blocks:
        yield f"A hash stands for {log.blocks.size} tokens."
    if parts.failed:
        yield f"Left out {parts.failed:,} that failed."
    if unanswered := np.count_nonzero(log.output_tokens == 0):
        yield f"No output in {unanswered:,} of the requests."
    if log.session is not None and log.duration and (sessions := log.session.max() + 1) > 1:
        at_start = log.session[: np.searchsorted(log.arrival, 0, side="right")]
        if len(np.unique(at_start)) == sessions:
            yield f"All {sessions:,} sessions start at once: does each keep its own clock?"
