"""`explain`: one configuration, part by part."""

from typing import Any

import xarray as xr

from sweep.compute.breakdown import breakdown
from sweep.dataset.selection import one_configuration
from sweep.grid.source import GridSource
from sweep.views.terminal.explanation import Explanation, notes


def explain(*, grid: GridSource | xr.Dataset = None, **settings: Any) -> Explanation:
    """Show where one configuration's time and memory go, or why it cannot run.

    Args:
        **settings: Settings such as `model`, `hardware`, `shard` and `batch`, one value each.
            They override those of `grid`.
        grid: One point of a front, as in `front.isel(point=3)`, a result, or a grid.

    Returns:
        An object that prints as text, and holds plain dicts and lists: `results`, `time` and
        `memory`, each with an `ideal_` twin; `gains` from more of each resource; `reasons` why it
        is refused or not launchable; and `remedies`, changes that make it run.

    Raises:
        SweepError: A setting is not valid, or has several values.

    Examples:
        >>> found = sweep.explain(model="DeepSeek-R1", hardware="b200", shard="tp8-ep4")
        >>> found.status
        'not_supported'
        >>> found.remedies[0]
        {'shard': 'tp8-ep8'}
    """
    one = one_configuration(grid, settings)
    found = breakdown(one)
    return Explanation(**found, notes=notes(one, found["results"]["chips"]))
