"""The model as one differentiable function of numeric settings, in two halves.

`configuration_at` turns settings into the physics' numbers, and `smooth_results` turns those into
results. `sweep.function` returns their composition, and a gradient search differentiates it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sweep.dataset.derived import derived_configuration
from sweep.dataset.masking import with_derived
from sweep.errors import SweepError, at, quoted
from sweep.grid.columns import Column, NameColumn, NumberColumn, column, crossed_columns
from sweep.grid.grid import Grid, implied_task
from sweep.grid.settings import find_setting
from sweep.grid.values import Records, parse_value
from sweep.physics.arrays import Array, xp
from sweep.physics.predict import mask_unscored, predict
from sweep.physics.records.configuration import Configuration


def number_column(key: str, value: Any) -> tuple[str, Column]:
    """A setting's name and column, from an array that may be traced, or from text such as "2x"."""
    setting = find_setting(key)
    if not setting.numeric:
        raise SweepError(f"{key} is not a number. Give it to sweep.function, not to its result.")
    with at(key):
        if isinstance(value, str):
            parsed = parse_value(setting, value, Records())
            return setting.name, column(setting.name, [parsed], np.zeros((), int))
        try:
            return setting.name, NumberColumn(jnp.asarray(value, float))
        except (TypeError, ValueError):
            raise SweepError(f"{quoted(value)} is not a number or an array. Give one.") from None


def traced_configuration(grid: Grid, numbers: Mapping[str, Column]) -> Configuration:
    """The grid's one configuration, with `numbers`, which may be traced, in place of its own."""
    single = {name: replace(axis, is_dimension=False) for name, axis in grid.axes.items()}
    return configuration_at(grid, crossed_columns(single) | dict(numbers))


def configuration_at(grid: Grid, columns: Mapping[str, Column]) -> Configuration:
    """The configuration for `columns`, whose numbers may be traced."""
    if "task" not in columns:
        columns = {**columns, "task": NameColumn([implied_task(set(columns))])}
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return derived_configuration(grid, columns)


def smooth_results(config: Configuration) -> dict[str, Array]:
    """Every result, the private and derived ones too. They stay finite where it cannot run."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        config = jax.tree.map(lambda leaf: xp.asarray(leaf, float), config)
        return with_derived(config, mask_unscored(config, predict(config)))
