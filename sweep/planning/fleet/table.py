"""A fleet as a dataset: a point for each tier and configuration that it uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT, coordinate, label_array, result_attributes
from sweep.dataset.provenance import with_provenance
from sweep.dataset.results import RESULTS
from sweep.errors import listed, warn
from sweep.grid.goals import Goals
from sweep.grid.settings import SETTINGS
from sweep.grid.supplied import LENGTHS, SUPPLIED
from sweep.grid.values import label
from sweep.pareto.warnings import warn_if_not_comparable, warn_of_prices
from sweep.planning.capacity import hourly_dollars
from sweep.planning.fleet import allocation
from sweep.planning.fleet.allocation import ReplicaOption
from sweep.planning.fleet.replica_options import along
from sweep.planning.fleet.tiers import Tier

Row = dict[str, Any]

# fmt: off
COLUMNS = {
    "replicas": ("1", "Replicas of this configuration"),
    "demand": ("1/s", "Requests that they serve together"),
    "capacity": ("1/s", "Requests that they could serve within the tier's limits"),
    "chips": ("1", "Chips in these replicas"),
    "kilowatts": ("kW", "Their power at the wall, at this demand"),
    "dollars_an_hour": ("$/h", "Their price"),
    "cost": ("$/Mtok", "The whole tier's cost of a million output tokens"),
    "cost_multiple": ("1", "The tier's cost as a multiple of the cheapest tier's"),
    "saving": ("$/h", "What the tier would cost more without this kind of chip"),
}
# fmt: on

OF_A_REPLICA = (
    *("speed", "ttft", "latency", "quality", "tp", "pp", "uncertainty"),
    *(name for name, result in RESULTS.items() if result.needs == "request_rate"),
)
"""The results that a plan shows for one replica at its planned load. `evaluate` gives the rest."""

TRAFFIC_ATTRIBUTE = "traffic"


def tier_rows(tier: Tier, options: Sequence[ReplicaOption], replicas: np.ndarray) -> list[Row]:
    """A row for each option that a tier uses. They share its demand in proportion to capacity."""
    used = [at for at, option in enumerate(options) if option.tier == tier.name and replicas[at]]
    counts = replicas[used]
    places = np.array([options[at].place for at in used])
    shares = np.array([options[at].share for at in used])
    rates = tier.demand * shares / (counts @ shares)
    points = tier.points(places, rates)
    if not tier.within_limits(places, rates):
        warn(
            f"tier {tier.name} meets its limits when its replicas are full, but not at its demand. "
            "That happens when a batch waits to fill: try continuous batching."
        )
    warn_if_not_comparable(points, Goals(subject_to=tier.criteria.goals.subject_to))
    dollars = counts * hourly_dollars(points)
    tokens = counts @ (points["throughput"].values * along(points, "utilization")) * 3600
    others, elsewhere = zip(*(_on_other_chips(options[at], options) for at in used), strict=True)
    columns = {
        "replicas": counts,
        "demand": counts * rates,
        "capacity": counts * shares * tier.demand,
        "chips": counts * points["chips"].values,
        "kilowatts": counts * points["power"].values / 1e3,
        "dollars_an_hour": dollars,
        "saving": np.array(elsewhere) - dollars.sum(),
        "best_other": others,
        "request_rate": rates,
        **{name: points[name].values for name in OF_A_REPLICA},
    }
    rows = tier.rows(places, rates)
    settings = {name: list(map(label, rows.values(name))) for name in tier.grid.axes}
    settings |= {name: along(points, name).tolist() for name in LENGTHS}
    whole = {"tier": tier.name, "cost": 1e6 * dollars.sum() / tokens}
    return [
        whole | {name: values[at] for name, values in (settings | columns).items()}
        for at in range(len(used))
    ]


def _on_other_chips(used: ReplicaOption, options: Sequence[ReplicaOption]) -> tuple[str, float]:
    """The cheapest way to serve the tier on other kinds of chip, with any number of them."""
    others = [one for one in options if one.tier == used.tier and not used.chips.keys() & one.chips]
    replicas = allocation.cheapest(others, {}) if others else None
    if replicas is None:
        return "none", np.nan
    kinds = {
        chip for one, count in zip(others, replicas, strict=True) if count for chip in one.chips
    }
    return "+".join(sorted(kinds)), float(replicas @ [option.dollars for option in others])


def fleet_table(title: str, tiers: Sequence[Tier], by_tier: Sequence[list[Row]]) -> xr.Dataset:
    rows = [row for own in by_tier for row in own]

    def column(name: str, kind: Any = None) -> np.ndarray:
        return np.array([row[name] for row in rows], kind)

    cheapest = min((row["cost"] for row in rows), default=0)
    rows = [row | {"cost_multiple": row["cost"] / cheapest if cheapest else np.nan} for row in rows]
    variables = {
        name: xr.Variable(POINT, column(name), {"long_name": text, "units": unit})
        for name, (unit, text) in COLUMNS.items()
    }
    variables["best_other"] = xr.Variable(
        POINT,
        column("best_other", object),
        {"long_name": "The chip that saving is counted against"},
    )
    for name in OF_A_REPLICA:
        variables[name] = xr.Variable(POINT, column(name), result_attributes(name))
    coordinates = {"tier": xr.Variable(POINT, column("tier", object))}
    for name in SETTINGS:
        if name in LENGTHS or any(name in tier.grid.axes for tier in tiers):
            labels = label_array(name, [row.get(name, "none") for row in rows])
            coordinates[name] = coordinate(name, (POINT,), labels)
    table = with_provenance(xr.Dataset(variables, coordinates), _shared_document(tiers), title)
    warn_of_prices(table)
    totals = ("chips", "kilowatts", "dollars_an_hour")
    attributes = {f"total_{name}": float(table[name].sum()) for name in totals}
    return table.assign_attrs(attributes | {TRAFFIC_ATTRIBUTE: _traffic_note(tiers)})


def _traffic_note(tiers: Sequence[Tier]) -> str:
    """Real traffic has far longer tails than the default, so a plan always says which it took."""
    describing = {"workload", "lengths", *SUPPLIED} - set(LENGTHS)
    assumed = [tier.name for tier in tiers if not describing & tier.grid.given]
    confirm = "`size` confirms tails by replaying the traffic."
    if not assumed:
        return f"Tails are estimated by formula, for steady demand. {confirm}"
    return (
        f"The tails of {listed(assumed)} assume Poisson arrivals, and lengths within half of their "
        f"means. Real traffic can have several times longer ones: set workload. {confirm}"
    )


def _shared_document(tiers: Sequence[Tier]) -> dict[str, Any]:
    """The records and calibration, so that `evaluate` repeats a row anywhere."""
    document: dict[str, Any] = {"settings": {}, "hardware": {}, "model": {}, "workloads": {}}
    for tier in tiers:
        own = tier.grid.document()
        own["settings"] = {k: v for k, v in own["settings"].items() if k == "calibration"}
        document = {key: table | own.get(key, {}) for key, table in document.items()}
    return document
