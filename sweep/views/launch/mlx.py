"""`mlx_lm.server`, the checkpoint that it loads, and `mlx_lm.benchmark`."""

from pathlib import PurePath

from sweep.catalog.precisions import PRECISIONS
from sweep.planning.deployment import Deployment, Worker
from sweep.views.launch import common
from sweep.views.launch.common import Measurement, Step
from sweep.views.launch.shell import command

RESULT_FILE = "benchmark.csv"

# Its last line reads "Averages: prompt_tps=..., generation_tps=...", each for the whole batch.
_AS_TABLE = """ |
  awk -F '[=,]' '/^Averages/ {{
    print "batching,lengths,batch,input_tokens,output_tokens,ttft,tpot"
    print "static-full,fixed,{batch},{prompt},{answer}," {batch} * {prompt} / $2 "," {batch} / $4
  }}' > {file}"""


def _folder(plan: Deployment) -> str:
    if not plan.converted_to:
        return plan.checkpoint
    return f"{PurePath(plan.checkpoint).name.lstrip('-')}-{plan.converted_to}"


def prepare(plan: Deployment) -> list[Step]:
    if not plan.converted_to:
        return []
    options = {
        "--hf-path": plan.checkpoint,
        "--mlx-path": _folder(plan),
        "--quantize": True,
        "--q-bits": plan.engine.converts[plan.converted_to],
        "--q-group-size": PRECISIONS[plan.converted_to].group,
        "--trust-remote-code": plan.model.remote_code,
    }
    return [Step("Quantise the checkpoint.", command(["mlx_lm.convert"], options))]


def serve(plan: Deployment, worker: Worker) -> list[Step]:
    common.check_one_machine(plan)
    options = {
        "--model": _folder(plan),
        "--trust-remote-code": plan.model.remote_code,
        "--decode-concurrency": worker.rank_sequences,
        "--prefill-step-size": worker.prefill_chunk,
        "--kv-bits": plan.cache_word,
        "--draft-model": plan.proposed_tokens > 0 and common.draft_checkpoint(plan),
        "--num-draft-tokens": plan.proposed_tokens or None,
    }
    serial = worker.rank_sequences > 1 and (plan.cache_word or plan.proposed_tokens)
    note = "With a draft or a quantised cache, it serves one request at a time." if serial else ""
    return [Step(note, command(["mlx_lm.server"], options))]


def benchmark(plan: Deployment) -> Measurement:
    (worker,), load = plan.workers, plan.load
    prompt, answer = load.prefix_tokens + load.own.mean, load.output.mean
    options = {
        "--model": _folder(plan),
        "--trust-remote-code": plan.model.remote_code,
        "--prompt-tokens": prompt,
        "--generation-tokens": answer,
        "--batch-size": worker.rank_sequences,
        "--prefill-step-size": worker.prefill_chunk,
    }
    sizes = {"batch": worker.rank_sequences, "prompt": prompt, "answer": answer}
    table = _AS_TABLE.format(file=RESULT_FILE, **sizes)
    run = command(["mlx_lm.benchmark"], options) + table
    return Measurement(run, RESULT_FILE, drives_server=False, unapplied=("kv_precision",))
