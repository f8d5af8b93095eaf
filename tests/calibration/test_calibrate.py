import json

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.calibration.published import SERVERS, read_published
from sweep.calibration.study import Study
from sweep.catalog import fits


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


@pytest.fixture
def fit_without_the_series(monkeypatch):
    """The shipped fit as it would be had nobody measured this source."""
    study = Study(read_published(SERVERS))
    offsets = study.offsets(study.fit((study.labels.source == "inferencex").to_numpy()))
    blind = fits.shipped_fit("vllm").model_copy(update={"offsets": offsets})
    monkeypatch.setitem(fits.shipped_fits(), "servers", blind)


@pytest.mark.slow
@pytest.mark.usefixtures("fit_without_the_series")
def test_eight_rows_bring_an_unseen_series_within_five_percent_and_one_does_no_harm(series):
    rest = series[8:]
    eight = sweep.calibrate(series[:8])
    before, after = tpot_error(rest), tpot_error(rest, calibration=eight)
    print(f"{before:.1%} before, {after:.1%} after eight rows")
    assert after < 0.05 < before
    for row in range(4):
        assert tpot_error(rest, calibration=sweep.calibrate(series[row : row + 1])) < before + 0.01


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
    found = sweep.calibrate(files, hardware="l40s", shard="tp1")
    assert [(setup.hardware, setup.rows) for setup in found.setups] == [("l40s", 3)]
    assert found.error_after < 0.1
