"""The desktop engines against other people's runs."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.calibration.cross_validation import left_out_errors
from sweep.calibration.published import DESKTOPS
from tools import collect_desktop_runs


def test_nine_in_ten_published_runs_are_answered(shared):
    """Rows of engines that sweep lacks count as unanswered."""
    table = pd.read_csv(shared / "independent" / "workstation.csv")
    table = collect_desktop_runs.as_settings(table[table.flag.isna()])
    posed = table[table.engine.isin(["llama.cpp", "mlx", "vllm", "sglang"])]
    # These batches share their context, and those of the desktop engines are of one sequence.
    posed = posed.assign(shared_tokens=posed.cached_tokens)
    settings = set(collect_desktop_runs.COLUMNS) - {"source", "use", "ttft", "tpot"}
    found = sweep.evaluate(posed[[*settings, "shared_tokens"]])
    assert int((found.status == 0).sum()) / len(table) > 0.9


def test_the_shipped_table_is_what_the_script_makes(shared):
    made, shipped = collect_desktop_runs.collect(shared), pd.read_csv(DESKTOPS.table)
    times = ["ttft", "tpot"]
    np.testing.assert_allclose(made[times], shipped[times], rtol=1e-5)


def test_gpt_oss_on_a_dgx_spark():
    """llama.cpp's own benchmark gives 12.0 ms a token."""
    point = {"model": "gpt-oss-20b", "hardware": "dgx-spark", "engine": "llama.cpp"}
    found = sweep.run(**point, input_tokens=0, output_tokens=32)
    assert float(found.tpot) == pytest.approx(0.012, rel=0.12)


@pytest.mark.slow
def test_median_errors_with_each_author_left_out():
    errors = left_out_errors(DESKTOPS, "source", ("tpot", "ttft"))
    median = {name: np.nanmedian(abs(np.expm1(own))) for name, own in errors.items()}
    assert median["tpot"] < 0.15
    assert median["ttft"] < 0.25
