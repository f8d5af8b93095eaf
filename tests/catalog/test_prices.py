import numpy as np
import pytest

from sweep.catalog.chips import find_chip
from sweep.catalog.prices import held_out_errors, price_fit
from sweep.physics.outcomes.pricing import estimated_price

PRICED = ["memory", "memory_bandwidth", "flops_bf16", "flops_fp8", "flops_int8", "flops_fp4"]


def estimate(name, **changes):
    return estimated_price(find_chip(name).numbers()._replace(**changes), price_fit())


@pytest.mark.parametrize("name", ["h100-sxm", "h200-sxm", "b200", "l40s", "cerebras-wse3"])
def test_well_known_chips_come_near_their_price(name):
    assert estimate(name) == pytest.approx(find_chip(name).price, rel=0.25)


def test_the_stated_error_is_of_chips_left_out():
    errors = held_out_errors()
    fitted = [estimate(name) / find_chip(name).price - 1 for name in errors]
    assert np.abs(list(errors.values())).mean() > np.abs(fitted).mean()
    assert price_fit().error < 0.3


@pytest.mark.parametrize("name", ["b200", "groq-lpu"])
@pytest.mark.parametrize("field", PRICED)
def test_nothing_comes_free(name, field):
    chip = find_chip(name)
    doubled = 2 * (getattr(chip, field) or chip.flops_bf16)
    assert estimate(name, **{field: doubled}) > 1.01 * estimate(name)


def test_a_chip_far_outside_the_catalogue_is_no_bargain():
    b200 = find_chip("b200")
    tenfold = {field: 10 * getattr(b200, field) for field in PRICED}
    assert 9 < estimate("b200", **tenfold) / estimate("b200") <= 10
    assert estimate("b200", memory_bandwidth=50e12) > 3 * b200.price


def test_sram_is_dear_by_the_byte_and_cheap_by_bandwidth():
    assert estimate("h100-sxm", sram=1.0) > 10 * estimate("h100-sxm")
    assert estimate("groq-lpu", sram=0.0) > 10 * estimate("groq-lpu")
