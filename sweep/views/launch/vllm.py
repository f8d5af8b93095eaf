"""`vllm serve` and its router."""

import json
from typing import Any

from sweep.physics.placement.memory import GIB
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch import common, vllm_client
from sweep.views.launch.common import WIDE_TYPES, Measurement, Step
from sweep.views.launch.shell import (
    FIRST_HOST,
    NODE_RANK,
    THIS_HOST,
    above_one,
    command,
)
from sweep.views.launch.vllm_client import PORT

_KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}


def serve(plan: Deployment, worker: Worker) -> list[Step]:
    layout, queries = worker.devices, worker.rank_sequences * (1 + plan.proposed_tokens)
    options = {
        "--tensor-parallel-size": layout.tp,
        "--pipeline-parallel-size": above_one(layout.pp),
        "--data-parallel-size": above_one(layout.dp),
        "--enable-expert-parallel": layout.ep > 1,
        "--decode-context-parallel-size": above_one(layout.dcp),
        "--dtype": WIDE_TYPES.get(plan.converted_to),
        "--quantization": plan.engine.converts.get(plan.converted_to),
        "--kv-cache-dtype": plan.cache_word,
        "--language-model-only": plan.model.vision,
        "--trust-remote-code": plan.model.remote_code,
        "--max-num-seqs": worker.rank_sequences,
        "--max-model-len": plan.load.context,
        "--max-num-batched-tokens": max(worker.prefill_chunk, queries),
        "--gpu-memory-utilization": round(worker.memory_utilization, 4),
        "--cpu-offload-gb": worker.offloaded_gib or None,
        "--no-enable-prefix-caching": not plan.reuses_prefixes,
        "--kv-offloading-size": _host_cache_gib(plan, worker),
        "--speculative-config": _speculation(plan),
    }
    environment = {}
    if worker.role:
        transfer = {"kv_connector": "NixlConnector", "kv_role": _KV_ROLES[worker.role]}
        options["--kv-transfer-config"] = json.dumps(transfer)
        options["--port"] = common.WORKER_PORTS[worker.role]
        environment["VLLM_NIXL_SIDE_CHANNEL_HOST"] = THIS_HOST
    start = ["vllm", "serve", plan.checkpoint]
    return common.on_each_server(
        worker, lambda first: command(start, options | _nodes(worker, first), environment)
    )


def _host_cache_gib(plan: Deployment, worker: Worker) -> float | None:
    """For each dp rank. It takes the one connector, which a disaggregated worker needs itself."""
    return None if worker.role else round(plan.host_cache / worker.layout.dp / GIB, 1) or None


def _nodes(worker: Worker, first: bool) -> dict[str, Any]:
    if worker.servers == 1:
        return {}
    return {
        "--nnodes": worker.servers,
        "--node-rank": 0 if first else NODE_RANK,
        "--master-addr": FIRST_HOST,
        "--headless": not first,
    }


def _speculation(plan: Deployment) -> str:
    if not plan.proposed_tokens:
        return ""
    method, draft = plan.engine.decodings[plan.settings["decoding"]], common.draft_checkpoint(plan)
    config = {"method": method, "num_speculative_tokens": plan.proposed_tokens}
    return json.dumps(config | {"model": draft} if draft else config)


def route(plan: Deployment) -> str:
    workers = {f"--{worker.role}": tuple(common.addresses(worker)) for worker in plan.workers}
    options = {"--vllm-pd-disaggregation": True, "--policy": "round_robin", **workers}
    return command(["vllm-router"], options | {"--port": PORT})


def benchmark(plan: Deployment) -> Measurement:
    return vllm_client.benchmark(plan)
