"""`workload`: what a request log holds."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sweep.catalog.workloads.sources import find_workload
from sweep.catalog.workloads.workload import Workload


def workload(source: str | PathLike[str] | pd.DataFrame | dict[str, Any]) -> Workload:
    """Read a request log, and say what it holds: rate, peak, lengths and reuse.

    The setting `workload` takes the same sources. It also takes the result, so that a large
    log is read once.

    Args:
        source: A file or a folder of files, a DataFrame, a dict of columns, or one of the
            presets `chat`, `code` and `agent`. The plainest log has the columns `arrival`
            (seconds, or a date and time), `input_tokens` and `output_tokens`. It may add
            `session`, `cached_tokens` and `hash_ids`.

    Returns:
        The statistics, which print as a summary: `requests`, `duration`, `rate`, `peak_rate`
        and `arrival_cv`; `input` and `output`, each with `mean`, `cv` and `quantile(level)`;
        and `hit_rate(cache_tokens)`.

    Raises:
        SweepError: A column is missing, a row is bad, or the log is past the limit of 20
            million requests. The message names the line.

    Examples:
        >>> log = {"arrival": [0, 1, 4], "input_tokens": [90, 200, 310], "output_tokens": 50}
        >>> traffic = sweep.workload(log)
        >>> traffic.rate, traffic.input.mean
        (0.5, 200.0)
        >>> result = sweep.run(model="Qwen3-8B", hardware="h100-sxm", workload=traffic)
        >>> float(result.input_tokens)
        200.0
    """
    return find_workload(source, Path())
