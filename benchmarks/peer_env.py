"""Run the scripts in benchmarks/peer inside aiconfigurator's own environment."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

PEER = "aiconfigurator"
PEER_VERSION = "0.12.0"
SCRIPTS = Path(__file__).resolve().parent / "peer"
DEFAULT_ENVIRONMENT = SCRIPTS.parents[1] / ".venv-peer"


@cache
def peer_python() -> Path:
    """The interpreter of $SWEEP_PEER_ENV or .venv-peer, which is made on first use."""
    folder = Path(os.environ.get("SWEEP_PEER_ENV") or DEFAULT_ENVIRONMENT).expanduser().absolute()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "pyvenv.cfg").exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise RuntimeError(
                f"{folder} is in use and is not a virtual environment. "
                "Set SWEEP_PEER_ENV to a new folder."
            )
        _run(sys.executable, "-m", "venv", folder)
    if not _has_peer(python):
        print(f"Installing {PEER} {PEER_VERSION} in {folder}", file=sys.stderr)
        _run(python, "-m", "pip", "install", "--quiet", f"{PEER}=={PEER_VERSION}")
    return python


def run_peer(script: str | Path, *args: object) -> Any:
    """Run a script of benchmarks/peer, such as "speed.py", and parse the JSON that it prints."""
    return json.loads(_run(peer_python(), "-E", SCRIPTS / Path(script).with_suffix(".py"), *args))


def _has_peer(python: Path) -> bool:
    probe = f"from importlib.metadata import version; print(version({PEER!r}))"
    try:
        return _run(python, "-I", "-c", probe).strip() == PEER_VERSION
    except RuntimeError:
        return False


def _run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout
