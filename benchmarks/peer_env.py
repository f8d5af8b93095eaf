"""Run the scripts in benchmarks/peer inside each peer's own environment."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

SCRIPTS = Path(__file__).resolve().parent / "peer"


class Peer(NamedTuple):
    name: str
    requirement: tuple[str, ...]  # as pip takes it
    variable: str  # of the environment: it names a folder to use in place of `folder`
    folder: str


AICONFIGURATOR = Peer("aiconfigurator", ("aiconfigurator==0.12.0",), "SWEEP_PEER_ENV", ".venv-peer")
# Only nightly builds are published.
AISIMULATE = Peer(
    "aisimulate",
    ("--pre", "--only-binary", ":all:", "aisimulate"),
    "SWEEP_AISIMULATE_ENV",
    ".venv-peer-aisimulate",
)


@cache
def peer_python(peer: Peer) -> Path:
    """The interpreter of the peer's environment, which is made on first use."""
    given = os.environ.get(peer.variable) or SCRIPTS.parents[1] / peer.folder
    folder = Path(given).expanduser().absolute()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "pyvenv.cfg").exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise RuntimeError(
                f"{folder} is in use and is not a virtual environment. "
                f"Set {peer.variable} to a new folder."
            )
        _run(sys.executable, "-m", "venv", folder)
    if not _version(python, peer):
        print(f"Installing {peer.name} in {folder}", file=sys.stderr)
        _run(python, "-m", "pip", "install", "--quiet", *peer.requirement)
    return python


def run_peer(script: str | Path, *args: object, peer: Peer = AICONFIGURATOR) -> Any:
    """Run a script of benchmarks/peer, such as "speed.py", and parse the JSON that it prints."""
    path = SCRIPTS / Path(script).with_suffix(".py")
    return json.loads(_run(peer_python(peer), "-E", path, *args))


def peer_version(peer: Peer) -> str:
    return _version(peer_python(peer), peer)


def _version(python: Path, peer: Peer) -> str:
    probe = f"from importlib.metadata import version; print(version({peer.name!r}))"
    try:
        return _run(python, "-I", "-c", probe).strip()
    except RuntimeError:
        return ""


def _run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout
