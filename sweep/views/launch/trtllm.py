"""`trtllm-serve`, measured with vLLM's client, whose results `sweep calibrate` reads."""

import json
import shlex
from typing import Any

from sweep.views.launch import vllm
from sweep.views.launch.deployment import Deployment, above_one, command

NAME = "TensorRT-LLM 1.3"
RESULT_FILE = vllm.RESULT_FILE
CONFIG_FILE = "trtllm.yaml"

_CACHES = {"bf16": "auto", "fp16": "auto", "fp8": "fp8"}
_DECODING_TYPES = {"mtp": "MTP", "eagle3": "Eagle3", "draft": "DraftTarget"}


def serve(plan: Deployment) -> str:
    layout = plan.layout
    if plan.conversion:
        plan.needs_converted_checkpoint()
    if plan.offloaded_gib:
        plan.lacks("offload")
    launch = command(
        ["trtllm-serve", plan.checkpoint],
        {
            "--tp_size": plan.stage_chips,
            "--pp_size": above_one(layout.pp),
            "--ep_size": above_one(layout.ep),
            "--max_batch_size": plan.rank_sequences,
            "--max_seq_len": plan.context,
            "--max_num_tokens": max(plan.prefill_chunk, plan.rank_sequences),
            "--enable_chunked_prefill": True,
            "--config": CONFIG_FILE,
        },
    )
    # JSON is YAML, and keeps any name as text.
    config = shlex.quote(json.dumps(_config(plan), indent=2))
    return f"printf '%s\\n' {config} > {CONFIG_FILE}\n{launch}"


def _config(plan: Deployment) -> dict[str, Any]:
    layout, cache, decoding = plan.layout, plan.settings["kv_precision"], plan.settings["decoding"]
    if cache not in _CACHES:
        plan.lacks(f"kv_precision={cache}")
    if min(layout.tp, layout.dp) > 1:
        plan.lacks(f"{layout.label}: with attention ranks, each of its chips is one")
    config: dict[str, Any] = {
        "kv_cache_config": {
            "dtype": _CACHES.get(cache, "auto"),
            "free_gpu_memory_fraction": round(plan.cache_share, 3),
        },
        "cuda_graph_config": {"max_batch_size": plan.rank_sequences, "enable_padding": True},
    }
    if layout.dp > 1:
        config["enable_attention_dp"] = True
    if decoding in _DECODING_TYPES and plan.proposed_tokens:
        draft = {} if decoding == "mtp" else {"speculative_model": plan.draft_checkpoint()}
        kind = {"decoding_type": _DECODING_TYPES[decoding], "max_draft_len": plan.proposed_tokens}
        config["speculative_config"] = kind | draft
    return config


def benchmark(plan: Deployment) -> str:
    plan.notes.append(f"The benchmark client is that of {vllm.NAME}, which drives any such server.")
    return vllm.benchmark(plan)
