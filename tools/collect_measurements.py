"""Build the shipped table of server measurements from the published figures.

    python -m tools.collect_measurements ../shared/data

No figure is changed. What this script decides is how each run is described in our settings, which
of its figures mean what our results mean, and the row's `use` (see `calibration/published.py`).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.calibration.published import SERVERS

COLUMNS = [
    "source", "use", "model", "hardware", "hardware_memory", "hardware_link_bandwidth", "engine",
    "engine_prefill_chunk",
    "engine_memory_utilization", "engine_state_slots", "precision", "kv_precision", "shard",
    "prefill_shard", "batching", "decoding", "decoding_tokens", "batch", "input_tokens",
    "output_tokens", "cached_tokens", "shared_tokens", "prefix_hit", "burst", "lengths",
    "request_rate", "arrival_cv", "input_cv", "output_cv", "ttft", "tpot", "latency", "throughput",
    "chip_power", "ttft_p95", "ttft_p99",
]  # fmt: skip
SOURCE_NAMES = {"argonne-llm-inference-bench": "argonne"}
ENGINE_NAMES = {"sglang-jax": "sglang"}
CHIP_NAMES = {"rtx-pro-6000-server": "rtx-pro-6000"}
SERVER_ENGINES = ("vllm", "sglang", "trtllm", "atom")

FIXED_LENGTH_SOURCES = (
    "aiconfigurator", "argonne", "cloudrift", "tpu-recipes", "sglang-jax", "yangligt2", "blis",
    "inference-perf-kubecon", "jasl-dsv4", "millstone", "rtx6kpro", "alesha-4x3090",
)  # fmt: skip
"""Their requests all have the same lengths."""

REPEATED_PROMPT_HIT = 0.97
"""A prompt that was seen before is cached but for its last block."""

ASSUMED_INPUT = 512.0
"""For ML.ENERGY's chat and exam questions, whose lengths are not published."""

UNSTATED_CAP = 1024.0
"""vLLM's default `max_num_seqs` on the data-centre chips of the open-loop runs."""


def noted(table: pd.DataFrame, key: str) -> pd.Series:
    """The number that `notes` gives as `key=number`."""
    return table.notes.str.extract(rf"\b{key}=([\d.]+)")[0].astype(float)


def says(table: pd.DataFrame, words: str) -> pd.Series:
    return table.notes.str.contains(words, regex=False, na=False)


def without_prefill(table: pd.DataFrame) -> pd.DataFrame:
    """For the median gap between tokens, which no prompt's step lengthens."""
    return table.assign(cached_tokens=table.input_tokens, ttft=np.nan, burst=np.nan)


def benchmarks(folder: Path) -> pd.DataFrame:
    """InferenceX and the other large benchmarks."""
    names = ("serving.csv", "disaggregated.csv")
    table = pd.concat([pd.read_csv(folder / name) for name in names], ignore_index=True)
    # The size of the prefill pool sets a disaggregated run's TTFT, and we size that pool ourselves.
    table.loc[table.batching == "disaggregated", ["ttft", "chip_watts"]] = np.nan
    short_runs = table.source == "cloudrift"
    table.loc[short_runs, "burst"] = (table.batch / noted(table, "requests")).clip(upper=1)
    table["use"] = np.where(table.source.str.startswith("argonne"), "dated", "scored")

    unknown_input = table[table.flag == "no-input-length"]
    unknown_input = without_prefill(unknown_input.assign(input_tokens=ASSUMED_INPUT, use="assumed"))
    return pd.concat([table[table.flag.isna()], unknown_input])


