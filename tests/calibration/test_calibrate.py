import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.calibration.published import SERVERS
from sweep.catalog.calibrations import Calibration
from sweep.catalog.chips import find_chip


def series_of(model, hardware, engine, precision):
    table = pd.read_csv(SERVERS.table)
    chosen = (table.model == model) & (table.hardware == hardware) & (table.engine == engine)
    chosen &= (table.precision == precision) & (table.batching == "continuous")
    return (
        table[chosen].drop(columns="use").dropna(axis=1, how="all").sample(frac=1, random_state=0)
    )


def tpot_error(table, **settings):
    return float(abs(sweep.validate(table, **settings).tpot_error).median())


@pytest.fixture(scope="module")
def series():
    return series_of("Llama-3.3-70B-Instruct", "mi300x", "vllm", "fp8")


@pytest.mark.parametrize("factor", [0.85, 1.5])
def test_a_setup_that_is_slower_or_faster_throughout_is_learned(series, factor):
    settings = series.drop(columns=["ttft", "tpot"])
    runs = settings.assign(tpot=factor * sweep.evaluate(settings).tpot.values)
    found = sweep.calibrate(runs[:8])
    assert found.error_before == pytest.approx(abs(1 / factor - 1), abs=1e-3)
    assert found.error_after < 0.03
    assert tpot_error(runs[8:], calibration=found) < 0.02


def test_a_row_in_milliseconds_is_named_and_left_out(series, tmp_path):
    slipped = series[:5].copy()
    slipped.iloc[4, slipped.columns.get_loc("tpot")] *= 1000
    slipped.to_csv(tmp_path / "runs.csv", index=False)
    with pytest.warns(sweep.SweepWarning, match=r"runs.csv, line 6 is left out: tpot .* \(ms\)"):
        found = sweep.calibrate(tmp_path / "runs.csv")
    assert found.setups == sweep.calibrate(series[:4]).setups
    with pytest.raises(sweep.SweepError, match="no row can be used"):
        sweep.calibrate(slipped[4:])


def test_a_header_may_give_the_unit(series):
    rows = series[:4]
    typed = rows.drop(columns="tpot").assign(**{"TPOT (ms)": rows.tpot * 1000})
    np.testing.assert_allclose(sweep.validate(typed).measured_tpot, rows.tpot)


def test_results_record_their_calibration_and_other_chips_are_untouched(series, tmp_path):
    path = tmp_path / "mine.json"
    sweep.calibrate(series[:4].assign(tpot=series.tpot[:4] * 1.5), out=path)
    assert json.loads(path.read_text())["sweep_calibration_format"] == 2
    table = {"hardware": ["mi300x", "h200-sxm"], "model": "Llama-3.1-8B", "shard": "tp1"}
    shipped, mine = sweep.evaluate(table), sweep.evaluate(table, calibration=path)
    assert mine.tpot[0] > 1.2 * shipped.tpot[0] and mine.tpot[1] == shipped.tpot[1]
    assert mine.attrs["calibration"].startswith("mine.json")
    path.unlink()
    assert (sweep.evaluate(mine).tpot == mine.tpot).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "not a calibration file"),
        ('{"sweep_calibration_format": 3}', "Upgrade sweep"),
        ('{"sweep_calibration_format": 1, "setups": [{"engine": "vllm"}]}', "setups.0.hardware"),
        ('{"sweep_calibration_format": 1, "setups": [{"engine": "vlm"}]}', "setups.0.engine"),
    ],
)
def test_a_bad_calibration_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(sweep.SweepError, match=f"bad.json: .*{message}"):
        sweep.run(model="gpt2", hardware="l4", calibration=tmp_path / "bad.json")


def test_a_client_file_with_what_it_does_not_say(shared):
    files = sorted((shared / "measured" / "raw_formats" / "aiperf").glob("*.json"))
    with pytest.warns(sweep.SweepWarning, match="times as long as predicted"):
        found = sweep.calibrate(files, hardware="l40s", shard="tp1")
    assert [(setup.hardware, setup.rows) for setup in found.setups] == [("l40s", 3)]
    assert found.error_after < 0.1


LLAMA = {"model": "Llama-3.1-8B", "hardware": "h100-sxm", "shard": "tp1"}
LLAMA |= {"input_tokens": 1024, "output_tokens": 256}
SLOW_CHIP = {"hardware_memory_bandwidth": "0.75x", "hardware_flops_bf16": "0.75x"}


def measured_on(chip, table, *metrics):
    """What a server would show whose chip is not the one on the data sheet."""
    truth = sweep.evaluate(table, **LLAMA, **chip)
    return pd.DataFrame(table).assign(**{name: truth[name].values for name in metrics})


def test_percentiles_of_open_loop_runs_alone_teach_the_means():
    table = {"request_rate": [2, 4, 6, 8, 10, 12], "batch": 256}
    mine = sweep.calibrate(measured_on(SLOW_CHIP, table, "ttft_p99", "tpot_p95"), **LLAMA)
    means = measured_on(SLOW_CHIP, table, "tpot")
    assert tpot_error(means, **LLAMA, calibration=mine) < tpot_error(means, **LLAMA) / 2


