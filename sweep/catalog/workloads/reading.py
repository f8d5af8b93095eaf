"""Read a request log."""

from pathlib import Path

import numpy as np
import pandas as pd

from sweep.catalog.workloads.request_log import PromptBlocks, RequestLog

MOONCAKE_BLOCK = 512


def read_log(path: Path) -> RequestLog:
    """A table with the plainest columns, or an Azure or Mooncake log."""
    if not isinstance(path, Path) or not path.name.startswith(("azure", "mooncake")):
        frame = pd.read_csv(path) if isinstance(path, Path) else pd.DataFrame(path)
        frame = frame.rename(columns={"t": "arrival", "reusable_tokens": "cached_tokens"})
        if "session" in frame:
            frame["session"] = pd.factorize(frame["session"])[0]
        names = ("input_tokens", "output_tokens", "cached_tokens", "session")
        columns = {name: frame[name].to_numpy(np.int32) for name in names if name in frame}
        log = RequestLog(frame["arrival"].to_numpy(float), **columns)
        return log.take(np.argsort(log.arrival, kind="stable"))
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
