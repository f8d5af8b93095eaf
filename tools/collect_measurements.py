"""Build the shipped measurement table from the published figures in `../shared/data/measured`.

python tools/collect_measurements.py ../shared/data/measured
"""

import sys
from pathlib import Path

import pandas as pd

from sweep.calibration.measurements import FIXED_LENGTH_SOURCES

TABLE = Path(__file__).parents[1] / "sweep" / "calibration" / "data" / "serving.csv"
COLUMNS = [
    "source", "model", "hardware", "engine", "precision", "kv_precision", "shard", "prefill_shard",
    "batching", "decoding", "decoding_tokens", "batch", "input_tokens", "output_tokens", "burst",
    "lengths", "ttft", "tpot", "latency", "throughput", "chip_watts",
]  # fmt: skip
SOURCES = {
    "argonne-llm-inference-bench": "argonne",
    "llama.cpp-gpu-benchmarks": "llama.cpp",
}


def collect(folder):
    table = pd.concat(
        [pd.read_csv(folder / name) for name in ("serving.csv", "disaggregated.csv")],
        ignore_index=True,
    )
    table["source"] = table.source.replace(SOURCES)
    # Without prompt lengths, ML.ENERGY's rows say something about power only.
    power_only = table.flag == "no-input-length"
    table.loc[power_only, "tpot"] = None
    # The size of the prefill pool sets a disaggregated run's TTFT, and we size that pool ourselves.
    apart = table.batching == "disaggregated"
    table.loc[apart, ["ttft", "chip_watts"]] = None
    # Throughput follows from the times, so it is kept only where it is all there is.
    timed = table[["ttft", "tpot", "latency"]].notna().any(axis=1)
    table.loc[timed | power_only, "throughput"] = None
    table.loc[table.source.isin(FIXED_LENGTH_SOURCES), "lengths"] = "fixed"
    # CloudRift's runs are short, and their notes give the number of requests.
    requests = table.notes.str.extract(r"requests=(\d+)")[0].astype(float)
    table.loc[table.source == "cloudrift", "burst"] = (table.batch / requests).clip(upper=1)
    table["model"] = table.model.str.split("/").str[-1]
    return table.loc[table.flag.isna() | power_only, COLUMNS]


if __name__ == "__main__":
    collect(Path(sys.argv[1])).to_csv(TABLE, index=False, float_format="%.5g")
