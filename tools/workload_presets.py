"""Write the workload presets from the public logs: `python -m tools.workload_presets FOLDER`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from sweep.catalog.workloads.reading import read_log
from sweep.catalog.workloads.request_log import RequestLog
from sweep.catalog.workloads.sources import PRESETS_FILE, as_record
from sweep.catalog.workloads.workload import summarize
from sweep.io.files import write_text

AZURE = "the first 3,000 requests of Azure's 2023 trace (Patel et al., Splitwise; CC BY 4.0)"
LOGS = {
    "chat": ("azure_2023_conv.csv", f"Conversations: {AZURE}."),
    "code": ("azure_2023_code.csv", f"Code completion: {AZURE}."),
    "agent": (
        "weka_requests.csv",
        "A coding agent: 61 conversations from WEKA's kv-cache-tester (Apache-2.0). They have no "
        "common clock, so they are spread at random over an hour.",
    ),
}
HOUR = 3600.0
LONGEST_PAUSE = 600.0


def interleaved(log: RequestLog) -> RequestLog:
    """Conversations that each start at 0, as the steady traffic of one hour.

    Each starts at a random time and wraps round to the hour's beginning. A pause of more than
    ten minutes, when the user had left, is cut to that.
    """
    assert log.session is not None
    random, arrival = np.random.default_rng(0), np.empty(len(log))
    for session in range(log.session.max() + 1):
        own = log.session == session
        pauses = np.diff(log.arrival[own], prepend=0).clip(max=LONGEST_PAUSE)
        arrival[own] = (random.uniform(0, HOUR) + np.cumsum(pauses)) % HOUR
    return replace(log, arrival=arrival).take(np.argsort(arrival, kind="stable"))


def preset_records(folder: Path) -> dict[str, object]:
    records = {}
    for name, (file, source) in LOGS.items():
        log = read_log(folder / file)
        workload = summarize(name, log if log.session is None else interleaved(log))
        records[name] = as_record(replace(workload, digest="", bursts=None, notes=(source,)))
    return json.loads(json.dumps(records), parse_float=lambda text: float(f"{float(text):.5g}"))


if __name__ == "__main__":
    write_text(PRESETS_FILE, json.dumps(preset_records(Path(sys.argv[1])), indent=1) + "\n")
