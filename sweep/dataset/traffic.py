"""How to tell a replay and a sizing from other results, and the names that only they have."""

import xarray as xr

REQUEST, HOUR = "request", "hour"
"""Dimensions that are no setting: the results along them describe one configuration."""

# Attributes of a sizing.
CONFIDENCE = "confidence"
UNSERVED = "unserved"  # JSON: for each chip without a point, the reason
API_PRICES = "api_prices"  # JSON: for each model, the host and prices behind `monthly_api`


def is_sizing(dataset: xr.Dataset) -> bool:
    return "hourly_replicas" in dataset.variables


def is_replay(dataset: xr.Dataset) -> bool:
    return "preemptions" in dataset.variables and not is_sizing(dataset)


def without_details(dataset: xr.Dataset) -> xr.Dataset:
    """One value of each result for each configuration: nothing along `request` or `hour`."""
    return dataset.drop_dims([REQUEST, HOUR], errors="ignore")
