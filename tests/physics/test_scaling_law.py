import numpy as np
import pytest

from sweep.physics.arrays import on_numpy
from sweep.physics.outcomes.scaling_law import TRAINING_TOKENS, dense_equivalent

# Table 4 of Ludziejewski et al. (2025): by experts, the terms of loss = m N^mu + n D^nu + c.
REDUCED = {
    1: (30.3640, -0.1817, 53.9838, -0.1965),
    4: (24.8462, -0.1731, 87.7022, -0.2192),
    32: (16.5424, -0.1557, 234.6726, -0.2652),
}


def loss(active, experts):
    m, mu, n, nu = REDUCED[experts]
    return m * active**mu + n * TRAINING_TOKENS**nu


@pytest.mark.parametrize("experts", REDUCED)
@pytest.mark.parametrize("active", [3e8, 3e9, 4e10])
def test_the_equivalent_dense_model_has_the_papers_loss(active, experts):
    with on_numpy():
        dense = dense_equivalent(active * (4 + 9 * experts) / 13, active)
    assert loss(dense, 1) == pytest.approx(loss(active, experts), rel=4e-3)


def test_more_parameters_of_either_kind_never_hurt():
    sizes = np.geomspace(1e8, 3e12, 60)
    total, active = np.meshgrid(sizes, sizes, indexing="ij")
    with on_numpy():
        dense = np.where(active <= total, dense_equivalent(total, active), np.nan)
    np.testing.assert_allclose(np.diag(dense), sizes, rtol=1e-9)
    for axis in (0, 1):
        assert np.nanmin(np.diff(np.log(dense), axis=axis)) > 0
