import numpy as np
import pandas as pd
import pytest

import sweep

BATCHES = [1, 4, 16, 64]


def two_layouts(slower):
    """Two engines' sweeps as predicted, but for the first being `slower` times as slow."""
    table = pd.DataFrame(
        {"engine": engine, "batch": batch} for engine in ("trtllm", "vllm") for batch in BATCHES
    ).assign(model="Llama-3.1-8B", hardware="h100-sxm", input_tokens=1024, output_tokens=256)
    predicted = sweep.evaluate(table).tpot.values
    return table.assign(tpot=predicted * np.where(table.engine == "trtllm", slower, 1))


def test_right_predictions_leave_no_regret():
    found = sweep.validate(two_layouts(1.0)).attrs
    assert (found["regret"], found["regret_p90"]) == (0, 0)
    assert found["regret_choices"] > 0


def test_regret_is_the_real_cost_of_the_pick_over_the_best():
    """One sweep, run on two chips that differ only in price and, unknown to sweep, in speed.

    At half the price a chip is the pick. If it really needs a quarter of the batch for each speed,
    it costs twice as much as the other.
    """
    speeds = {4: 0.010, 16: 0.020, 64: 0.040}
    table = pd.DataFrame(
        {"hardware": chip, "batch": batch * share, "tpot": tpot}
        for chip, share in (("dear", 4), ("cheap", 1))
        for batch, tpot in speeds.items()
    )
    chips = {"dear": {"like": "h200-sxm", "price": 4}, "cheap": {"like": "h200-sxm", "price": 2}}
    found = sweep.validate(
        table, grid={"hardware": chips}, model="Llama-3.1-8B", input_tokens=64, output_tokens=256
    )
    assert found.attrs["regret"] == pytest.approx(1.0, rel=1e-3)


def test_one_deployment_offers_no_choice():
    assert "regret" not in sweep.validate(two_layouts(1.0)[: len(BATCHES)]).attrs
