"""Read a request log."""

from pathlib import Path

import numpy as np
import pandas as pd

from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog

MOONCAKE_BLOCK = 512


def read_log(path: Path) -> RequestLog:
    """An Azure CSV file or a Mooncake JSONL file."""
    blocks = None
    if path.suffix == ".jsonl":
        frame = pd.read_json(path, lines=True, convert_dates=False)
        arrival = frame["timestamp"] / 1000
        lengths = frame["input_length"], frame["output_length"]
        ids = pd.factorize(np.concatenate(frame["hash_ids"].tolist()))[0].astype(np.int32)
        offsets = np.concatenate([[0], np.cumsum(frame["hash_ids"].map(len))])
        blocks = PromptBlocks(ids, offsets, MOONCAKE_BLOCK)
    else:
        frame = pd.read_csv(path, parse_dates=["TIMESTAMP"])
        arrival = (frame["TIMESTAMP"] - frame["TIMESTAMP"].min()).dt.total_seconds()
        lengths = frame["ContextTokens"], frame["GeneratedTokens"]
    inputs, outputs = (column.to_numpy(np.int32) for column in lengths)
    log = RequestLog(arrival.to_numpy(float), inputs, outputs, blocks=blocks)
    return log.take(np.argsort(log.arrival, kind="stable"))
