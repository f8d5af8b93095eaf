"""Plan a fleet from end to end: read the tiers, find each one's options, and allocate chips."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from sweep.errors import SweepError
from sweep.grid.goals import Goals
from sweep.pareto.attributes import with_goals_recorded
from sweep.planning.fleet import allocation
from sweep.planning.fleet.allocation import ReplicaOption
from sweep.planning.fleet.replica_options import read_owned, replica_options
from sweep.planning.fleet.table import fleet_table, tier_rows
from sweep.planning.fleet.tiers import Tier, read_tier
from sweep.planning.subgrids import Subgrids


def cheapest_fleet(given: Subgrids, goals: Goals) -> xr.Dataset:
    """`goals` hold for every tier."""
    if goals.objectives or goals.per:
        raise SweepError(
            f"{given.source.place('goals')}: a plan always minimises dollars an hour. "
            "Keep only subject_to."
        )
    owned = read_owned(given)
    defaults = {} if owned is None else {"hardware": list(owned)}
    tiers = [read_tier(subgrid, goals, defaults) for subgrid in given.subgrids]

    options, why_empty = _options(tiers)
    # Once some chips are listed, there are none of the others.
    unlisted = {chip: 0.0 for option in options for chip in option.chips}
    stock = {} if owned is None else unlisted | owned
    replicas = None if why_empty else allocation.cheapest(options, stock)
    if replicas is None:
        why_empty, rows = why_empty or _shortage(options, stock), []
    else:
        rows = [tier_rows(tier, options, replicas) for tier in tiers]
    table = fleet_table(given.common.title, tiers, rows)
    return with_goals_recorded(table, Goals(subject_to=goals.subject_to), {}, why_empty)


def _options(tiers: Sequence[Tier]) -> tuple[list[ReplicaOption], str]:
    """Those of every tier, and the reason why any tier has none."""
    options, reasons = [], []
    for tier in tiers:
        capacities, reason = tier.capacities()
        if reason:
            reasons.append(f"Tier {tier.name}: {reason}")
        else:
            options += replica_options(tier, capacities)
    return options, " ".join(reasons)


def _shortage(options: Sequence[ReplicaOption], owned: Mapping[str, float]) -> str:
    """Say which chips to add. A new kind is named only for a tier that no owned kind can serve."""
    usable = [option for option in options if all(owned[chip] for chip in option.chips)]
    served = {option.tier for option in usable}
    usable += [option for option in options if option.tier not in served]
    more = allocation.fewest_more_chips(usable, owned)
    short = " and ".join(f"{count:,} {chip}" for chip, count in more.items())
    percent = math.floor(100 * np.clip(allocation.largest_share(options, owned) + 1e-9, 0, 0.99))
    return (
        f"The owned chips are short by {short}. They serve {percent}% of every tier's demand "
        "at once. Add chips, lower a request_rate, or relax a limit."
    )
