"""A month's dollars, if the traffic repeats all month."""

from collections.abc import Mapping

import numpy as np

from sweep.catalog.api_prices import ApiPrice, hosted_prices
from sweep.errors import SweepError
from sweep.grid.rows import Rows
from sweep.planning.sizing.cheapest import Confirmed

HOURS_A_MONTH = 730.0
_OWN_PRICES = {
    "input": "api_input_price",
    "cached": "api_cached_price",
    "output": "api_output_price",
}


def monthly_fleet(confirmed: Confirmed, row: Rows) -> dict[str, float]:
    """`row` holds the one configuration. `monthly_owned` is NaN for a chip that nobody sells."""
    candidate, peak = confirmed.candidate, confirmed.candidate.fleet(confirmed.peak)
    hourly = [candidate.dollars_an_hour(counts) for counts in confirmed.hourly]
    chip = row.value("hardware")
    decoding = peak.replicas * peak.replica.chips
    owning = decoding * (chip.owned_price or np.nan)
    if peak.prefill_replicas:
        owning += (peak.chips - decoding) * (
            (row.value("prefill_hardware") or chip).owned_price or np.nan
        )
    return {
        "monthly_fixed": HOURS_A_MONTH * peak.dollars_an_hour,
        "monthly_autoscaled": HOURS_A_MONTH * np.average(hourly, weights=candidate.hours.seconds),
        "monthly_owned": HOURS_A_MONTH * owning,
    }


def check_own_prices(given: Mapping[str, object]) -> None:
    """Half of a price would be completed from a host that the user did not choose."""
    named = [setting for setting in _OWN_PRICES.values() if setting in given]
    if named and not {"api_input_price", "api_output_price"} <= set(named):
        raise SweepError(
            f"{named[0]}: an API's price has two parts. Set api_input_price and api_output_price."
        )


def monthly_api(confirmed: Confirmed, row: Rows) -> tuple[float, ApiPrice | None]:
    """At the user's own price, or that of the middle host for this traffic; NaN without either."""
    own = {part: row.value(setting) for part, setting in _OWN_PRICES.items()}
    prices = [ApiPrice("", **own)] if own["input"] is not None else []
    if not prices and row.value("model_scale") is None:
        prices = hosted_prices(row.value("model").id)
    hours, demand = confirmed.candidate.hours, confirmed.candidate.scenario.demand
    if not prices or hours.whole.arrival[-1] == 0:  # requests that come all at once have no rate
        return np.nan, None
    requests = HOURS_A_MONTH * 3600 * np.average(hours.rates, weights=hours.seconds)
    inputs, outputs = hours.whole.input_tokens.mean(), hours.whole.output_tokens.mean()
    # A host's cache is taken to be large enough for all that the traffic reuses.
    cached = hours.whole.cached_tokens.mean()
    if row.value("prefix_hit") is None and demand.workload and demand.workload.hit_rates:
        cached = max(cached, inputs * demand.workload.hit_rates[-1])
    bills = [(requests * price.dollars(inputs, cached, outputs), price) for price in prices]
    return sorted(bills, key=lambda bill: bill[0])[(len(bills) - 1) // 2]
