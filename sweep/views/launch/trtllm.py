"""`trtllm-serve`, measured with vLLM's client, whose results `sweep calibrate` reads."""

import json
import shlex
from typing import Any

from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch import common, vllm_client
from sweep.views.launch.common import WIDE_TYPES, Measurement, Step
from sweep.views.launch.shell import THIS_HOST, Expanded, above_one, command

ROUTER_FILE = "router.yaml"

_POOL_NAMES = {"prefill": "context_servers", "decode": "generation_servers"}


def serve(plan: Deployment, worker: Worker) -> list[Step]:
    layout, file = worker.devices, f"{worker.role or 'trtllm'}.yaml"
    queries = worker.rank_sequences * (1 + plan.proposed_tokens)
    options = {
        "--tp_size": layout.tp * layout.dp,
        "--pp_size": above_one(layout.pp),
        "--ep_size": above_one(layout.ep),
        "--trust_remote_code": plan.model.remote_code,
        "--max_batch_size": worker.rank_sequences,
        "--max_seq_len": plan.load.context,
        "--max_num_tokens": max(worker.prefill_chunk, queries),
        "--enable_chunked_prefill": True,
        "--config": file,
    }
    if worker.role:
        options |= {"--host": THIS_HOST, "--port": common.WORKER_PORTS[worker.role]}
    start, note = ["trtllm-serve", plan.checkpoint], ""
    if worker.servers > 1:
        ranks = ["-np", str(layout.chips), "--map-by", f"ppr:{layout.chips // worker.servers}:node"]
        mpi = ["mpirun", *ranks, "--hostfile", Expanded("$HOSTFILE"), "trtllm-llmapi-launch"]
        start = [*mpi, *start]
        note = f"On the first of the {worker.servers} servers in HOSTFILE, in a folder they share."
    # JSON is YAML, and keeps any name as text.
    config = shlex.quote(json.dumps(_config(plan, worker), indent=2))
    return [Step(note, f"printf '%s\\n' {config} > {file}\n{command(start, options)}")]


def _config(plan: Deployment, worker: Worker) -> dict[str, Any]:
    cache = {
        "dtype": plan.cache_word,
        "free_gpu_memory_fraction": round(worker.cache_share, 3),
        "enable_block_reuse": plan.reuses_prefixes,
    }
    if plan.host_cache:
        cache["host_cache_size"] = int(plan.host_cache / worker.layout.chips)
    optional = {
        "dtype": WIDE_TYPES.get(plan.converted_to),
        "enable_attention_dp": worker.layout.dp > 1,
        "pp_partition": len(set(worker.stage_layers)) > 1 and worker.stage_layers,
        "speculative_config": _speculation(plan),
        "cache_transceiver_config": worker.role and {"backend": "NIXL"},
        "disable_overlap_scheduler": worker.role == "prefill",
    }
    return {
        "kv_cache_config": cache,
        "cuda_graph_config": {"max_batch_size": worker.rank_sequences, "enable_padding": True},
        **{key: value for key, value in optional.items() if value},
    }


def _speculation(plan: Deployment) -> dict[str, Any]:
    if not plan.proposed_tokens:
        return {}
    kind, draft = plan.engine.decodings[plan.settings["decoding"]], common.draft_checkpoint(plan)
    config = {"decoding_type": kind, "max_draft_len": plan.proposed_tokens}
    return config | {"speculative_model": draft} if draft else config


def route(plan: Deployment) -> str:
    config: dict[str, Any] = {
        "hostname": "localhost",
        "port": vllm_client.PORT,
        "backend": "pytorch",
    }
    for worker in plan.workers:
        urls = common.addresses(worker, scheme="")
        config[_POOL_NAMES[worker.role]] = {"num_instances": worker.count, "urls": urls}
    launch = command(["trtllm-serve", "disaggregated"], {"-c": ROUTER_FILE})
    # The shell fills in the addresses. None of this text is a user's.
    return f"cat > {ROUTER_FILE} <<END\n{json.dumps(config, indent=2)}\nEND\n{launch}"


def benchmark(plan: Deployment) -> Measurement:
    return vllm_client.benchmark(plan)
