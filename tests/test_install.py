"""A wheel and a git URL must both run the main job outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_main_job_anywhere(source, tmp_path):
    def call(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    call(sys.executable, "-m", "venv", "env")
    scripts = tmp_path / "env" / "bin"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(scripts / "pip", "wheel", "--no-deps", "-w", "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    call(scripts / "pip", "install", package)
    call(scripts / "sweep", "init", "fast-modes")
    assert "speed" in call(scripts / "sweep", "run", "grids/fast-modes.toml").stdout
    assert (tmp_path / "outputs" / "fast-modes.nc").stat().st_size > 1e6
