"""aisimulate's replay of a Mooncake log on one H200, by its own timer. Prints JSON."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

source = {"type": "trace", "paths": [sys.argv[1]], "format": "mooncake", "block_size": 512}
job = {
    "traffic": {"source": source, "load": {"type": "trace_timestamps", "speedup": 1}},
    "engine": {
        "mode": "aggregated",
        "model": "meta-llama/Meta-Llama-3.1-8B",  # bundled, so that nothing is downloaded
        "hardware": "h200_sxm",
        "backend": "vllm",
        "workers": {"aggregated": {}},
    },
}
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "job.yaml").write_text(json.dumps(job), encoding="utf-8")
    program = Path(sys.executable).with_name("aisimulate")
    printed = subprocess.check_output(
        [program, "predict", "-c", "job.yaml", "--format", "json", "--output-dir", "out"],
        cwd=folder,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
report = json.loads(printed)
found = {
    "requests": report["completed_requests"],
    "seconds": report["wall_time_ms"] / 1e3,
    "cache_hit": report["first_admission_prefix_cache_reused_ratio"],
}
print(json.dumps(found))
