"""The records of machines that people buy: from `data/workstations.toml`, and their usual host."""

import tomllib
from importlib.resources import files
from typing import Any

from sweep.catalog.ownership import owned_price_fields

GIB = 2**30

DESKTOP_HOST = {"host_memory": 128.0 * GIB, "host_memory_bandwidth": 89.6e9, "host_flops": 2.3e12}
"""Sixteen cores and two channels of DDR5-5600."""

_ALWAYS_ESTIMATED = (
    *("domain_chips", "link_bandwidth", "link_latency", "network_bandwidth", "network_latency"),
    *("wall_watts", "price", "owned_price"),
)


def workstation_records() -> dict[str, dict[str, Any]]:
    """The fields of `Hardware`, by id."""
    text = (files("sweep.catalog") / "data" / "workstations.toml").read_text(encoding="utf-8")
    table = tomllib.loads(text)
    return {
        name: _record(table["defaults"] | group | own)
        for group in table["groups"].values()
        for name, own in group.pop("chips").items()
    }


def _record(entry: dict[str, Any]) -> dict[str, Any]:
    entry["memory"] = entry.pop("gib") * GIB
    entry["wall_watts"] = entry["watts"] + entry.pop("around_watts")
    entry |= owned_price_fields(entry.pop("purchase_price"), entry["wall_watts"], entry.pop("buys"))
    estimated = [*entry.get("estimated", ()), *_ALWAYS_ESTIMATED]
    if slot := entry.pop("pcie", None):
        entry |= {"link_bandwidth": slot, "host_bandwidth": slot} | DESKTOP_HOST
        estimated += ["host_bandwidth", *DESKTOP_HOST]
    return entry | {"estimated": [name for name in estimated if name in entry]}
