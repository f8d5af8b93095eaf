import numpy as np
import pytest

from sweep.calibration.scoring import statistics


def test_the_middle_of_an_even_count_lies_between_two_rows():
    found = statistics(np.array([-0.4, 0.1]))
    assert (found["bias"], found["median"], found["p90"]) == pytest.approx((-0.15, 0.25, 0.4))


def test_a_refusal_counts_against_the_median_and_not_in_the_bias():
    found = statistics(np.array([-0.4, 0.1, np.inf, np.nan]))
    assert (found["rows"], found["bias"], found["median"]) == pytest.approx((3, -0.15, 0.4))
