"""Run a script against release 1, taken from the git history, or against this checkout."""

import functools
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.figures import Timing

COMMIT = "0179b6f"
CURRENT = Path(__file__).resolve().parents[1]


@functools.cache
def release_1() -> Path:
    """Its folder. It runs on the libraries of this environment, so only our own code differs."""
    folder = CURRENT / "build" / f"release-{COMMIT}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "sweep", "grids"], cwd=CURRENT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder.with_suffix(".tmp"), filter="data")
        folder.with_suffix(".tmp").rename(folder)
    return folder


def fresh_python(version: Path, *arguments: object) -> tuple[Timing, str]:
    """The time and output of a new process, in an empty folder and with no compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(version), "XDG_CACHE_HOME": folder}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        wall, cpu = time.perf_counter(), _children_cpu()
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[1:4]} failed in {version}:\n{done.stderr[-2000:]}")
    return Timing(time.perf_counter() - wall, _children_cpu() - cpu), done.stdout


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


_CALLS = """
import json, resource, sys, time, warnings, sweep
warnings.simplefilter("ignore")
function, grid, settings, count = json.loads(sys.argv[1])
timings = []
for _ in range(count):
    wall, cpu = time.perf_counter(), time.process_time()
    getattr(sweep, function)(grid, **settings)
    timings.append([time.perf_counter() - wall, time.process_time() - cpu])
print(json.dumps(timings))
"""


def timed_calls(
    version: Path, function: str, grid: Path | None, settings: dict[str, Any], count: int
) -> list[Timing]:
    """Of one public function, called `count` times in a new process. The first call compiles."""
    call = json.dumps([function, grid and str(grid), settings, count])
    return [Timing(*timing) for timing in json.loads(fresh_python(version, "-c", _CALLS, call)[1])]


@functools.cache
def catalog_of_release_1() -> dict[str, list[str]]:
    """What "all" stood for. The catalogue has grown since."""
    script = (
        "import json; from sweep.catalog import chips, models; print(json.dumps("
        "{'model': list(models.catalog_models()), 'hardware': list(chips.catalog_chips())}))"
    )
    return json.loads(fresh_python(release_1(), "-c", script)[1])
