"""The hourly cost of a machine that is bought, not rented."""

from typing import Any

YEARS = 3
USE = 0.7
DOLLARS_A_KWH = 0.10
_HOURS_A_YEAR = 8766


def owned_price_fields(purchase_price: float, wall_watts: float, what: str = "") -> dict[str, Any]:
    """The price fields of a chip's record. `what` says what the purchase price buys."""
    price = purchase_price / (YEARS * _HOURS_A_YEAR * USE) + wall_watts / 1000 * DOLLARS_A_KWH
    bought = f"${purchase_price:,.0f} to buy {what}".strip()
    terms = f"{YEARS} years at {USE:.0%} use, power at ${DOLLARS_A_KWH:.2f}/kWh"
    return {
        "price": round(price, 4),
        "owned_price": round(price, 4),
        "price_kind": "owned",
        "price_basis": f"{bought}, {terms}",
    }
