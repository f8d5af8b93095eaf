"""Fit the price of memory, bandwidth and arithmetic to the catalogue's chips."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sweep.catalog.chips import Hardware, catalog_chips
from sweep.physics.outcomes.pricing import PriceFit, estimated_price, priced_amounts

# Memory, bandwidth and arithmetic grow together in real chips, and a free fit prices some of them
# at nothing. This much pull towards equal shares keeps every rate above zero.
_PULL = 0.2
_USUAL_LOG_ERROR = 0.3  # errors beyond this count linearly, not squared


@cache
def price_fit() -> PriceFit:
    error = np.median(np.abs(list(held_out_errors().values())))
    return _fitted(_priced_chips())._replace(error=float(error))


@cache
def held_out_errors() -> dict[str, float]:
    """Each chip's estimate over its price, less 1, from a fit to the others."""
    chips = _priced_chips()
    fits = {chip: _fitted([other for other in chips if other is not chip]) for chip in chips}
    return {
        chip.id: float(estimated_price(chip.numbers(), fit)) / chip.price - 1
        for chip, fit in fits.items()
    }


def _priced_chips() -> list[Hardware]:
    """Rented chips, and SRAM ones. An owned desktop would make a server's parts look free."""
    chips = catalog_chips().values()
    return [chip for chip in chips if chip.price_kind == "rented" or chip.memory_kind == "sram"]


def _fitted(chips: Sequence[Hardware]) -> PriceFit:
    from scipy.optimize import least_squares  # slow to import, and seldom needed

    per_dollar = np.array([np.array(priced_amounts(c.numbers())) / c.price for c in chips])
    parts_a_chip = np.count_nonzero(per_dollar[0])
    equal_shares = np.array([1 / np.median(part[part > 0]) for part in per_dollar.T]) / parts_a_chip

    def residuals(log_factors: np.ndarray) -> np.ndarray:
        log_errors = np.log(per_dollar @ (equal_shares * np.exp(log_factors)))
        return np.concatenate([log_errors, _PULL * log_factors])

    start = np.zeros_like(equal_shares)
    best = least_squares(residuals, start, loss="soft_l1", f_scale=_USUAL_LOG_ERROR)
    return PriceFit(*(equal_shares * np.exp(best.x)).tolist())
