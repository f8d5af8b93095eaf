import csv
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from sweep.catalog.quality import quality_constants
from tools.quality_fit import held_out_errors, refit
from tools.quality_studies import format_study, size_study, strategy_study


def test_the_shipped_constants_equal_a_refit():
    assert refit()._asdict() == pytest.approx(quality_constants()._asdict(), rel=0.005)


@pytest.mark.parametrize("make_study", [size_study, strategy_study])
def test_a_model_left_out_comes_within_six_points(make_study):
    study = make_study()
    median_error = held_out_errors(study).abs().median()
    median_change = 100 * (study.rows.after - study.rows.before).abs().median()
    assert median_error < min(6, median_change / 2)


def test_a_model_left_out_does_not_inform_its_own_prediction():
    study = size_study()
    rows = study.rows
    model = "Qwen/Qwen3-0.6B"
    study = study._replace(rows=rows.assign(model=rows.model.where(rows.model == model, "rest")))
    touched = (rows.model == model) | (rows.start_model == model)
    spoiled = study._replace(rows=study.rows.assign(after=rows.after.mask(touched, 0.99)))
    clean, dirty = (held_out_errors(s) / 100 + s.rows.after for s in (study, spoiled))
    own = rows.model == model
    np.testing.assert_allclose(dirty[own], clean[own], atol=1e-6)
    assert not np.allclose(dirty[~own], clean[~own], atol=1e-3)


def test_formats_explain_the_mean_loss():
    study = format_study()
    loss = (study.rows.before - study.rows.after).mean()
    bias = (np.asarray(study.predict(quality_constants())) - study.rows.after).mean()
    assert abs(bias) < loss / 4


def points(score):
    return round(float(score), 2)


def test_quantisation_pairs_are_published_ones(shared):
    with (shared / "quality" / "quantization.csv").open() as file:
        published = Counter(
            (row["model"], row["weights"], points(row["baseline_score"]), points(row["score"]))
            for row in csv.DictReader(file)
        )
    mlx = pd.read_csv(shared / "quality" / "gguf.csv").dropna(subset="mmlu_pro")
    wide = mlx[mlx.precision == "bf16"].set_index("model").mmlu_pro
    published.update(zip(mlx.model, mlx.precision, wide[mlx.model], mlx.mmlu_pro, strict=True))
    ours = Counter(
        (row.model, row.weights, points(100 * row.before), points(100 * row.after))
        for row in format_study().rows.itertuples()
    )
    assert ours <= published


def test_every_test_time_result_with_a_single_score_is_used(shared):
    with (shared / "quality" / "test_time.csv").open() as file:
        published = Counter(
            points(row["score"])
            for row in csv.DictReader(file)
            if row["k"] != "1" and row["benchmark"] != "math" and "oracle" not in row["strategy"]
        )
    assert Counter(points(100 * score) for score in strategy_study().rows.after) == published
