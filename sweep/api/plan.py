"""`plan`: the cheapest fleet for several tiers of demand."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sweep.errors import SweepError
from sweep.grid.goals import GoalArgument, Goals
from sweep.grid.source import GridSource
from sweep.pareto.attributes import with_goals_recorded
from sweep.planning import allocation
from sweep.planning.allocation import ReplicaOption
from sweep.planning.fleet_table import fleet_table, tier_rows
from sweep.planning.replica_options import read_owned, tier_offers
from sweep.planning.subgrids import read_subgrids
from sweep.planning.tiers import TIERS, Tier, read_tier


def plan(
    grid: GridSource = None, *, subject_to: GoalArgument = None, **settings: Any
) -> xr.Dataset:
    """The cheapest whole numbers of replicas that serve every tier within its limits.

    `grid` is a TOML file or a dict, with a `[tiers.NAME]` table for each tier: its whole
    `request_rate`, its `subject_to`, and any settings of its own. With `[owned]`, only those chips
    are used. The `subject_to` given here holds for every tier, as does a keyword setting; one such
    as `fast_request_rate` holds for one.

    There is a point for each tier and configuration that is used. If the demand cannot be met
    there are none, and `attrs["no_answer"]` says what is short.
    """
    given = read_subgrids(grid, settings, TIERS)
    goals = given.common.goals.overridden(subject_to=subject_to)
    if goals.objectives or goals.per:
        raise SweepError(
            f"{given.source.place('goals')}: a plan always minimises dollars an hour. "
            "Keep only subject_to."
        )
    owned = read_owned(given)
    defaults = {} if owned is None else {"hardware": list(owned)}
    tiers = [read_tier(part, goals, defaults) for part in given.parts]

    offers, why_empty = _offers(tiers)
    # Once some chips are listed, there are none of the others.
    unlisted = {chip: 0.0 for offer in offers for chip in offer.chips}
    limits = {} if owned is None else unlisted | owned
    replicas = None if why_empty else allocation.cheapest(offers, limits)
    if replicas is None:
        why_empty, rows = why_empty or _shortage(offers, limits), []
    else:
        rows = [tier_rows(tier, offers, replicas) for tier in tiers]
    table = fleet_table(given.common.title, tiers, rows)
    return with_goals_recorded(table, Goals(subject_to=goals.subject_to), {}, why_empty)


def _offers(tiers: Sequence[Tier]) -> tuple[list[ReplicaOption], str]:
    offers, reasons = [], []
    for tier in tiers:
        capacities, reason = tier.capacities()
        if reason:
            reasons.append(f"Tier {tier.name}: {reason}")
        else:
            offers += tier_offers(tier, capacities)
    return offers, " ".join(reasons)


def _shortage(offers: Sequence[ReplicaOption], owned: Mapping[str, float]) -> str:
    """More of the kinds that are owned, if any of those will do."""
    familiar = [offer for offer in offers if all(owned[chip] for chip in offer.chips)]
    served = {offer.tier for offer in familiar}
    familiar += [offer for offer in offers if offer.tier not in served]
    more = allocation.fewest_more_chips(familiar, owned)
    short = " and ".join(f"{count:,} {chip}" for chip, count in more.items())
    percent = math.floor(100 * np.clip(allocation.largest_share(offers, owned) + 1e-9, 0, 0.99))
    return (
        f"The owned chips are short by {short}. They serve {percent}% of every tier's demand "
        "at once. Add chips, lower a request_rate, or relax a limit."
    )
