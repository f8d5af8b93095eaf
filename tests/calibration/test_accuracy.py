"""The gates: these fail when accuracy gets worse. Each limit is just above today's figure."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.calibration import scoring
from sweep.calibration.published import COLLECTIONS, KINDS, SERVERS, read_published
from sweep.calibration.study import Study
from sweep.catalog.fits import shipped_fits
from tools import accuracy_figures


@pytest.fixture(scope="module")
def validation():
    return sweep.validate(cross_validate=False)


@pytest.fixture(scope="module")
def cross_validation():
    return sweep.validate()


def figure(validation, title):
    return scoring.headlines(validation).set_index("figure").loc[title]


@pytest.mark.parametrize(
    ("title", "limit"),
    [
        ("TPOT, servers", 0.079),
        ("TTFT, servers", 0.195),
        ("TPOT, speculation", 0.156),
        ("TPOT, disaggregated", 0.139),
        ("TPOT, desktop engines", 0.066),
        ("TTFT, desktop engines", 0.145),
        ("Chip power", 0.136),
    ],
)
def test_median_error_of_the_shipped_constants(validation, title, limit):
    assert figure(validation, f"{title}, fitted")["median"] <= limit


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "median", "p90"),
    [
        ("TPOT, servers, source", 0.108, 0.40),
        ("TPOT, servers, fixed concurrency, source", 0.108, 0.355),
        ("TPOT, servers, open loop, source", 0.056, 0.21),
        ("TPOT, servers, desktops and PCIe, source", 0.225, 0.58),
        ("TPOT, speculation, source", 0.215, 0.50),
        ("TPOT, disaggregated, source", 0.16, 0.39),
        ("TPOT, desktop engines, source", 0.137, 0.41),
        ("TTFT, servers, source", 0.25, 0.71),
        ("TTFT, servers, open loop, source", 0.148, 0.50),
        ("TTFT, desktop engines, source", 0.20, 0.63),
        ("TTFT_P99, servers, source", 0.163, 0.77),
        ("TPOT, InferenceX and aiconfigurator, model", 0.083, 0.28),
        ("TPOT, InferenceX and aiconfigurator, chip", 0.092, 0.305),
        ("TTFT, InferenceX, model", 0.252, 0.67),
        ("TTFT, InferenceX, chip", 0.262, 0.69),
    ],
)
def test_errors_on_what_was_left_out(cross_validation, title, median, p90):
    found = figure(cross_validation, f"{title} left out")
    assert found["median"] <= median and found["p90"] <= p90


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_served_runs_are_answered_and_four_of_five_are_inside(cross_validation, kind):
    found = figure(cross_validation, f"TPOT, servers, {kind}, source left out")
    assert found["coverage"] >= 0.98 and 0.75 <= found["inside"] <= 0.88


@pytest.mark.slow
def test_regret_with_the_model_left_out(cross_validation):
    means = accuracy_figures.regret_table(cross_validation)["mean"].xs("_model_left_out", level=1)
    assert means["all sources"] <= 0.113 and means["InferenceX, NVIDIA's chips"] <= 0.05


@pytest.mark.slow
def test_chances_and_margins_are_true(cross_validation):
    rows = accuracy_figures.held_out_rows(cross_validation)
    right = accuracy_figures.called_pairs(rows)["right"]
    np.testing.assert_allclose(right, [0.6, 0.7, 0.8, 0.9, 0.99], atol=0.025)
    held = accuracy_figures.margins_held(rows)
    np.testing.assert_allclose(held, held.index, atol=0.05)


@pytest.mark.slow
def test_eight_rows_halve_the_error_and_seldom_do_harm(cross_validation):
    gain = accuracy_figures.calibration_gain(accuracy_figures.held_out_rows(cross_validation), 8)
    assert gain["after"] <= gain["before"] / 2 and gain["after / before"] <= 0.52
    assert gain["worse"] <= 0.07 and 0.75 <= gain["inside"] <= 0.88


def test_static_batches_match_argonne_but_for_one_factor(validation):
    """In 2024 MI300X ran at a third of today's speed, which no factor shared with NVIDIA covers."""
    rows = validation.isel(point=validation.source.values == "argonne")
    ratio, nvidia = 1 + rows.latency_error.values, rows.hardware.values != "mi300x"

    def error(ratios, factor):
        return np.median(np.abs(ratios * factor - 1))

    best = min(np.linspace(1, 2, 101), key=lambda factor: error(ratio, factor))
    print(f"All rows, by the best factor of {best:.2f}: {error(ratio, best):.1%}")
    for name, some in (("All", ratio), ("NVIDIA", ratio[nvidia]), ("MI300X", ratio[~nvidia])):
        factor = 1 / np.median(some)
        print(f"{name} rows, by their median factor of {factor:.2f}: {error(some, factor):.1%}")
    assert len(ratio) == 1813
    assert error(ratio[nvidia], 1 / np.median(ratio[nvidia])) <= 0.125
    assert error(ratio, best) <= 0.22


def test_uncertainty_widens_where_evidence_is_thin():
    usual = {"model": "DeepSeek-R1", "hardware": "b200", "shard": "tp8", "engine": "sglang"}
    usual |= {"batch": 8, "input_tokens": 1024}
    thin = [
        {"hardware": "b300"},
        {"hardware": "gaudi3", "engine": "vllm"},
        {"hardware": "mi350x"},
        {"model": "DeepSeek-V3.2"},
        {"shard": "tp8-pp2"},
        {"batch": 4096},
        {"input_tokens": 100_000},
    ]
    found = sweep.evaluate(pd.DataFrame([usual | change for change in [{}, *thin]])).uncertainty
    assert (found[1:] > found[0] + 0.01).all()


@pytest.mark.slow
@pytest.mark.parametrize("collection", COLLECTIONS, ids=lambda one: one.name)
def test_the_shipped_constants_are_what_a_refit_gives(collection):
    study = Study(read_published(collection))
    fresh = pd.DataFrame(study.offsets(study.fit()))
    gaps = fresh.sub(pd.DataFrame(shipped_fits()[collection.name].offsets), fill_value=0).abs()
    assert gaps.max(axis=None) < 0.05


def test_the_shipped_table_holds_the_published_figures(shared):
    from tools.collect_measurements import collect

    np.testing.assert_allclose(pd.read_csv(SERVERS.table).tpot, collect(shared).tpot, rtol=1e-4)


def test_a_refusal_is_a_miss_and_a_stranger_is_skipped():
    table = {
        "model": ["Llama-3.1-8B", "Llama-3.1-405B", "Llama-3.1-405B", "no-such-model", "gpt2"],
        "tpot": 0.007,
        "flag": [None, None, None, None, "suspect"],
    }
    load = {"batch": 1, "input_tokens": 1024, "output_tokens": 256}
    with pytest.warns(sweep.SweepWarning, match="no-such-model"):
        found = sweep.validate(table, hardware="h100-sxm", shard="tp1", **load)
    (row,) = scoring.summary(found).itertuples()
    assert (row.rows, row.coverage, row.median) == (3, pytest.approx(1 / 3), np.inf)
    assert (found.attrs["skipped"], found.attrs["flagged"]) == (1, 1)
