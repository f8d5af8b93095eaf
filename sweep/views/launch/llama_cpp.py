"""`llama-server`, the GGUF file that it loads, and llama.cpp's own benchmarks."""

import math
import shlex
from pathlib import PurePath
from typing import Any

from sweep.catalog.engines import platform
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch import common
from sweep.views.launch.common import Measurement, Step
from sweep.views.launch.shell import command

RESULT_FILE = "llama-bench.json"
BATCHED_FILE = "llama-batched-bench.jsonl"

_ALL_LAYERS = 999
_CONTEXT_STEP = 256  # to which the server rounds a slot's context up
_USUAL_BATCH_TOKENS = 2048
_CONVERTER_TYPES = ("fp32", "bf16", "fp16", "mxfp4")  # that need no llama-quantize
_MIB = 2**20


def serve(plan: Deployment, worker: Worker) -> list[Step]:
    common.check_one_machine(plan)
    wanted = worker.rank_sequences * _slot_tokens(plan.load.context)
    options = {
        **_placement(plan, worker),
        "--flash-attn": "on",
        "--parallel": worker.rank_sequences,
        "--ctx-size": min(wanted, int(worker.most_tokens)),
        # Where every slot cannot have the longest request's room, they share one cache.
        "--kv-unified": wanted > worker.most_tokens,
        "--fit": "off",
        "--cache-ram": math.ceil(plan.host_cache / _MIB),
        "--no-cache-prompt": not plan.reuses_prefixes,
        **_speculation(plan),
    }
    return [Step("", command(["llama-server"], options))]


def prepare(plan: Deployment) -> list[Step]:
    """Make the GGUF file, unless the model is one already."""
    if not plan.converted_to:
        return []
    kind, source, lines = plan.engine.converts[plan.converted_to], plan.model.source, []
    if plan.model.container != "gguf":
        is_final = plan.converted_to in _CONVERTER_TYPES
        source = _file(plan) if is_final else f"{_name(plan.checkpoint)}-BF16.gguf"
        folder = [] if plan.is_on_disk else ["--local-dir", _name(plan.checkpoint)]
        lines += [["hf", "download", plan.checkpoint, *folder]] if folder else []
        wide = kind.lower() if is_final and plan.converted_to != "mxfp4" else "bf16"
        start = ["python", "convert_hf_to_gguf.py", folder[-1] if folder else plan.checkpoint]
        lines.append([*start, "--outtype", wide, "--outfile", source])
    if source != _file(plan):
        lines.append(["llama-quantize", source, _file(plan), kind])
    note = (
        f"Make the GGUF file with llama.cpp's tools, or download a published {kind} as this name."
    )
    return [Step(note, "\n".join(map(shlex.join, lines)))]


def _name(checkpoint: str) -> str:
    return PurePath(checkpoint).name.removesuffix(".gguf").lstrip("-") or "model"


def _file(plan: Deployment) -> str:
    if plan.model.container == "gguf" and plan.precision == plan.model.precision:
        return plan.model.source
    return f"{_name(plan.checkpoint)}-{plan.precision.upper()}.gguf"


def _slot_tokens(context: float) -> int:
    return math.ceil(context / _CONTEXT_STEP) * _CONTEXT_STEP


def _placement(plan: Deployment, worker: Worker, separator: str = ",") -> dict[str, Any]:
    """The options that the server and the benchmarks share."""
    layout, kind, is_cpu = (
        worker.layout,
        plan.settings["offload_kind"],
        platform(worker.chip) == "cpu",
    )
    gpu_layers = _ALL_LAYERS
    if kind == "layers" and worker.host_layers:
        gpu_layers = sum(worker.stage_layers) + 1 - worker.host_layers  # the head counts as one
    split = "tensor" if layout.tp > 1 else "layer" if layout.pp > 1 else "none"
    return {
        "--model": _file(plan),
        "--device": is_cpu and "none",
        "--n-gpu-layers": 0 if is_cpu else gpu_layers,
        "--n-cpu-moe": (kind == "experts" and worker.host_layers) or None,
        "--split-mode": not is_cpu and split,
        "--tensor-split": layout.chips > 1
        and separator.join(map(str, worker.stage_layers * layout.tp)),
        "--batch-size": max(worker.prefill_chunk, _USUAL_BATCH_TOKENS),
        "--ubatch-size": worker.prefill_chunk,
        "--cache-type-k": plan.cache_word,
        "--cache-type-v": plan.cache_word,
    }


def _speculation(plan: Deployment) -> dict[str, Any]:
    if not plan.proposed_tokens:
        return {}
    draft = common.draft_checkpoint(plan)
    return {
        "--spec-type": plan.engine.decodings[plan.settings["decoding"]],
        "--spec-draft-model": draft
        and (draft if draft.endswith(".gguf") else f"{_name(draft)}.gguf"),
        "--spec-draft-n-max": plan.proposed_tokens,
    }


def benchmark(plan: Deployment) -> Measurement:
    """One sequence, with an empty and a filled cache; then the whole batch, if there is one."""
    (worker,), load = plan.workers, plan.load
    prompt, answer = load.prefix_tokens + load.own.mean, load.output.mean
    single = {
        **_placement(plan, worker, "/"),
        "--flash-attn": 1,
        "--n-prompt": prompt,
        "--n-gen": answer,
        "--n-depth": f"0,{prompt}"
        if 2 * prompt <= min(plan.model.max_context, worker.most_tokens)
        else 0,
        "--repetitions": 3,
        "--output": "json",
    }
    commands = {RESULT_FILE: command(["llama-bench"], single)}
    if (batch := min(worker.rank_sequences, int(worker.most_tokens / (prompt + answer)))) > 1:
        batched = {
            **_placement(plan, worker),
            "--flash-attn": "on",
            "--ctx-size": batch * _slot_tokens(prompt + answer),
            "-npp": prompt,
            "-ntg": answer,
            "-npl": batch,
            "--output-format": "jsonl",
        }
        commands[BATCHED_FILE] = command(["llama-batched-bench"], batched)
    lines = (f"{run} > {name}" for name, run in commands.items())
    return Measurement("\n".join(lines), " ".join(commands), drives_server=False)
