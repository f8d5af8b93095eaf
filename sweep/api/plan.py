"""`plan`: the cheapest fleet for several tiers of demand."""

from typing import Any

import xarray as xr

from sweep.grid.goals import GoalArgument
from sweep.grid.source import GridSource
from sweep.planning.fleet.answer import cheapest_fleet
from sweep.planning.fleet.tiers import TIERS
from sweep.planning.subgrids import read_subgrids


def plan(
    grid: GridSource = None, *, subject_to: GoalArgument = None, **settings: Any
) -> xr.Dataset:
    """Find the cheapest whole numbers of replicas that serve every tier within its limits.

    It works by formula, for steady demand, and can mix kinds of replica and keep to owned chips.
    Its tails are only as true as the traffic that it is told of, so give each tier a `workload`.
    To confirm tails by replay, or to follow a day's load, use `size`.

    Args:
        grid: A TOML file or a dict, with a `[tiers.NAME]` table for each tier: its whole
            `request_rate`, its `subject_to`, and any settings of its own. A tier with a `workload`
            and no rate takes that of its busiest minute. With `[owned]`, only those chips are used.
        subject_to: Limits for every tier, in place of those in the grid's `[goals]`.
        **settings: A setting such as `batch` holds for every tier, and one such as
            `fast_request_rate` for the tier `fast`. `tiers` and `owned` replace those tables.

    Returns:
        A point for each tier and configuration that is used, with its `replicas`, `chips` and
        `dollars_an_hour`. `attrs["traffic"]` says what traffic the tails are for. If the demand
        cannot be met there are no points, and a warning and `attrs["no_answer"]` say what is short.

    Raises:
        SweepError: If a setting or a limit is wrong, or a tier has no demand.

    Examples:
        >>> tiers = {
        ...     "standard": {"request_rate": 20, "subject_to": "speed >= 20"},
        ...     "fast": {"request_rate": 5, "subject_to": "speed >= 100"},
        ... }
        >>> fleet = sweep.plan(tiers=tiers, model="Qwen3-8B", hardware="h100-sxm", workload="chat")
        >>> fleet.tier.values.tolist()
        ['standard', 'fast']
    """
    given = read_subgrids(grid, settings, TIERS)
    return cheapest_fleet(given, given.common.goals.overridden(subject_to=subject_to))
