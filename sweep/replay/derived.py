"""A grid's derived results, computed from what a replay found and not from the formulas."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sweep.dataset.derived import grid_formulas
from sweep.grid.formulas import Formula, compute, plain_inputs
from sweep.grid.goals import Goals
from sweep.grid.grid import Grid
from sweep.grid.settings import SETTINGS
from sweep.physics.arrays import on_numpy

_VALUE_OF = "value of "


def without_formulas(grid: Grid) -> Grid:
    """A grid that derives only the numbers behind the settings that its formulas use."""
    settings = [name for name in plain_inputs(grid_formulas(grid)) if name in SETTINGS]
    values = {_VALUE_OF + name: Formula.of(_VALUE_OF + name, name, name) for name in settings}
    return replace(grid, derived=values, goals=Goals())


def with_setting_values(results: Mapping[str, Any]) -> dict[str, Any]:
    """The results of a grid `without_formulas`, with those numbers under the settings' names."""
    return {name.removeprefix(_VALUE_OF): values for name, values in results.items()}


def with_computed(results: Mapping[str, Any], formulas: Iterable[Formula]) -> dict[str, Any]:
    """`results`, and each formula whose inputs are among them."""
    found = dict(results)
    with on_numpy():
        for formula in formulas:
            if found.keys() >= set(formula.inputs):
                found |= compute([formula], found)
    return found
