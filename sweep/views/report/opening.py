"""The view that a report opens on, and the fronts that it holds of a large result."""

import math
from dataclasses import replace

import xarray as xr

from sweep.grid.goals import Goals
from sweep.pareto.held_fronts import WITHIN_LIMITS
from sweep.views.figures.style import is_number
from sweep.views.figures.view import View, varied_settings

MOST_GROUPS = 2048

# After the chip and the model, the settings that readers most often filter by.
_FILTERED_BY = (
    "workload", "input_tokens", "output_tokens", "precision", "decoding", "batching", "engine",
    "kv_precision",
)  # fmt: skip
_OTHER_AXES = (("speed", "cost"), ("ttft", "throughput"), ("quality", "cost"))


def opening_view(ds: xr.Dataset, view: View) -> View:
    """`view` with the grid's objectives on its axes."""
    objectives = [name for name in view.goals.objectives if is_number(ds[name])]
    if not view.axes or not objectives or set(view.axes) <= set(objectives):
        return view
    if len(objectives) > 1:
        return replace(view, axes=(objectives[0], objectives[-1]))
    # One objective is drawn along a number that it is found for, or else against its price.
    varied = varied_settings(ds)
    along = [name for name in view.goals.per if name in varied and is_number(ds[name])]
    if along:
        groups = tuple(name for name in view.per if name != along[0])
        return replace(view, axes=(along[0], objectives[0]), per=groups)
    return view if objectives[0] in view.axes else replace(view, axes=(objectives[0], view.axes[1]))


def goals_drawn(ds: xr.Dataset, view: View) -> Goals:
    """What a view optimises. A setting on an axis is not optimised: each value gets its best."""
    along = [name for name in view.axes if name in ds.coords and name not in view.goals.objectives]
    optimised = replace(view, axes=tuple(name for name in view.axes if name not in along))
    return replace(optimised.front_goals, per=(*along, *view.per))


def wanted_fronts(ds: xr.Dataset, view: View) -> list[Goals]:
    """The most useful first. So are each one's keys, since a front that is too large drops some."""
    drawn = replace(goals_drawn(ds, view), subject_to=())
    if not drawn.objectives:
        return []
    varied = varied_settings(ds)
    limits = (WITHIN_LIMITS,) if view.goals.subject_to else ()
    identity = [name for name in ("model", "hardware") if name in varied]
    basic = tuple(dict.fromkeys((*limits, *drawn.per, *identity)))
    keys = list(basic)
    for name in _FILTERED_BY:
        groups = math.prod(varied.get(key, 1) for key in {*keys, name})
        if name in varied and name not in keys and groups <= MOST_GROUPS:
            keys.append(name)

    wanted = [replace(drawn, per=tuple(keys))]
    if "chips" in ds and ds["chips"].size <= MOST_GROUPS * 64:
        by_chips = dict.fromkeys((*limits, *drawn.per, "chips", *identity))
        wanted.append(replace(drawn, per=tuple(by_chips)))
    for axes in _OTHER_AXES:
        if all(name in ds for name in axes) and set(axes) != set(drawn.objectives):
            other = replace(view, axes=axes).front_goals
            wanted.append(replace(other, subject_to=(), per=basic))
    return wanted
