import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import betaln

from sweep.catalog.quality import STRATEGIES, cache_loss, quality_constants, weight_loss
from sweep.physics.outcomes.quality import kept_share, scaled_score, with_strategy
from sweep.physics.records.quality import Score

CONSTANTS = quality_constants()
SCORES = np.array([0, 1e-4, 0.159, 0.25, 0.5, 0.9, 1], dtype=np.float32)[:, None]


@jax.jit
def _final_score(score, strategy, constants):
    return with_strategy(score.value, score, strategy, constants)


def final_score(single, kind, chance=0.0, constants=CONSTANTS, **fields):
    strategy = STRATEGIES[kind]._replace(**fields)
    return np.asarray(_final_score(Score(single, chance=chance), strategy, constants))


def pass_at(samples, single, constants=CONSTANTS):
    return final_score(single, "best-of-n", 0.0, constants, samples=samples, verifier_accuracy=1.0)


def test_a_spread_fitted_to_one_and_five_samples_predicts_250():
    def spread(concentration):
        return CONSTANTS._replace(concentration=concentration)

    fitted = brentq(lambda c: pass_at(5.0, 0.159, spread(c)) - 0.2962, 0.1, 10)
    assert pass_at(250.0, 0.159, spread(fitted)) == pytest.approx(0.565, abs=0.001)


def test_the_shipped_spread_lands_near_swe_bench_lite():
    assert pass_at(np.array([5.0, 250.0]), 0.159) == pytest.approx([0.296, 0.56], abs=0.02)


def test_a_perfect_verifier_gives_pass_at_k_in_float32():
    single, samples = SCORES[1:-1], np.array([1, 1.5, 2, 64, 1e4, 1e7])
    a = CONSTANTS.concentration * single.astype(float)
    b = CONSTANTS.concentration - a
    exact = 1 - np.exp(betaln(a, b + samples) - betaln(a, b))
    np.testing.assert_allclose(pass_at(samples, single), exact, rtol=2e-4)


@pytest.mark.parametrize("accuracy", [0.6, 0.8, 0.95])
@pytest.mark.parametrize("samples", [2, 8, 64])
def test_a_fallible_verifier_matches_a_simulation(accuracy, samples):
    random, single, problems = np.random.default_rng(0), 0.4, 40_000
    ease = random.beta(*(CONSTANTS.concentration * np.array([single, 1 - single])), (problems, 1))
    right = random.random((problems, samples)) < ease
    accepted = right == (random.random((problems, samples)) < accuracy)
    simulated = right[np.arange(problems), accepted.argmax(axis=1)].mean()
    predicted = final_score(single, "best-of-n", samples=float(samples), verifier_accuracy=accuracy)
    assert predicted == pytest.approx(simulated, abs=0.008 if samples == 2 else 0.03)


def test_a_verifier_worse_than_a_coin_does_harm():
    assert final_score(0.4, "best-of-n", verifier_accuracy=0.3) < 0.38


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("single", {"samples": 8.0, "rounds": 3.0, "verifier_accuracy": 0.7}),
        ("best-of-n", {"samples": 1.0}),
        ("best-of-n", {"verifier_accuracy": 0.5}),
        ("majority", {"samples": 1.0}),
        ("refine", {"rounds": 1.0}),
        ("parallel-distill-refine", {"samples": 1.0}),
        ("parallel-distill-refine", {"summary_tokens": 0.0}),
    ],
)
def test_a_strategy_that_adds_nothing_changes_nothing(kind, fields):
    np.testing.assert_array_equal(final_score(SCORES, kind, **fields), SCORES)


def test_voting_levels_off_where_a_perfect_verifier_does_not():
    # Brown et al. 2024, MATH, from 100 samples to 10,000: 0.9 points by vote, 15.5 by verifier.
    samples = np.array([100.0, 10_000.0])
    assert 0 <= np.diff(final_score(0.27, "majority", samples=samples))[0] < 0.01
    assert np.diff(pass_at(samples, 0.27))[0] > 0.1


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("best-of-n", "samples"),
        ("majority", "samples"),
        ("refine", "rounds"),
        ("parallel-distill-refine", "samples"),
        ("parallel-distill-refine", "rounds"),
        ("parallel-distill-refine", "summary_tokens"),
    ],
)
def test_more_effort_scores_more(kind, field):
    scores = final_score(SCORES[2:-1], kind, **{field: np.array([1, 1.5, 2, 4, 16.0])})
    assert (np.diff(scores) > 0).all()


