"""Predict each row of a measurement table with aisimulate: python accuracy.py TABLE.csv.

Prints a JSON list with one entry a row: {"tpot", "ttft"} in seconds, or {"refused": reason}. It is
told all that the row tells sweep, and the measured columns are never read.
"""

import csv
import itertools
import json
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aisimulate.config.cli import CorePredictionConfig
from aisimulate.predict import run_prediction
from aisimulate.stack import resolve_runner_factory
from aisimulate_core.sdk.common import DefaultHFModels

Row = dict[str, str]

SYSTEMS = {
    "a100-sxm-80gb": "a100_sxm",
    "b200": "b200_sxm",
    "gb300": "gb300",
    "h100-sxm": "h100_sxm",
    "h200-sxm": "h200_sxm",
    "l40s": "l40s",
    "rtx-pro-6000": "rtx_pro_6000_server",
}
# Checkpoints that share the architecture of one whose config it bundles.
ALIASES = {
    r"deepseek-ai/DeepSeek-(R1-0528|R1|V3\.1)": "deepseek-ai/DeepSeek-V3",
    r"meta-llama/(?:Meta-)?Llama-3(?:\.[13])?-(\d+B)(-Instruct)?": r"meta-llama/Meta-Llama-3.1-\1",
}
# Quantised copies carry what the quantiser left wide, so they come before a forced mode.
QUANTISED = {
    ("deepseek-ai/DeepSeek-V3", "fp8"): "deepseek-ai/DeepSeek-V3",
    ("deepseek-ai/DeepSeek-V3", "nvfp4"): "nvidia/DeepSeek-V3.1-NVFP4",
    ("meta-llama/Meta-Llama-3.1-70B", "fp8"): "nvidia/Llama-3.1-70B-Instruct-FP8",
    ("Qwen/Qwen3-235B-A22B", "fp8"): "Qwen/Qwen3-235B-A22B-FP8",
    ("Qwen/Qwen3-32B", "fp8"): "Qwen/Qwen3-32B-FP8",
    ("Qwen/Qwen3.5-397B-A17B", "nvfp4"): "nvidia/Qwen3.5-397B-A17B-NVFP4",
}
FORCED_MODES = {"fp8": "fp8", "nvfp4": "nvfp4", "int4": "int4_wo"}
CACHE_MODES = {"bf16": "bfloat16", "fp16": "bfloat16", "fp8": "fp8"}
# Measured tables first, then its estimates from similar kernels.
DATABASE_MODES = ("SILICON", "HYBRID")

USUAL_BURST = 0.1
OPEN_LOOP_REQUESTS = (200, 3000)
OPEN_LOOP_SECONDS = 120


def number(row: Row, column: str, usual: float = 0.0) -> float:
    return float(row.get(column) or usual)


def traffic(row: Row) -> dict[str, Any]:
    inputs, outputs = (round(number(row, name)) for name in ("input_tokens", "output_tokens"))
    cached = max(number(row, "prefix_hit") * inputs, number(row, "shared_tokens"))
    source = {"type": "synthetic", "input_tokens": max(inputs, 1), "output_tokens": outputs}
    source["cached_prefix_tokens"] = round(cached)
    if rate := number(row, "request_rate"):
        load = {"type": "poisson", "requests_per_second": rate, "seed": 0}
        if number(row, "arrival_cv", 1) == 0:
            load = {"type": "constant_rate", "requests_per_second": rate}
        fewest, most = OPEN_LOOP_REQUESTS
        requests = min(max(rate * OPEN_LOOP_SECONDS, fewest), most)
    else:
        load = {"type": "concurrency", "concurrency": round(number(row, "batch"))}
        requests = number(row, "batch") / (number(row, "burst") or USUAL_BURST)
    return {"source": source, "load": load, "stop": {"requests": round(requests)}}


def checkpoint(row: Row) -> dict[str, Any]:
    """Any model that it does not bundle would be fetched from the Hub, and so is refused."""
    model, precision = row["model"], row["precision"]
    for pattern, alias in ALIASES.items():
        if match := re.fullmatch(pattern, model):
            model = match.expand(alias)
    if (model, precision) in QUANTISED:
        return {"model": QUANTISED[model, precision]}
    if model not in DefaultHFModels:
        raise ValueError(f"no bundled config for {model}")
    mode = FORCED_MODES.get(precision)
    return {"model": model, "gemm_quant_mode": mode, "moe_quant_mode": mode}


def engines(row: Row) -> Iterator[dict[str, Any]]:
    """The row's deployment, then its neighbours that the tables may hold, in ever looser modes."""
    degrees = {"tp": 1, "pp": 1, "dp": 1, "ep": 1}
    degrees |= {name: int(size) for name, size in re.findall(r"(\wp)(\d+)", row["shard"])}
    group = degrees["tp"] * degrees["dp"]
    dense = {"tensor": degrees["tp"], "pipeline": degrees["pp"], "attention_data": degrees["dp"]}
    layouts = [
        dense | {"moe_tensor": group // ep, "moe_expert": ep} for ep in (degrees["ep"], group)
    ]
    scheduler = {
        "max_sequences": max(round(number(row, "batch")), 1),
        "max_batched_tokens": round(number(row, "engine_prefill_chunk", 8192)),
    }
    cache = CACHE_MODES.get(row["kv_precision"])
    attention = ["bfloat16"] if cache == "bfloat16" else [None, "bfloat16"]
    for mode, layout, fmha in itertools.product(DATABASE_MODES, [*layouts, dense], attention):
        yield checkpoint(row) | {
            "mode": "aggregated",
            "hardware": SYSTEMS[row["hardware"]],
            "backend": row["engine"],
            "database_mode": mode,
            "kvcache_quant_mode": cache,
            "fmha_quant_mode": fmha,
            "context_length": round(number(row, "input_tokens") + number(row, "output_tokens"))
            + 64,
            "workers": {"aggregated": {"parallelism": layout, "scheduler": scheduler}},
        }


def run(engine: dict[str, Any], row: Row) -> dict[str, Any]:
    config = CorePredictionConfig.model_validate({"engine": engine, "traffic": traffic(row)})
    factory = resolve_runner_factory("engine")
    summary = run_prediction(config, stack="engine", runner_factory=factory).summary
    return {name: (summary.get(f"mean_{name}_ms") or 0) / 1000 for name in ("tpot", "ttft")}


def predict(row: Row) -> dict[str, Any]:
    try:
        attempts = list(engines(row))
    except (KeyError, ValueError) as error:
        return {"refused": f"not supported: {error}"}
    reasons = []
    for engine in attempts:
        try:
            return run(engine, row)
        except Exception as error:  # It refuses with many kinds, assertions among them.
            reasons.append(f"{type(error).__name__}: {error}"[:300])
    return {"refused": reasons[0]}


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    with Path(sys.argv[1]).open(newline="", encoding="utf-8-sig") as table:
        print(json.dumps([predict(row) for row in csv.DictReader(table)]))
