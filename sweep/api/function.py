"""The physics as a pure function of numeric settings, for other people's optimisers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sweep.dataset.derived import derived_configuration, derived_results
from sweep.dataset.masking import with_derived
from sweep.dataset.results import RESULTS
from sweep.errors import SweepError, at, quoted
from sweep.grid.columns import Column, NameColumn, NumberColumn, column, crossed_columns
from sweep.grid.grid import Grid, check_one_configuration, implied_task, load_grid
from sweep.grid.settings import Setting, find_setting
from sweep.grid.source import GridSource
from sweep.grid.values import Records, parse_value
from sweep.physics.arrays import Array
from sweep.physics.predict import mask_unscored, predict
from sweep.physics.records.configuration import Configuration


def function(*, grid: GridSource = None, **settings: Any) -> Callable[..., dict[str, Array]]:
    """A pure function from numeric settings, as keywords, to a dict of results.

    `settings` fix everything else, each at one value. The function is fit for `jax.jit`, `vmap`
    and `grad`, and its arguments broadcast. It never masks with NaN: where a configuration cannot
    run, `status` says so, the figures carry on smoothly, and `memory_margin` is negative.
    `quality` is NaN only for a model without a score.
    """
    fixed = load_grid(grid, settings)
    check_one_configuration(fixed)
    names = (*RESULTS, *derived_results(fixed))

    def results(**numbers: Array) -> dict[str, Array]:
        given = dict(_column(key, value) for key, value in numbers.items())
        if unset := fixed.intervals.keys() - given.keys():
            raise SweepError(f"{min(unset)} is an interval in the grid. Pass a value for it.")
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            config = traced_configuration(fixed, given)
            found = with_derived(config, mask_unscored(config, predict(config)))
        return {name: jnp.asarray(found[name]) for name in names if name in found}

    return results


def _column(key: str, value: Array) -> tuple[str, Column]:
    setting = find_setting(key)
    if not setting.numeric:
        raise SweepError(f"{key} is not a number. Give it to sweep.function, not to its result.")
    with at(key):
        return setting.name, _numbers(setting, value)


def _numbers(setting: Setting, value: Array) -> Column:
    if isinstance(value, str):
        return column(setting.name, [parse_value(setting, value, Records())], np.zeros((), int))
    try:
        return NumberColumn(jnp.asarray(value, float))
    except (TypeError, ValueError):
        raise SweepError(f"{quoted(value)} is not a number or an array. Give one.") from None


def traced_configuration(grid: Grid, numbers: Mapping[str, Column]) -> Configuration:
    """The grid's one configuration, with `numbers`, which may be traced, in place of its own."""
    single = {name: replace(axis, is_dimension=False) for name, axis in grid.axes.items()}
    columns = crossed_columns(single) | dict(numbers)
    if "task" not in columns:
        columns["task"] = NameColumn([implied_task(set(numbers))])
    config = derived_configuration(grid, columns)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), config)
