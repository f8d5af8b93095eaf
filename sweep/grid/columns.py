"""Settings as arrays that broadcast together: the common form of grids, tables and functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from sweep.grid.axes import Axis
from sweep.grid.settings import SETTINGS
from sweep.grid.values import Multiple
from sweep.physics.arrays import Array


@dataclass(frozen=True)
class NameColumn:
    """Each configuration has `values[index]`."""

    values: Sequence[Any]
    index: np.ndarray = field(default_factory=lambda: np.zeros((), int))


@dataclass(frozen=True)
class NumberColumn:
    """Each configuration has `amount + multiple × the record's own value`, or else a word."""

    amount: Array
    multiple: Array = 0.0
    words: Mapping[str, Array] = field(default_factory=dict)  # flags

    def over(self, own: Array) -> Array:
        if isinstance(self.multiple, float) and self.multiple == 0:
            return self.amount
        return self.amount + self.multiple * own


Column = NameColumn | NumberColumn


def column(name: str, values: Sequence[Any], index: np.ndarray) -> Column:
    """The column in which each configuration has `values[index]`."""
    if not SETTINGS[name].numeric:
        return NameColumn(values, index)
    if all(isinstance(value, float) for value in values):
        return NumberColumn(np.array(values)[index])

    def each(read: Callable[[Any], float]) -> np.ndarray:
        return np.array([read(value) for value in values], float)[index]

    return NumberColumn(
        amount=each(lambda value: value if isinstance(value, float) else 0.0),
        multiple=each(lambda value: value.factor if isinstance(value, Multiple) else value is None),
        words={
            word: each(lambda value, word=word: value == word)  # type: ignore[misc]
            for word in SETTINGS[name].words
            if word in values
        },
    )


def crossed_columns(axes: Mapping[str, Axis], *, probe: bool = False) -> dict[str, Column]:
    """Each axis along a dimension of its own.

    A `probe` has two entries on every dimension, even those of length one, so that the shapes of
    what is computed from it tell what depends on what.
    """
    dimensions = [name for name, axis in axes.items() if axis.is_dimension]
    columns = {}
    for name, axis in axes.items():
        index: np.ndarray = np.zeros((), int)
        if axis.is_dimension:
            index = np.zeros(2, int) if probe else np.arange(len(axis.values))
            index = index.reshape([-1 if other == name else 1 for other in dimensions])
        columns[name] = column(name, axis.values, index)
    return columns


def look_up(resolve: Callable[..., Any], *columns: NameColumn) -> Any:
    """`resolve`, which turns names into a record of numbers, for every configuration.

    It is called once for each combination that occurs.
    """
    sizes = [len(names.values) for names in columns]
    codes = np.ravel_multi_index(np.broadcast_arrays(*(names.index for names in columns)), sizes)
    distinct, inverse = np.unique(codes, return_inverse=True)
    records = [
        resolve(*(names.values[at] for names, at in zip(columns, combination, strict=True)))
        for combination in zip(*np.unravel_index(distinct, sizes), strict=True)
    ]
    inverse = inverse.reshape(np.shape(codes))
    return jax.tree.map(lambda *numbers: np.array(numbers, float)[inverse], *records)


def mapped(change: Callable[[Any], Any], names: NameColumn) -> NameColumn:
    """The column of `change(value)`."""
    return NameColumn([change(value) for value in names.values], names.index)


def distinct(names: NameColumn) -> NameColumn:
    """The same column with each value once. With only one, it spans no axis."""
    places = {value: place for place, value in enumerate(dict.fromkeys(names.values))}
    if len(places) == 1:
        return NameColumn(list(places))
    return NameColumn(list(places), np.array([places[one] for one in names.values])[names.index])


def paired(combine: Callable[[Any, Any], Any], first: NameColumn, second: NameColumn) -> NameColumn:
    """The column of `combine(a, b)`."""
    values = [combine(a, b) for a in first.values for b in second.values]
    return NameColumn(values, first.index * len(second.values) + second.index)
