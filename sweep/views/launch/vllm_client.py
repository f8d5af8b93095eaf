"""`vllm bench serve`, which drives any server with OpenAI's API."""

import json
import math
from typing import Any

from sweep.planning.benchmark_load import Load
from sweep.planning.deployment import Deployment
from sweep.views.launch.common import Measurement
from sweep.views.launch.shell import FRESH_SEED, command

PORT = 8000
RESULT_FILE = "benchmark.json"
TRACE_FILE = "requests.jsonl"

_BLOCK_TOKENS = 16  # that the client makes of one id in a trace. It draws them anew in each run.
_WRITE_TRACE = """\
python - > {file} <<'END'
import json, numpy as np
def lengths(mean, cv, most):
    drawn = np.random.lognormal(0, np.log1p(cv**2) ** 0.5, {load.requests})
    return (drawn * mean / drawn.mean()).clip(2, most).round().astype(int).tolist()
prompts = lengths(mean={load.own.mean}, cv={load.own.cv:.3g}, most={load.own.most})
answers = lengths(mean={load.output.mean}, cv={load.output.cv:.3g}, most={load.output.most})
for at, (own, answer) in enumerate(zip(prompts, answers)):
    ids = [*range({shared}), *(f"{{at}}.{{block}}" for block in range(own // {block} + 1))]
    sizes = dict(input_length={shared} * {block} + own, output_length=answer)
    print(json.dumps(dict(sizes, hash_ids=ids, timestamp=0)))
END
"""


def benchmark(plan: Deployment, port: int = PORT) -> Measurement:
    load = plan.load
    # Its gaps between arrivals are gamma-distributed, with this shape.
    burstiness = round(load.arrival_cv**-2, 4) if load.arrival_cv else math.inf
    options = {
        "--backend": "openai",
        "--model": plan.checkpoint,
        "--trust-remote-code": plan.model.remote_code,
        "--port": port != PORT and port,
        **_prompts(load),
        "--ignore-eos": True,
        # With the same seed, a second run would find the first one's prompts in the cache.
        "--seed": FRESH_SEED,
        "--max-concurrency": load.concurrency,
        "--request-rate": load.rate,
        "--burstiness": burstiness if load.rate and burstiness != 1 else None,
        "--num-prompts": load.requests,
        "--num-warmups": 1,
        "--percentile-metrics": "ttft,tpot,e2el",
        "--save-result": True,
        "--result-filename": RESULT_FILE,
    }
    shared = load.prefix_tokens // _BLOCK_TOKENS
    trace = _WRITE_TRACE.format(file=TRACE_FILE, load=load, shared=shared, block=_BLOCK_TOKENS)
    run = command(["vllm", "bench", "serve"], options)
    return Measurement(trace + run if load.long_tailed else run, RESULT_FILE)


def _prompts(load: Load) -> dict[str, Any]:
    if load.long_tailed:
        return {
            "--dataset-name": "timed_trace",
            "--dataset-path": TRACE_FILE,
            "--no-self-timed": True,
        }
    own, output = load.own.spread, load.output.spread
    return {
        "--dataset-name": "random",
        "--random-prefix-len": load.prefix_tokens or None,
        "--random-input-len": load.own.mean,
        "--random-output-len": load.output.mean,
        "--random-range-ratio": own
        if own == output
        else json.dumps({"input": own, "output": output}),
    }
