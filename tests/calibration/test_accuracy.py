"""The gates: these fail when accuracy gets worse. Each limit is just above today's figure."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.calibration import scoring
from sweep.calibration.published import COLLECTIONS, SERVERS, read_published
from sweep.calibration.study import Study
from sweep.catalog.fits import shipped_fits


@pytest.fixture(scope="module")
def validation():
    return sweep.validate(cross_validate=False)


@pytest.mark.parametrize(
    ("figure", "limit"),
    [
        ("TPOT, servers, fitted", 0.1),
        ("TTFT, servers, fitted", 0.25),
        ("TPOT, speculation, fitted", 0.18),
        ("TPOT, disaggregated, fitted", 0.155),
        ("Chip power, fitted", 0.145),
    ],
)
def test_median_error(validation, figure, limit):
    assert scoring.headlines(validation).set_index("figure").loc[figure, "median"] <= limit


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
    with pytest.warns(sweep.SweepWarning, match="no-such-model"):
        found = sweep.validate(table, hardware="h100-sxm", shard="tp1")
    (row,) = scoring.summary(found).itertuples()
    assert (row.rows, row.coverage, row.median) == (3, pytest.approx(1 / 3), np.inf)
    assert (found.attrs["skipped"], found.attrs["flagged"]) == (1, 1)
