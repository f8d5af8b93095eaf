"""`sglang serve` and SGLang's traffic benchmark."""

from typing import Any

from sweep.views.launch.deployment import WIDE_TYPES, Deployment, above_one, command

NAME = "SGLang 1.0.1"
RESULT_FILE = "benchmark.jsonl"

_CACHES = {"bf16": "bf16", "fp16": "auto", "fp8": "fp8_e4m3"}
_ALGORITHMS = {"mtp": "NEXTN", "eagle3": "EAGLE3", "draft": "STANDALONE"}


def serve(plan: Deployment) -> str:
    layout, cache = plan.layout, plan.settings["kv_precision"]
    if cache not in _CACHES:
        plan.lacks(f"kv_precision={cache}")
    return command(
        ["sglang", "serve"],
        {
            "--model-path": plan.checkpoint,
            # Its tp counts every chip of a stage, and its limits are for all ranks together.
            "--tp-size": plan.stage_chips,
            "--pp-size": above_one(layout.pp),
            "--attn-dp-size": above_one(layout.dp),
            "--ep-size": above_one(layout.ep),
            **_weights(plan),
            "--kv-cache-dtype": _CACHES.get(cache),
            "--max-running-requests": plan.rank_sequences * layout.dp,
            "--context-length": plan.context,
            "--chunked-prefill-size": plan.prefill_chunk * layout.dp,
            "--mem-fraction-static": round(plan.static_share, 3),
            "--cpu-offload-gb": plan.offloaded_gib or None,
            **_speculation(plan),
        },
    )


def _weights(plan: Deployment) -> dict[str, str]:
    if plan.conversion and plan.model.precision in WIDE_TYPES:
        if plan.wide_type:
            return {"--dtype": plan.wide_type}
        if plan.conversion == "fp8":
            return {"--quantization": "fp8"}
    if plan.conversion:
        plan.needs_converted_checkpoint()
    return {}


def _speculation(plan: Deployment) -> dict[str, Any]:
    decoding = plan.settings["decoding"]
    if decoding not in _ALGORITHMS or not plan.proposed_tokens:
        return {}
    return {
        "--speculative-algorithm": _ALGORITHMS[decoding],
        "--speculative-draft-model-path": decoding != "mtp" and plan.draft_checkpoint(),
        "--speculative-num-steps": plan.proposed_tokens,
        "--speculative-eagle-topk": 1,
        "--speculative-num-draft-tokens": plan.proposed_tokens + 1,
    }


def benchmark(plan: Deployment) -> str:
    return command(
        ["python", "-m", "sglang.benchmark.server_traffic"],
        {
            "--backend": "sglang",
            "--model": plan.checkpoint,
            **_prompts(plan),
            "--max-concurrency": plan.concurrency,
            "--request-rate": plan.request_rate,
            "--num-prompts": plan.requests,
            "--output-file": RESULT_FILE,
        },
    )


def _prompts(plan: Deployment) -> dict[str, Any]:
    """This client's lengths are the longest, and its ratio is the shortest over the longest."""
    if plan.prefix_tokens:
        return {
            "--dataset-name": "generated-shared-prefix",
            "--gsp-num-groups": 1,
            "--gsp-prompts-per-group": plan.requests,
            "--gsp-system-prompt-len": plan.prefix_tokens,
            "--gsp-question-len": plan.own_tokens,
            "--gsp-output-len": plan.output_tokens,
        }
    return {
        "--dataset-name": "random",
        "--random-input-len": round(plan.own_tokens * (1 + plan.spread)),
        "--random-output-len": round(plan.output_tokens * (1 + plan.spread)),
        "--random-range-ratio": round((1 - plan.spread) / (1 + plan.spread), 3),
    }
