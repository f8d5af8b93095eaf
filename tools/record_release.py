"""Store a release's files and its public surface, for `tests/releases` to hold later ones to.

Run it with that release installed: `python tools/record_release.py tests/releases/N`. The folder
must hold a `grid.toml` and a `measurements.csv`. Only public names are used, so that any release
can run it.
"""

import contextlib
import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import sweep

# What `sweep list` shows, and the column that names each entry.
TOPICS = {
    "models": "model", "hardware": "hardware", "settings": "setting", "results": "result",
    "benchmarks": "benchmark", "grids": "grid",
}  # fmt: skip
_LISTED = ("unit", "words", "flags", "min", "max", "id", "needs")
_POINT = {"model": "Qwen3-8B", "hardware": "h100-sxm"}


def command(*arguments: str) -> str:
    line = [sys.executable, "-m", "sweep", *arguments]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def arguments(function: Any) -> list[list[Any]]:
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]


def flags(help_text: str) -> list[str]:
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help_text.partition("Options:")[2])))


def _listing(topic: str) -> dict[str, dict[str, Any]]:
    rows = json.loads(command("list", topic, "--format", "json"))
    return {row[TOPICS[topic]]: {key: row[key] for key in _LISTED if row.get(key)} for row in rows}


def _surface() -> dict[str, Any]:
    public = {name: getattr(sweep, name) for name in sweep.__all__}
    commands = re.findall(r"^  ([a-z]+)  ", command("--help").partition("Commands:")[2], re.M)
    return {
        "names": sorted(public),
        "functions": {name: arguments(f) for name, f in public.items() if inspect.isfunction(f)},
        "flags": {name: flags(command(name, "--help")) for name in commands},
        "explanation": sorted(vars(sweep.explain(**_POINT))),
        **{topic: _listing(topic) for topic in TOPICS},
    }


def _store_files() -> None:
    command("run", "grid.toml", "-o", "result.nc")
    command("pareto", "result.nc", "-o", "front.nc")
    command("calibrate", "measurements.csv", "-o", "calibration.json")
    sweep.run(**_POINT, batch=[1, 16], calibration="calibration.json", out="calibrated.nc").close()
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            for name in _listing("grids"):
                command("init", name)
        shutil.copytree(Path(scratch) / "grids", "grids", dirs_exist_ok=True)
    command("plan", "grids/fleet.toml", "-o", "plan.nc")
    command("compose", "grids/council.toml", "--thin", "0.2", "-o", "composed.nc")
    if hasattr(sweep, "size"):  # Release 1 has neither sizings nor Zarr stores.
        command("run", "grid.toml", "--variables", "speed,cost,ttft", "-o", "result.zarr")
        traffic = "workload=chat", "request_rate=20", "--subject-to", "ttft_p99 <= 2 s"
        command("size", "model=Qwen3-8B", "hardware=h100-sxm,l40s", *traffic, "-o", "size.nc")


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        _store_files()
        Path("surface.json").write_text(json.dumps(_surface(), indent=1) + "\n")
