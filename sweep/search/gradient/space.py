"""What a search may choose: a combination of the listed values, and a value in each interval."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from sweep.compute.function import configuration_at, smooth_results
from sweep.dataset.labels import grid_coordinates
from sweep.errors import SweepError
from sweep.grid.columns import column
from sweep.grid.grid import Grid
from sweep.grid.rows import Rows
from sweep.grid.settings import SETTINGS
from sweep.pareto.criteria import Limit
from sweep.pareto.quantities import encoded
from sweep.physics.arrays import Array, on_numpy
from sweep.physics.records.configuration import Configuration
from sweep.search.gradient.shape_values import allowed_values
from sweep.search.gradient.variable import Variable, narrowed

MAX_COMBINATIONS = 2000


@dataclass(frozen=True)
class Space:
    grid: Grid
    variables: tuple[Variable, ...]

    @classmethod
    def of(cls, grid: Grid, limits: Sequence[Limit]) -> "Space":
        plain = cls(grid, tuple(itertools.starmap(Variable, grid.intervals.items())))
        highest = plain.values(np.ones((1, len(plain.variables))))
        pool = plain.configuration(np.arange(grid.size), highest).pool
        variables = (
            replace(v, allowed=allowed_values(grid, v.name, pool)) for v in plain.variables
        )
        return cls(grid, tuple(narrowed(variable, limits) for variable in variables))

    @property
    def wholes(self) -> list[int]:
        """The indices of the variables that must end as whole numbers."""
        return [index for index, variable in enumerate(self.variables) if variable.whole]

    def values(self, positions: np.ndarray) -> np.ndarray:
        """From positions as (points, variables) to values as (variables, points)."""
        return np.array([v.value(at) for v, at in zip(self.variables, positions.T, strict=True)])

    def rounded(
        self, positions: np.ndarray, indices: Iterable[int], rounding: np.ufunc
    ) -> np.ndarray:
        moved = positions.copy()
        for index in indices:
            moved[:, index] = self.variables[index].rounded(positions[:, index], rounding)
        return moved

    def configuration(self, combinations: np.ndarray, values: Array) -> Configuration:
        """One for each combination. `values` has a row for each variable, and may be traced."""
        codes = self._codes(combinations)
        columns = {}
        for name, axis in self.grid.axes.items():
            # A fixed name is looked up for every point too. Its record then reaches a compiled
            # step as an argument, not as a constant, and other models and chips can use that step.
            fixed = np.zeros(() if SETTINGS[name].numeric else len(combinations), int)
            columns[name] = column(name, axis.values, codes.get(name, fixed))
        for index, variable in enumerate(self.variables):
            columns[variable.name] = variable.column(values[index])  # type: ignore[index]
        return configuration_at(self.grid, columns)

    def settings(
        self, combinations: np.ndarray, values: Array, names: Iterable[str]
    ) -> dict[str, Array]:
        """The settings among `names`, as the numbers that goals compare."""
        codes, first = self._codes(combinations), np.zeros_like(combinations)
        found: dict[str, Array] = {}
        searched = [variable.name for variable in self.variables]
        for name in names:
            if name in searched:
                found[name] = values[searched.index(name)]  # type: ignore[index]
            elif name in self._listed:
                dimension, numbers = self._listed[name]
                found[name] = numbers[codes.get(dimension, first)]
        return found

    def evaluate(self, combinations: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Every setting and result at some points, with NumPy, rounded as a dataset's are."""
        values = self.values(positions)
        config = self.configuration(combinations, values)
        with on_numpy():
            results = smooth_results(jax.tree.map(np.float32, config))
            results = {name: np.asarray(result, np.float32) for name, result in results.items()}
        found = results | self.settings(combinations, values, SETTINGS)
        return {name: np.broadcast_to(one, len(combinations)) for name, one in found.items()}

    def rows(self, combinations: np.ndarray, positions: np.ndarray) -> Rows:
        axes, codes = dict(self.grid.axes), self._codes(combinations)
        for variable, values in zip(self.variables, self.values(positions), strict=True):
            axes[variable.name] = variable.axis(values)
            codes[variable.name] = np.arange(len(values))
        ordered = {name: axes[name] for name in SETTINGS if name in axes}
        return Rows(replace(self.grid, axes=ordered, intervals={}), codes, len(combinations))

    def _codes(self, combinations: np.ndarray) -> dict[str, np.ndarray]:
        """By listed setting: the index of each combination's value."""
        indices = np.unravel_index(combinations, self.grid.shape or (1,))
        return dict(zip(self.grid.dimensions, indices, strict=False))

    @functools.cached_property
    def _listed(self) -> dict[str, tuple[str, np.ndarray]]:
        """By setting that is not searched: the dimension that it lies along, and its numbers."""
        return {
            name: ("".join(map(str, labels.dims)), encoded(name, labels)[1].values.ravel())
            for name, labels in grid_coordinates(self.grid).items()
        }


def check_searchable(grid: Grid) -> None:
    grid.check_runnable(intervals=True)
    if not grid.intervals:
        raise SweepError(
            'method = "gradient" needs an interval, and the grid has none. '
            'Write one, such as batch = { min = 1, max = 512 }, or use method = "grid".'
        )
    if grid.size > MAX_COMBINATIONS:
        raise SweepError(
            f"the listed values make {grid.size:,} combinations, over a gradient search's limit of "
            f"{MAX_COMBINATIONS:,}. Shorten some lists, or turn lists of numbers into intervals."
        )
