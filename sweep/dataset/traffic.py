"""How to tell a replay and a sizing from other results, and the names that only they have."""

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT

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
    if "preemptions" not in dataset.variables:  # in a dataset from elsewhere they may mean anything
        return dataset
    return dataset.drop_dims([REQUEST, HOUR], errors="ignore")


def as_points(dataset: xr.Dataset) -> xr.Dataset:
    """A replay's grid as a list of points, in the order that its table numbers them."""
    if POINT in dataset.dims:
        return dataset
    axes = list(dataset["preemptions"].dims)
    if not axes:
        return dataset.drop_vars(POINT, errors="ignore").expand_dims(POINT)
    return dataset.stack({POINT: axes}, create_index=False).transpose(POINT, ...)


def as_rows(dataset: xr.Dataset) -> xr.Dataset:
    """Along `point` alone, for a flat file: a row for each request, a column for each hour."""
    if not (is_replay(dataset) or is_sizing(dataset)):
        return dataset
    points = as_points(dataset)
    if REQUEST in points.dims:
        number, request = np.nonzero(np.isfinite(points["request_ttft"].values))
        rows = points.isel(
            {POINT: xr.Variable("row", number), REQUEST: xr.Variable("row", request)}
        )
        rows = rows.drop_vars(POINT, errors="ignore").rename_dims(row=POINT)
        return rows.assign({REQUEST: (POINT, request)})
    hourly = {
        f"{name}_{hour}": values.isel({HOUR: hour}, drop=True)
        for name, values in points.data_vars.items()
        if HOUR in values.dims
        for hour in range(points.sizes[HOUR])
    }
    return without_details(points).assign(hourly)


def recommended(sizing: xr.Dataset) -> int:
    """The place of the cheapest point that can be launched, or else of the cheapest."""
    return int(np.lexsort((sizing["monthly_fixed"].values, sizing["launchable"].values == 0))[0])