@pytest.mark.parametrize("kind", ["best-of-n", "majority"])
def test_no_choice_among_samples_beats_a_perfect_verifier(kind):
    samples = np.array([2, 3, 5, 8, 100.0])
    assert (final_score(SCORES, kind, samples=samples) <= pass_at(samples, SCORES)).all()


@pytest.mark.parametrize("chance", [0.0, 0.25])
def test_size_moves_a_score_one_way_and_within_range(chance):
    scales = np.array([1e-9, 0.01, 0.5, 1, 2, 100, 1e9])
    scores = np.asarray(jax.jit(scaled_score)(Score(SCORES, 1.0, chance), 8e9, scales, CONSTANTS))
    np.testing.assert_array_equal(scores[:, 3], SCORES[:, 0])
    assert (np.diff(scores) >= 0).all()
    assert (np.diff(scores[2:-1, 1:-1]) > 0).all()
    assert scores.min() >= 0
    assert scores.max() <= 1


def test_a_tiny_model_falls_to_guessing():
    score = scaled_score(Score(0.7, chance=0.25), 70e9, 1e-5, CONSTANTS)
    assert score == pytest.approx(0.25, abs=0.01)


def test_two_steps_in_size_equal_one():
    halfway = scaled_score(Score(0.7), 70e9, 0.5, CONSTANTS)
    twice = scaled_score(Score(halfway), 35e9, 0.2, CONSTANTS)
    np.testing.assert_allclose(twice, scaled_score(Score(0.7), 70e9, 0.1, CONSTANTS), atol=0.002)


def test_native_weights_and_a_wide_cache_keep_everything():
    assert kept_share(weight_loss("mxfp4", "native"), cache_loss("bf16"), 1e9, CONSTANTS) == 1


def test_large_models_keep_more_of_their_score_in_four_bits():
    # Published means for int4 weights: 94.1% at 1.5B, 96.9% at 8B and 99.4% at 70B.
    kept = kept_share(weight_loss("bf16", "int4"), 0.0, np.array([1.5e9, 8e9, 70e9]), CONSTANTS)
    np.testing.assert_allclose(kept, [0.941, 0.969, 0.994], atol=0.015)


def whole_model(inputs, strategy):
    single, scale, samples, rounds, summary_tokens, accuracy, chance = inputs
    score = Score(single, chance=chance)
    quality = scaled_score(score, 8e9, scale, CONSTANTS)
    varied = strategy._replace(
        samples=samples, rounds=rounds, summary_tokens=summary_tokens, verifier_accuracy=accuracy
    )
    return with_strategy(quality, score, varied, CONSTANTS)


gradients = jax.jit(jax.vmap(jax.value_and_grad(whole_model), (0, None)))


@pytest.mark.parametrize("kind", STRATEGIES)
def test_gradients_are_finite_at_every_edge(kind):
    edges = [0, 0.5, 1], [1e-9, 1, 1e9], [1, 1e9], [1, 1e6], [0, 1e9], [0, 0.5, 1], [0, 0.25]
    scores, slopes = gradients(jnp.array([*itertools.product(*edges)]), STRATEGIES[kind])
    assert np.isfinite(slopes).all()
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("kind", STRATEGIES)
@pytest.mark.parametrize("point", [[0.5, 0.7, 4, 2, 50, 0.8, 0.25], [0.3, 1, 1, 1, 50, 1, 0.25]])
def test_gradients_match_finite_differences(kind, point):
    steps = 0.002 * np.diag(point)
    scores, slopes = gradients(np.vstack([point, point + steps, point - steps]), STRATEGIES[kind])
    differences = (scores[1:8] - scores[8:]) / 0.004
    np.testing.assert_allclose(slopes[0] * np.array(point), differences, atol=5e-4)
