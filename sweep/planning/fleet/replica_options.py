"""The kinds of replica that are worth offering to the solver, and the chips that one owns."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import xarray as xr

from sweep.dataset.labels import POINT
from sweep.errors import SweepError, at, quoted
from sweep.grid.units import quantity
from sweep.pareto.dominance import members, undominated
from sweep.planning.capacity import hourly_dollars
from sweep.planning.fleet.allocation import ReplicaOption
from sweep.planning.fleet.tiers import Tier
from sweep.planning.subgrids import Subgrids

UNLIMITED = "unlimited"
MOST_CHIPS = 1e9


def read_owned(given: Subgrids) -> dict[str, float] | None:
    """The count of each chip in `[owned]`; None without that table."""
    table = given.tables.get("owned")
    if table is None:
        return None
    if not isinstance(table, Mapping) or not table:
        raise SweepError(
            f"{given.source.place('owned')}: no chips are listed. "
            "Write [owned], then a line such as h100-sxm = 64."
        )
    owned: dict[str, float] = {}
    for name, count in table.items():
        with at(given.source.place(str(name), "owned")):
            chip = given.common.records.chip(str(name)).id
            if chip in owned:
                raise SweepError(f"{chip} is listed twice. Give its count once.")
            owned[chip] = _count(count)
    return owned


def _count(value: object) -> float:
    if value == math.inf or str(value).strip().lower() == UNLIMITED:
        return math.inf
    with suppress(SweepError):
        count = quantity(value, "1")
        if count % 1 == 0 and 0 <= count <= MOST_CHIPS:
            return count
    raise SweepError(f'{quoted(value)} will not do. Give a whole number, or "{UNLIMITED}".')


def along(points: xr.Dataset, name: str) -> np.ndarray:
    """A variable's value at each point, even if it is fixed."""
    return np.broadcast_to(points[name].values, points.sizes[POINT])


def chips_by_kind(points: xr.Dataset) -> list[dict[str, float]]:
    """Each point's chips in one replica. Its share of a prefill pool may be of another kind."""
    kinds = along(points, "hardware")
    others = along(points, "prefill_hardware") if "prefill_hardware" in points.coords else kinds
    decoding = np.prod([along(points, name) for name in ("tp", "pp", "dp")], 0, float)
    found = []
    for kind, other, own, total in zip(
        kinds, others, decoding, points["chips"].values, strict=True
    ):
        apart = other not in (kind, "none") and total > own
        found.append({kind: own, other: float(total) - own} if apart else {kind: float(total)})
    return found


def replica_options(tier: Tier, capacities: np.ndarray) -> list[ReplicaOption]:
    """The configurations that none on the same kinds of chip beats in capacity, price and chips.

    Of several that are equal in all three, the one with the least latency is kept.
    """
    places = np.flatnonzero(capacities)
    points = tier.points(places, capacities[places])
    dollars, chips = hourly_dollars(points), chips_by_kind(points)
    pools: dict[tuple[str, ...], int] = {}
    pool = np.array([[pools.setdefault(tuple(one), len(pools))] for one in chips])
    counts = np.array([[*one.values(), 0][:2] for one in chips])
    scores = np.column_stack([-capacities[places], dollars, counts])
    kept = []
    for rows in members(pool):
        rows = rows[undominated(scores[rows])]
        rows = rows[np.argsort(points["latency"].values[rows], kind="stable")]
        kept += rows[np.unique(scores[rows], axis=0, return_index=True)[1]].tolist()
    shares = capacities[places] / tier.demand
    return [
        ReplicaOption(tier.name, places[at], shares[at], dollars[at], chips[at])
        for at in sorted(kept)
    ]
