"""`vllm serve` and `vllm bench serve`."""

import json

from sweep.views.launch.deployment import WIDE_TYPES, Deployment, above_one, command

NAME = "vLLM 0.35.0"
RESULT_FILE = "benchmark.json"

_CONVERSIONS = {"fp8": "fp8_per_tensor", "mxfp4": "mxfp4"}
_CACHES = {
    "bf16": "",
    "fp16": "float16",
    "fp8": "fp8",
    "int8": "int8_per_token_head",
    "int4": "int4_per_token_head",
}
_METHODS = {"mtp": "mtp", "eagle3": "eagle3", "draft": "draft_model"}


def serve(plan: Deployment) -> str:
    layout, cache = plan.layout, plan.settings["kv_precision"]
    if layout.ep not in (1, plan.stage_chips):
        plan.lacks(
            f"ep{layout.ep}: it spreads experts over all {plan.stage_chips} chips of a stage"
        )
    if cache not in _CACHES:
        plan.lacks(f"kv_precision={cache}")
    return command(
        ["vllm", "serve", plan.checkpoint],
        {
            "--tensor-parallel-size": layout.tp,
            "--pipeline-parallel-size": above_one(layout.pp),
            "--data-parallel-size": above_one(layout.dp),
            "--enable-expert-parallel": layout.ep > 1,
            **_weights(plan),
            "--kv-cache-dtype": _CACHES.get(cache),
            "--max-num-seqs": plan.rank_sequences,
            "--max-model-len": plan.context,
            "--max-num-batched-tokens": max(plan.prefill_chunk, plan.rank_sequences),
            "--gpu-memory-utilization": plan.memory_utilization,
            "--cpu-offload-gb": plan.offloaded_gib or None,
            "--speculative-config": _speculation(plan),
        },
    )


def _weights(plan: Deployment) -> dict[str, str]:
    if plan.conversion and plan.model.precision in WIDE_TYPES:
        if plan.wide_type:
            return {"--dtype": plan.wide_type}
        if plan.conversion in _CONVERSIONS:
            return {"--quantization": _CONVERSIONS[plan.conversion]}
    if plan.conversion:
        plan.needs_converted_checkpoint()
    return {}


def _speculation(plan: Deployment) -> str:
    decoding = plan.settings["decoding"]
    if decoding not in _METHODS or not plan.proposed_tokens:
        return ""
    config = {"method": _METHODS[decoding], "num_speculative_tokens": plan.proposed_tokens}
    return json.dumps(config if decoding == "mtp" else config | {"model": plan.draft_checkpoint()})


def benchmark(plan: Deployment) -> str:
    return command(
        ["vllm", "bench", "serve"],
        {
            "--backend": "openai",
            "--model": plan.checkpoint,
            "--dataset-name": "random",
            "--random-prefix-len": plan.prefix_tokens or None,
            "--random-input-len": plan.own_tokens,
            "--random-output-len": plan.output_tokens,
            "--random-range-ratio": plan.spread,
            "--ignore-eos": True,
            "--max-concurrency": plan.concurrency,
            "--request-rate": plan.request_rate,
            "--num-prompts": plan.requests,
            "--num-warmups": 1,
            "--percentile-metrics": "ttft,tpot,e2el",
            "--save-result": True,
            "--result-filename": RESULT_FILE,
        },
    )