def fixed_concurrency(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).assign(use="scored")
    # Of n prompts that are sent at once, the mean one waits for (n + 1) / 2 prefills. That holds
    # unless memory is so short that each must also wait for the answer before it.
    at_once = table[table.flag == "offline"]
    prompt_time = at_once.ttft / ((at_once.batch + 1) / 2)
    at_once = at_once[at_once.tpot * at_once.output_tokens > 3 * prompt_time]
    at_once = at_once.assign(
        batch=(at_once.batch + 1) / 2, output_tokens=1.0, tpot=np.nan, burst=np.nan, use="assumed"
    )
    table = table[table.flag.isna()]
    gaps = says(table, "tpot is the published ITL")
    return pd.concat([table[~gaps], without_prefill(table[gaps]), at_once])


def open_loop(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).assign(use="scored")
    table = table[table.flag.isna()].fillna({"batch": UNSTATED_CAP})
    caching = table.source.isin(["blis", "inference-perf-kubecon"]) & table.prefix_hit.isna()
    table.loc[caching, "prefix_hit"] = REPEATED_PROMPT_HIT
    # These runs probably hit the prefix cache, to an extent that nobody recorded.
    unknown_hits = (table.source == "llm-d-lmbench") & table.model.str.contains("Scout")
    table.loc[unknown_hits, ["ttft", "ttft_p95", "ttft_p99"]] = np.nan
    # One wrong timestamp makes a mean negative.
    table.loc[table.ttft <= 0, "ttft"] = np.nan
    return table


def workstations(path: Path) -> pd.DataFrame:
    """The server engines on cards joined by PCIe. The desktop engines have their own table."""
    table = pd.read_csv(path).assign(use="scored")
    table = table[table.flag.isna()]
    table = table.assign(input_tokens=table.input_tokens + table.context)
    table["shared_tokens"] = table.context.where(table.context > 0)
    # With several in flight, TTFT turns on how the requests were sent, which is not stated.
    table.loc[table.batch > 1, ["ttft", "throughput"]] = np.nan
    gaps = (table.statistic == "median-itl") & (table.batch > 1)
    return pd.concat([table[~gaps], without_prefill(table[gaps])])


def collect(data: Path) -> pd.DataFrame:
    independent = data / "independent"
    parts = [
        benchmarks(data / "measured"),
        fixed_concurrency(independent / "closed_loop.csv"),
        open_loop(independent / "open_loop.csv"),
        workstations(independent / "workstation.csv"),
    ]
    table = pd.concat(parts, ignore_index=True)
    table = table.replace({"source": SOURCE_NAMES, "engine": ENGINE_NAMES, "hardware": CHIP_NAMES})
    table["model"] = table.model.str.split("/").str[-1]
    table["chip_power"] = table.chip_watts
    table["lengths"] = np.where(table.source.isin(FIXED_LENGTH_SOURCES), "fixed", "varied")
    table["engine_prefill_chunk"] = noted(table, "prefill_chunk")
    table["engine_memory_utilization"] = noted(table, "memory_utilization")
    table["hardware_memory"] = np.where(says(table, "H20-3e"), 141 * 2.0**30, np.nan)
    table["hardware_link_bandwidth"] = np.where(says(table, "PCIe 3 x16"), 16e9, np.nan)
    # InferenceX turns the prefix cache off, and SGLang then keeps no spare recurrent states.
    table["engine_state_slots"] = np.where(table.source == "inferencex", 1.0, np.nan)
    old_vllm = (table.engine_version == "0.7.3") | says(table, "V0 engine")
    table.loc[old_vllm, "use"] = "dated"

    # Latency and throughput follow from the two times, so each is kept only where they are absent.
    timed = table[["ttft", "tpot"]].notna().any(axis=1)
    table.loc[timed, "latency"] = np.nan
    table.loc[timed | table.latency.notna(), "throughput"] = np.nan
    measured = table[["ttft", "tpot", "latency", "throughput"]].notna().any(axis=1)
    return table.loc[measured & table.engine.isin(SERVER_ENGINES), COLUMNS]


if __name__ == "__main__":
    collect(Path(sys.argv[1])).to_csv(SERVERS.table, index=False, float_format="%.6g")
