"""From a log's lists of block hashes to `PromptBlocks`."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sweep.catalog.workloads.request_log import PromptBlocks
from sweep.errors import SweepError, quoted
from sweep.io.tables import Table

_BLOCK_SIZES = 2 ** np.arange(15)
_FITTING_SHARE = 0.9


def read_hashes(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Every hash in one part of a log as a 64-bit number, and how many each request has."""
    lists = [_as_list(cell, table, row) for row, cell in enumerate(table.columns["hash_ids"])]
    counts = np.array([len(hashes) for hashes in lists], np.int32)
    flat = np.concatenate([hashes for hashes in lists if len(hashes)] or [np.zeros(0)])
    comparable = flat.astype(float) if flat.dtype.kind in "iuf" else flat.astype(str).astype(object)
    return pd.util.hash_array(comparable), counts


def _as_list(cell: Any, table: Table, row: int) -> np.ndarray:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return np.zeros(0)
    with suppress(ValueError, RecursionError):
        hashes = np.asarray(json.loads(cell) if isinstance(cell, str) else cell)
        if hashes.ndim == 1:
            return hashes
    raise SweepError(
        f"{table.place(row)}: {table.headers['hash_ids']} is {quoted(cell)}. "
        "Give a list, such as [4, 5, 6], or leave the cell empty."
    )


def prompt_blocks(
    hashes: np.ndarray, counts: np.ndarray, input_tokens: np.ndarray, size: int | None
) -> PromptBlocks:
    """Where a log gives no block size, it is the power of two that its prompts' lengths fit."""
    offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    ids = pd.factorize(hashes)[0].astype(np.int32)
    return PromptBlocks(ids, offsets, size or _block_size(counts, input_tokens))


def _block_size(counts: np.ndarray, input_tokens: np.ndarray) -> int:
    blocks, tokens = counts[counts > 0], input_tokens[counts > 0]
    for rounded in (np.ceil, np.floor):  # a last block that is not full has a hash, or has none
        fitting = [np.mean(rounded(tokens / size) == blocks) for size in _BLOCK_SIZES]
        if max(fitting) >= _FITTING_SHARE:
            return int(_BLOCK_SIZES[np.argmax(fitting)])
    raise SweepError(
        "the number of hashes does not follow from the prompts' lengths at any block size "
        "that is a power of two. Add a column block_size, in tokens."
    )