def test_a_run_that_sweep_thinks_overloaded_teaches_it_otherwise():
    rates = np.arange(1, 60.0)
    served = sweep.evaluate({"request_rate": rates}, **LLAMA, batch=128).status.values == 0
    table = {"request_rate": [rates[served][-1] * share for share in (0.5, 1.1)], "batch": 128}
    fast = {"hardware_memory_bandwidth": "1.25x", "hardware_flops_bf16": "1.25x"}
    mine = sweep.calibrate(measured_on(fast, table, "tpot", "ttft"), **LLAMA)
    assert sweep.evaluate(table, **LLAMA).status.values.any()
    assert not sweep.evaluate(table, **LLAMA, calibration=mine).status.values.any()


def test_runs_narrow_the_uncertainty_most_for_their_own_model_and_add_up():
    runs = measured_on(SLOW_CHIP, {"batch": [1, 4, 16, 64]}, "tpot")
    first = sweep.calibrate(runs[:2], **LLAMA)
    both = sweep.calibrate(runs[2:], **LLAMA, calibration=first)
    assert (both.setups[0].rows, len(both.setups[0].runs)) == (4, 4)
    table = {
        "model": ["Llama-3.1-8B", "Qwen3-8B", "Qwen3-8B"],
        "hardware": ["h100-sxm"] * 2 + ["b200"],
    }
    own, other_model, other_chip = (
        sweep.evaluate(table, calibration=both).uncertainty / sweep.evaluate(table).uncertainty
    ).values
    assert own < other_model < other_chip == 1


def test_runs_that_contradict_each_other_move_nothing_and_widen_the_uncertainty():
    runs = measured_on({}, {"batch": [8, 8, 9, 9, 10, 10]}, "tpot")
    mine = sweep.calibrate(runs.assign(tpot=runs.tpot * np.tile([1.4, 1 / 1.4], 3)), **LLAMA)
    before, after = sweep.run(**LLAMA), sweep.run(**LLAMA, calibration=mine)
    assert float(after.tpot) == pytest.approx(float(before.tpot), rel=1e-4)
    assert mine.error_after == mine.error_before
    assert after.uncertainty > 0.25 > before.uncertainty


def test_a_file_of_format_1_predicts_what_release_1_did():
    """Release 1's figures for short prompts and large experts, whose formulas have grown."""
    found = sweep.evaluate(
        {"model": ["Llama-3.1-8B", "Mixtral-8x7B-v0.1"]},
        hardware="h100-sxm",
        shard="tp2",
        input_tokens=64,
        calibration=Path(__file__).parents[1] / "releases" / "1" / "calibration.json",
    )
    np.testing.assert_allclose(found.ttft, [0.02869062, 0.04778694], rtol=1e-4)
    np.testing.assert_allclose(found.tpot, [0.00555414, 0.00873051], rtol=1e-4)


def test_runs_extend_the_evidence():
    chip = find_chip("gaudi3")
    far = {"rank_requests": 5000, "tokens": 1e6}
    assert Calibration().beyond_evidence("vllm", chip, **far) == [
        "unmeasured chip",
        "batch",
        "context",
    ]
    assert Calibration().beyond_evidence("vllm", find_chip("h100-sxm"), 8, 2048) == []
    server = LLAMA | {"hardware": "gaudi3"}
    mine = sweep.calibrate({"batch": [1], "tpot": [0.008]}, **server)
    assert mine.beyond_evidence("vllm", chip, **far) == ["batch", "context"]


def test_one_run_far_off_is_warned_of_and_followed_but_says_less_of_other_batches():
    run = measured_on({}, {"batch": [8]}, "tpot")
    with pytest.warns(sweep.SweepWarning, match="vllm on h100-sxm took 2.2 times as long"):
        mine = sweep.calibrate(run.assign(tpot=2.2 * run.tpot), **LLAMA)
    points = sweep.evaluate({"batch": [8, 64]}, **LLAMA, calibration=mine)
    assert points.tpot[0] == pytest.approx(2.2 * run.tpot[0], rel=0.03)
    assert points.uncertainty[1] > sweep.run(**LLAMA, batch=64).uncertainty
    found = sweep.compare(points, minimize="tpot")
    assert found.low[0] < 2.2 * run.tpot[0] < found.high[0]
    spread = found.high / found.low - 1
    assert spread[0] < spread[1] / 2


def test_one_run_that_the_fit_cannot_follow_is_warned_of_and_widens_the_uncertainty():
    run = measured_on({}, {"batch": [8]}, "tpot")  # Half of this is beyond the roofline.
    with pytest.warns(sweep.SweepWarning, match="took 0.5 times as long"):
        mine = sweep.calibrate(run.assign(tpot=run.tpot / 2), **LLAMA)
    after = sweep.run(**LLAMA, batch=8, calibration=mine)
    assert after.uncertainty >= 0.99 * abs(after.tpot / (run.tpot[0] / 2) - 1) > 0.5
