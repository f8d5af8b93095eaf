"""The replay against eight runs of real servers that were recorded request by request."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from sweep.replay.configurations import read_configurations
from sweep.replay.requests import requests_of
from sweep.replay.scenarios import scenarios
from sweep.replay.simulation import simulate

_LLM_D = {"engine_memory_utilization": 0.95}
_SERVINGSIM = {"hardware": "rtx-pro-6000", "engine_prefill_chunk": 2048}
# By the start of each file's name: the server's settings, as its authors state them.
SERVERS = {
    "llm-d_Llama-3.1-70B": _LLM_D
    | {"model": "Llama-3.1-70B-Instruct", "hardware": "a100-sxm-80gb", "shard": "tp2"},
    "llm-d_Llama-4-Scout": _LLM_D
    | {"model": "Llama-4-Scout-17B-16E-Instruct", "hardware": "h100-sxm", "shard": "tp4"}
    | {"precision": "fp8"},
    "llmservingsim_Llama": _SERVINGSIM | {"model": "Llama-3.1-8B", "shard": "tp1", "batch": 128},
    "llmservingsim_Qwen": _SERVINGSIM
    | {"model": "Qwen3-30B-A3B-Instruct-2507", "shard": "dp2-ep2", "batch": 256},
}


class Errors(NamedTuple):
    """Replayed over measured, less 1."""

    latency_p50: float
    latency_p99: float
    ttft_p50: float
    ttft_p99: float


def run_errors(data: Path) -> dict[str, tuple[Errors, Errors]]:
    """For each run: with the shipped constants, and with one factor on every time.

    The factor is the one that matches the run's median time of a token.
    """
    return {
        path.stem: _errors(pd.read_csv(path), settings)
        for start, settings in SERVERS.items()
        for path in sorted((data / "independent" / "requests").glob(f"{start}*.csv"))
    }


def _errors(run: pd.DataFrame, settings: dict) -> tuple[Errors, Errors]:
    log = run[["arrival", "input_tokens", "output_tokens"]]
    (scenario,) = scenarios(read_configurations(None, settings | {"workload": log})[0])
    requests = requests_of(scenario.demand)
    measured = (run["finish"] - run["arrival"]).to_numpy(), run["ttft"].to_numpy()
    later = requests.output_tokens - 1

    def replayed(factor: float) -> tuple[np.ndarray, np.ndarray]:
        timings = simulate(replace(scenario.fleet, slowdown=factor), requests)
        return timings.latency, timings.ttft

    def median_tpot(latency: np.ndarray, ttft: np.ndarray) -> float:
        return np.median((latency - ttft)[later > 0] / later[later > 0])

    def errors(factor: float) -> Errors:
        ours, theirs = (
            np.percentile(one, [50, 99], axis=1) for one in (replayed(factor), measured)
        )
        return Errors(*(ours / theirs - 1).T.ravel())

    fitted = brentq(lambda factor: median_tpot(*replayed(factor)) - median_tpot(*measured), 0.3, 3)
    return errors(1.0), errors(fitted)
