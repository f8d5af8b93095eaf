"""Sums over the rows of a table, and look-ups in a log's, on JAX and on NumPy."""

from contextlib import nullcontext

import numpy as np
import pytest

from sweep.physics.arrays import on_numpy, xp
from sweep.physics.numerics import running_sums, sum_of_rows
from sweep.physics.records.observed import LogTable

pytestmark = pytest.mark.parametrize("library", [nullcontext, on_numpy], ids=["jax", "numpy"])


def test_rows_add_up(library):
    with library():
        table = xp.asarray([[1.0, 10], [2, 20], [4, 40]])
        assert running_sums(table).tolist() == [[1, 10], [3, 30], [7, 70]]
        assert sum_of_rows(table).tolist() == [7, 70]


def test_a_log_table_is_linear_between_its_points_and_level_beyond_them(library):
    workload, twos, tens = np.indices((2, 4, 3))
    values = (100.0 * workload + twos + 10 * tens + twos * tens).tobytes()
    table = LogTable(values, (2, 4, 3), ((1, 2, 4, 8), (1, 10, 100)))
    with library():
        between = xp.asarray([2**1.5, 0.1, 99]), xp.asarray([10**0.5, 10, 1e6])
        found = table.at(xp.asarray([1.0, 0, 1]), between=between)
    np.testing.assert_allclose(found, [100 + 1.5 + 5 + 0.75, 10, 100 + 3 + 20 + 6], rtol=1e-5)
