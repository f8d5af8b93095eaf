"""Predict each row of a measurement table with aiconfigurator: python accuracy.py TABLE.csv.

Prints a JSON list with one entry a row: {"tpot", "ttft", "database_mode"} with times in seconds,
or {"refused": reason}. The measured columns are never read.
"""

import csv
import itertools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from aiconfigurator.sdk import models, perf_database
from aiconfigurator.sdk.config import RuntimeConfig
from sessions import Layout, is_bundled, open_session, silence

Row = dict[str, str]
Prediction = dict[str, float | str]

SYSTEMS = {
    "a100-pcie-80gb": "a100_pcie",
    "a100-sxm-80gb": "a100_sxm",
    "b200": "b200_sxm",
    "b300": "b300_sxm",
    "gb200": "gb200",
    "gb300": "gb300",
    "h100-pcie": "h100_pcie",
    "h100-sxm": "h100_sxm",
    "h200-sxm": "h200_sxm",
    "l4": "l4",
    "l40s": "l40s",
    "rtx-pro-6000-server": "rtx_pro_6000_server",
}
BACKENDS = ("trtllm", "vllm", "sglang")

# Checkpoints that share the architecture of one whose config it bundles.
ALIASES = {
    r"deepseek-ai/DeepSeek-(R1-0528|V3\.1|V3-0324)": "deepseek-ai/DeepSeek-V3",
    r"meta-llama/(?:Meta-)?Llama-3(?:\.[13])?-(\d+B)(-Instruct)?": r"meta-llama/Meta-Llama-3.1-\1",
    r"Qwen/Qwen3-(?:Coder-)?(30B-A3B|235B-A22B)-(Instruct|Thinking)(-2507)?": r"Qwen/Qwen3-\1",
}
# Quantised copies carry what the quantiser left wide, so they come before a forced mode.
QUANTISED = {
    ("deepseek-ai/DeepSeek-V3", "fp8"): "deepseek-ai/DeepSeek-V3",
    ("deepseek-ai/DeepSeek-V3", "nvfp4"): "nvidia/DeepSeek-V3.1-NVFP4",
    ("meta-llama/Meta-Llama-3.1-70B", "fp8"): "nvidia/Llama-3.1-70B-Instruct-FP8",
    ("Qwen/Qwen3-235B-A22B", "fp8"): "Qwen/Qwen3-235B-A22B-FP8",
    ("Qwen/Qwen3-30B-A3B", "fp8"): "Qwen/Qwen3-30B-A3B-FP8",
    ("Qwen/Qwen3-32B", "fp8"): "Qwen/Qwen3-32B-FP8",
    ("Qwen/Qwen3.5-397B-A17B", "nvfp4"): "nvidia/Qwen3.5-397B-A17B-NVFP4",
}
# The modes of dense layers and of experts, for each precision.
MODES = {
    "bf16": ("bfloat16", "bfloat16"),
    "fp16": ("bfloat16", "bfloat16"),
    "fp8": ("fp8", "fp8"),
    "nvfp4": ("nvfp4", "nvfp4"),
    "mxfp4": ("bfloat16", "w4a16_mxfp4"),
    "int4": ("int4_wo", "int4_wo"),
}
CACHE_MODES = {"bf16": "bfloat16", "fp16": "bfloat16", "fp8": "fp8", "int8": "int8"}
# Measured tables first, then its estimates from similar kernels, then its roofline.
DATABASE_MODES = ("SILICON", "HYBRID", "EMPIRICAL", "SOL")


