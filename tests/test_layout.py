import ast
import subprocess
import sys
from pathlib import Path

import sweep

PACKAGE = Path(sweep.__file__).parent
TOP_DOWN = [
    "cli",
    "api",
    "views",
    "planning",
    "search",
    "pareto",
    "calibration",
    "replay",
    "compute",
    "dataset",
    "grid",
    "catalog",
    "physics",
    "io",
]


def test_a_folder_imports_only_from_those_below_it():
    upward = [
        (str(path), node.module)
        for level, folder in enumerate(TOP_DOWN)
        for path in (PACKAGE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
        and (node.module or "").startswith(tuple(f"sweep.{name}" for name in TOP_DOWN[:level]))
    ]
    assert not upward


def test_every_public_name_loads_and_leaves_jax_as_it_was():
    script = (
        "import jax; before = dict(jax.config.values)\n"
        "from sweep import *\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
