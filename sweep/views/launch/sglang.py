"""`sglang serve`, its router and its traffic benchmark."""

import math
from typing import Any

from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch import common, vllm_client
from sweep.views.launch.common import WIDE_TYPES, Measurement, Step
from sweep.views.launch.shell import (
    FIRST_HOST,
    FRESH_SEED,
    NODE_RANK,
    THIS_HOST,
    Expanded,
    above_one,
    command,
)

RESULT_FILE = "benchmark.jsonl"
PORT = 30000

_RENDEZVOUS = Expanded(f"{FIRST_HOST}:25000")


def serve(plan: Deployment, worker: Worker) -> list[Step]:
    layout = worker.devices
    options = {
        "--model-path": plan.checkpoint,
        # Its tp counts every device of a stage, and its limits are for all ranks together.
        "--tp-size": layout.tp * layout.dp,
        "--pp-size": above_one(layout.pp),
        "--attn-dp-size": above_one(layout.dp),
        "--ep-size": above_one(layout.ep),
        # Its expert groups must be equal, so copies of some experts fill them up.
        "--ep-num-redundant-experts": -int(plan.model.numbers().experts) % layout.ep or None,
        "--dcp-size": above_one(layout.dcp),
        "--dtype": WIDE_TYPES.get(plan.converted_to),
        "--quantization": plan.engine.converts.get(plan.converted_to),
        "--kv-cache-dtype": plan.cache_word,
        "--trust-remote-code": plan.model.remote_code,
        "--max-running-requests": worker.rank_sequences * layout.dp,
        "--context-length": plan.load.context,
        "--chunked-prefill-size": worker.prefill_chunk * layout.dp,
        "--mem-fraction-static": round(worker.static_share, 3),
        "--cpu-offload-gb": worker.offloaded_gib or None,
        **_cache_pools(plan, worker),
        **_speculation(plan),
    }
    if worker.role:
        port = common.WORKER_PORTS[worker.role]
        options |= {"--disaggregation-mode": worker.role, "--host": THIS_HOST, "--port": port}
    uneven = len(set(worker.stage_layers)) > 1
    environment = {
        "SGLANG_PP_LAYER_PARTITION": uneven and ",".join(map(str, worker.stage_layers)),
        # Else its AMD attention kernels take 15% off the share of memory that it is given.
        "SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION": worker.chip.vendor == "amd" and 1,
    }
    start = ["sglang", "serve"]
    return common.on_each_server(
        worker, lambda first: command(start, options | _nodes(worker, first), environment)
    )


def _cache_pools(plan: Deployment, worker: Worker) -> dict[str, Any]:
    """It divides its cache by fixed ratios, unless told what each kind of layer needs."""
    states = worker.state_slots * worker.rank_sequences * worker.layout.dp
    host_gb = 0 if worker.role == "decode" else int(plan.host_cache / worker.devices.chips / 1e9)
    ratio = worker.window_ratio
    return {
        "--swa-full-tokens-ratio": ratio and math.ceil(ratio * 1000) / 1000,
        "--max-mamba-cache-size": states or None,
        "--disable-radix-cache": 0 < worker.state_slots < plan.engine.state_slots,
        "--enable-hierarchical-cache": host_gb > 0,
        "--hicache-size": host_gb or None,
    }


def _nodes(worker: Worker, first: bool) -> dict[str, Any]:
    if worker.servers == 1:
        return {}
    rank = 0 if first else NODE_RANK
    return {"--nnodes": worker.servers, "--node-rank": rank, "--dist-init-addr": _RENDEZVOUS}


def _speculation(plan: Deployment) -> dict[str, Any]:
    if not plan.proposed_tokens:
        return {}
    return {
        "--speculative-algorithm": plan.engine.decodings[plan.settings["decoding"]],
        "--speculative-draft-model-path": common.draft_checkpoint(plan),
        "--speculative-num-steps": plan.proposed_tokens,
        "--speculative-eagle-topk": 1,
        "--speculative-num-draft-tokens": plan.proposed_tokens + 1,
    }


def route(plan: Deployment) -> str:
    """The router asks each worker for its role."""
    urls = [url for worker in plan.workers for url in common.addresses(worker)]
    options = {"--model-id": plan.checkpoint, "--worker-urls": urls, "--no-tokenizer": True}
    return command(["sgl-router"], options | {"--port": PORT})


def benchmark(plan: Deployment) -> Measurement:
    load = plan.load
    # Its own client has one spread for all lengths, a prefix's included, and only Poisson arrivals.
    one_spread = load.own.spread == load.output.spread and not load.long_tailed
    poisson = not load.rate or load.arrival_cv == 1
    if not (one_spread and poisson) or (load.prefix_tokens and load.own.spread):
        return vllm_client.benchmark(plan, PORT)
    routed = len(plan.workers) > 1
    options = {
        "--backend": "sglang",
        "--model": plan.checkpoint,
        **_prompts(plan),
        # Else a second run would find the first one's prompts in the cache.
        **({"--seed": FRESH_SEED} if routed else {"--flush-cache": True}),
        "--max-concurrency": load.concurrency,
        "--request-rate": load.rate,
        "--num-prompts": load.requests,
        "--output-file": RESULT_FILE,
    }
    start = ["python", "-m", "sglang.benchmark.server_traffic"]
    return Measurement(command(start, options), RESULT_FILE)


def _prompts(plan: Deployment) -> dict[str, Any]:
    """This client's lengths are the longest, and its ratio is the shortest over the longest."""
    load = plan.load
    if load.prefix_tokens:
        return {
            "--dataset-name": "generated-shared-prefix",
            "--gsp-num-groups": 1,
            "--gsp-prompts-per-group": load.requests,
            "--gsp-system-prompt-len": load.prefix_tokens,
            "--gsp-question-len": load.own.mean,
            "--gsp-output-len": load.output.mean,
        }
    return {
        "--dataset-name": "random",
        "--random-input-len": round(load.own.mean * (1 + load.own.spread)),
        "--random-output-len": round(load.output.mean * (1 + load.own.spread)),
        "--random-range-ratio": round((1 - load.own.spread) / (1 + load.own.spread), 4),
    }
