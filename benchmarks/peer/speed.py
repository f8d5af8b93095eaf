"""Time aiconfigurator at its fastest: python speed.py [CPU_SECONDS].

One session a layout, warmed before the clock starts. No configuration comes twice, because a
session answers a repeat from its cache.
"""

import gc
import itertools
import json
import sys
import time

from aiconfigurator.sdk.config import RuntimeConfig
from aiconfigurator.sdk.inference_session import InferenceSession
from sessions import Layout, open_session, silence

# Llama on TensorRT-LLM was the quickest for it to evaluate, of two dense models on three backends.
LAYOUTS = [Layout("meta-llama/Meta-Llama-3.1-70B", "h200_sxm", "trtllm", tp=tp) for tp in (2, 4, 8)]
BATCHES = range(1, 129)
FIRST_INPUT_TOKENS = 512
OUTPUT_TOKENS = 256


def run_batches(sessions: list[InferenceSession], input_tokens: int) -> int:
    for session, batch in itertools.product(sessions, BATCHES):
        workload = RuntimeConfig(batch_size=batch, isl=input_tokens, osl=OUTPUT_TOKENS)
        session.run_agg(workload, ctx_tokens=input_tokens)
    return len(sessions) * len(BATCHES)


def measure(budget: float) -> dict[str, float]:
    sessions = [open_session(layout) for layout in LAYOUTS]
    lengths = itertools.count(FIRST_INPUT_TOKENS, 8)
    run_batches(sessions, next(lengths))
    # Sessions keep every answer, and the collector would charge the peer for rescanning them.
    gc.disable()
    configurations, start = 0, time.process_time()
    while (spent := time.process_time() - start) < budget:
        configurations += run_batches(sessions, next(lengths))
    return {"configurations": configurations, "cpu_seconds": spent}


if __name__ == "__main__":
    silence()
    print(json.dumps(measure(float(sys.argv[1]) if sys.argv[1:] else 5.0)))
