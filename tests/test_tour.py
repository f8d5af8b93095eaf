import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

TOUR = Path(__file__).parents[1] / "examples" / "tour.ipynb"


def test_the_notebook_is_stored_without_outputs():
    cells = json.loads(TOUR.read_text(encoding="utf-8"))["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_notebook_runs_and_its_last_cell_needs_no_sweep(tmp_path):
    nbclient = pytest.importorskip("nbclient")
    nbformat = pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    notebook = nbformat.read(TOUR, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("application/vnd.plotly.v1+json" in output.get("data", {}) for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "SweepWarning" not in printed
    # Reading memory is part of a token's time, but not all of it.
    assert 0 < float(re.search(r"buys ([\d.]+)%", printed)[1]) < 1

    code = f"import sys; sys.modules['sweep'] = None\n{notebook.cells[-1].source}"
    alone = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "mi355x" in alone.stdout
    assert alone.stdout in printed
