"""Which two figures a picture shows, and what it draws a front for."""

import math
from dataclasses import dataclass, replace

import pandas as pd
import xarray as xr

from sweep.dataset.formula_variables import with_formulas
from sweep.dataset.labels import derived_entry
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at, unknown
from sweep.grid.expressions import variable_name
from sweep.grid.goals import GoalArgument, Goals
from sweep.grid.grid import Grid, load_grid
from sweep.grid.recorded import TAGS, recorded
from sweep.grid.settings import SETTINGS
from sweep.pareto.dataset_front import stored_front
from sweep.views.figures.style import is_number, setting_label

MOST_DEFAULT_FRONTS = 16
_WAYS_OF_SERVING = ("decoding", "batching", "strategy")
_SOURCED = ("model", "hardware", "prefill_hardware", "benchmark", "reasoning", "calibration")


@dataclass(frozen=True)
class View:
    axes: tuple[str, ...]  # across, then up; empty where the dataset has no two numbers
    per: tuple[str, ...]
    goals: Goals  # those that the dataset has the figures for
    better_when_more: frozenset[str] = frozenset()  # of the dataset's variables

    def better(self, name: str) -> int:
        """1 where more is better, -1 where less is."""
        if name in self.goals.objectives:
            return 1 if name in self.goals.maximize else -1
        return 1 if name in self.better_when_more else -1

    @property
    def front_goals(self) -> Goals:
        return Goals(
            maximize=tuple(name for name in self.axes if self.better(name) > 0),
            minimize=tuple(name for name in self.axes if self.better(name) < 0),
            subject_to=self.goals.subject_to,
            per=self.per,
        )


def front(ds: xr.Dataset, goals: Goals) -> xr.Dataset:
    """By these goals alone, whatever the dataset recorded."""
    return stored_front(
        ds,
        maximize=goals.maximize,
        minimize=goals.minimize,
        subject_to=list(map(str, goals.subject_to)),
        per=goals.per,
    )


def recorded_grid(ds: xr.Dataset) -> Grid | None:
    """Its goals and records. The dataset's coordinates tell the other settings."""
    if not (document := recorded(ds)):
        return None
    settings = {name: v for name, v in document.get("settings", {}).items() if name in _SOURCED}
    return load_grid(document | {"settings": settings})


def varied_settings(ds: xr.Dataset) -> dict[str, int]:
    """The coordinates with several values, and how many each has."""
    names = [name for name in SETTINGS if name in ds.coords]
    names += [str(name) for name in ds.coords if name not in (*SETTINGS, *TAGS)]
    counts = {name: len(pd.unique(ds[name].values.ravel())) for name in names}
    return {name: count for name, count in counts.items() if count > 1}


def fixed_settings(ds: xr.Dataset) -> dict[str, str]:
    varied = varied_settings(ds)
    return {
        name: setting_label(name, ds[name].values.flat[0])
        for name in SETTINGS
        if name in ds.coords and name not in varied and ds[name].size
    }


def default_view(ds: xr.Dataset, grid: Grid | None) -> View:
    goals = _within(ds, grid.goals if grid else Goals())
    axes = _candidate_axes(ds, goals)[:2]
    results = (RESULTS.get(str(n)) or derived_entry(str(n), ds[n].attrs) for n in ds.data_vars)
    rising = frozenset(result.name for result in results if result and result.better == "more")
    groups = goals.per or _default_groups(ds)
    return View(tuple(axes) if len(axes) == 2 else (), groups, goals, rising)


def with_axis(ds: xr.Dataset, text: str | None) -> tuple[xr.Dataset, str | None]:
    """If an axis is an expression: the dataset with its values, and their variable's name."""
    if not isinstance(text, str) or text.isidentifier() or text in ds.variables:
        return ds, text
    name = variable_name(text)
    return with_formulas(ds, Goals(minimize=(name,))), name


def chosen_view(
    ds: xr.Dataset, view: View, axes: tuple[str | None, ...], per: GoalArgument
) -> View:
    """`view`, with the axes and groups that are not None in place of its own."""
    if per is not None:
        view = replace(view, per=Goals().overridden(per=per).per)
    for name in view.per:
        with at("per"):
            _check_held(ds, name)
    spare = (name for name in _candidate_axes(ds, view.goals) if name not in axes)
    usual = view.axes or ("", "")
    x, y = (
        name or (own if own and own not in axes else next(spare, ""))
        for name, own in zip(axes, usual, strict=True)
    )
    if not x or not y or x == y:
        raise SweepError(
            "a plot needs two different numbers, and there is only one or none here. "
            'Name others with x and y, or run the grid with variables = ["speed", "cost"].'
        )
    for keyword, name in (("x", x), ("y", y)):
        with at(keyword):
            _check_held(ds, name)
            if not is_number(ds[name]):
                raise SweepError(f"{name} is not a number. For a front each, use per={name!r}.")
    return replace(view, axes=(x, y))


def _check_held(ds: xr.Dataset, name: object) -> None:
    if not isinstance(name, str) or name not in ds.variables:
        hint = "Name a variable or a coordinate of the dataset."
        raise unknown("result or setting", str(name), map(str, ds.variables), hint)


def _within(ds: xr.Dataset, goals: Goals) -> Goals:
    return Goals(
        maximize=tuple(name for name in goals.maximize if name in ds.variables),
        minimize=tuple(name for name in goals.minimize if name in ds.variables),
        subject_to=tuple(limit for limit in goals.subject_to if limit.name in ds.variables),
        per=tuple(name for name in goals.per if name in ds.variables),
    )


def _candidate_axes(ds: xr.Dataset, goals: Goals) -> list[str]:
    names = ["speed", "cost", *goals.objectives, *map(str, ds.data_vars), *varied_settings(ds)]
    return [name for name in dict.fromkeys(names) if name in ds.variables and is_number(ds[name])]


def _default_groups(ds: xr.Dataset) -> tuple[str, ...]:
    """A chip's front over several models would show only the smallest, so models stay apart.

    So do the ways of serving, while the fronts are few enough to tell apart.
    """
    varied = varied_settings(ds)
    groups = [name for name in ("model",) if name in varied]
    for name in ("hardware", *_WAYS_OF_SERVING):
        fronts = math.prod(varied.get(one, 1) for one in (*groups, name))
        if name in varied and (fronts <= MOST_DEFAULT_FRONTS or not groups):
            groups.append(name)
    return tuple(sorted(groups, key=lambda name: name != "hardware"))