def layout_of(row: Row) -> Layout:
    for column, supported in (
        ("hardware", SYSTEMS),
        ("engine", BACKENDS),
        ("precision", MODES),
        ("batching", ("", "continuous")),
        ("decoding", ("", "plain")),
    ):
        if row.get(column, "") not in supported:
            raise ValueError(f"{column} {row.get(column)} is not supported")
    for column in ("shard", "batch", "input_tokens", "output_tokens"):
        if row.get(column, "") in ("", "0", "0.0", "auto"):
            raise ValueError(f"needs a value for {column}")
    system, backend, precision = SYSTEMS[row["hardware"]], row["engine"], row["precision"]
    base = bundled_checkpoint(row["model"])
    gemm, moe = (None, None) if (base, precision) in QUANTISED else MODES[precision]
    if precision == "mxfp4" and backend == "trtllm" and perf_database.is_blackwell_system(system):
        moe = "w4a8_mxfp4_mxfp8"  # as its own search chooses
    cache = CACHE_MODES.get(row.get("kv_precision", ""))
    degrees: dict[str, Any] = {
        name: int(degree) for name, degree in re.findall(r"(tp|pp|dp|ep)(\d+)", row["shard"])
    }
    return Layout(
        QUANTISED.get((base, precision), base),
        system,
        backend,
        version=nearest_version(system, backend, row.get("engine_version", "")),
        gemm=gemm,
        moe=moe,
        cache=cache,
        attention="bfloat16" if cache == "bfloat16" else None,
        **degrees,
    )


def bundled_checkpoint(model: str) -> str:
    for pattern, alias in ALIASES.items():
        if match := re.fullmatch(pattern, model):
            model = match.expand(alias)
    if not is_bundled(model):
        raise ValueError(f"no bundled config for {model}")
    return model


def nearest_version(system: str, backend: str, engine_version: str) -> str:
    """It offers the current tables and, for engines that are newer still, the next."""
    slots = perf_database.get_version_slots(system, backend)
    if not slots:
        return "estimate"
    is_newer = "next" in slots and version_numbers(engine_version) >= version_numbers(slots["next"])
    return slots["next" if is_newer else "current"]


def version_numbers(version: str) -> tuple[int, ...]:
    match = re.match(r"v?(\d+)\.(\d+)\.(\d+)(?:rc(\d+))?", version)
    return tuple(int(part or sys.maxsize) for part in match.groups()) if match else ()


def attempts(layout: Layout) -> Iterator[Layout]:
    """The layout, then its neighbours that the tables may hold, in ever looser modes."""
    neighbours = [layout]
    if layout.cache == "fp8":
        neighbours += [replace(layout, attention=mode) for mode in ("fp8", "bfloat16")]
    if models.check_is_moe(layout.checkpoint):
        neighbours.append(replace(layout, ep=layout.tp * layout.dp))
    for mode, neighbour in itertools.product(DATABASE_MODES, neighbours):
        yield replace(neighbour, database_mode=mode)


session_for = lru_cache(maxsize=64)(open_session)


def run(layout: Layout, row: Row) -> Prediction:
    """Its answer counts even where it expects to run out of memory: the real run did not."""
    input_tokens, output_tokens = (float(row[name]) for name in ("input_tokens", "output_tokens"))
    rank_batch = float(row["batch"]) / (layout.dp * layout.pp)
    workload = RuntimeConfig(
        batch_size=max(1, round(rank_batch)), isl=round(input_tokens), osl=round(output_tokens)
    )
    # One prompt a step is its default, and scores better than the engine's real token budget.
    result = session_for(layout).run_agg(workload, ctx_tokens=workload.isl).get_result_dict()
    times = {name: float(result[name]) / 1000 for name in ("tpot", "ttft")}
    return {**times, "database_mode": layout.database_mode}


def predict(row: Row) -> Prediction:
    try:
        layout = layout_of(row)
    except ValueError as error:
        return {"refused": str(error)}
    reasons = []
    for attempt in attempts(layout):
        try:
            return run(attempt, row)
        except Exception as error:  # it refuses with many kinds, assertions among them
            reasons.append(f"{type(error).__name__}: {error}"[:200])
    return {"refused": reasons[0]}


if __name__ == "__main__":
    silence()
    with Path(sys.argv[1]).open(newline="", encoding="utf-8-sig") as table:
        print(json.dumps([predict(row) for row in csv.DictReader(table)]))
