"""The page of a sizing, in real Chromium."""

import numpy as np
import pandas as pd
import pytest

import sweep

SETTINGS = {"model": "Qwen3-8B", "hardware": ["h100-sxm", "l40s"], "shard": "tp1", "batch": 64}
PER_HOUR = (360, 1440, 720)


@pytest.fixture(scope="module")
def log():
    arrivals = [hour + np.arange(count) / count for hour, count in enumerate(PER_HOUR)]
    seconds = 3600 * np.concatenate(arrivals)
    return pd.DataFrame({"arrival": seconds, "input_tokens": 800, "output_tokens": 200})


def drawn(page, chart, trace, axis="y"):
    script = f"() => Array.from(document.getElementById('{chart}')._fullData[{trace}].{axis})"
    return page.evaluate(script)


def test_it_shows_the_load_the_tails_the_bills_and_the_launch_of_each_deployment(visit, log):
    sizing = sweep.size(**SETTINGS, workload=log, subject_to="ttft_p99 <= 2 s")
    page = visit(sizing)
    assert drawn(page, "day", 0) == pytest.approx(np.array(PER_HOUR) / 3600, rel=0.01)
    assert drawn(page, "bills", 0, "x") == pytest.approx(sizing.monthly_fixed.values)
    assert drawn(page, "ttft", 1) == [2]

    page.select_option("#deployment", "1")
    page.reload()
    second = sizing.isel(point=1)
    assert second.hardware.item() in page.text_content("#choice")
    assert drawn(page, "ttft", 0)[-1] == pytest.approx(float(second.ttft_p99))
    assert drawn(page, "day", 1)[:-1] == second.hourly_replicas.values.tolist()
    assert page.text_content("#launch pre") == sweep.export(second)

    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_without_an_answer_it_says_why(visit, log):
    with pytest.warns(sweep.SweepWarning):
        sizing = sweep.size(**SETTINGS, workload=log, subject_to="ttft_p99 <= 1 ms")
    page = visit(sizing)
    assert "prompt alone" in page.text_content("#no-answer")
    assert page.is_hidden("#sizing")
