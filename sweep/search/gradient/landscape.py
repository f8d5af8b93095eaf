"""The model over a search's space, through one kernel that serves every step of every search."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from sweep.compute.kernel import tuned_jit
from sweep.compute.points import row_configuration
from sweep.dataset.labels import grid_coordinates
from sweep.dataset.masking import mask_unrun
from sweep.dataset.results import RESULTS
from sweep.grid.assemble import configuration
from sweep.grid.choices import Choices
from sweep.grid.columns import column
from sweep.grid.rows import Rows
from sweep.pareto.quantities import encoded
from sweep.physics.arrays import Array
from sweep.physics.predict import mask_unscored, predict
from sweep.search.gradient.space import Space

Columns = dict[str, np.ndarray]

LENGTH = 1024  # rows in one call
_KNOTS = 33


@functools.lru_cache(maxsize=32)
def _kernel(structure: Any) -> Callable[[np.ndarray], dict[str, Array]]:
    """Every number is an argument, so only features tell two kernels apart."""

    def results(numbers: jax.Array) -> dict[str, Array]:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            config = structure.unflatten(list(numbers))
            return mask_unscored(config, predict(config))

    return tuned_jit(results)


def _blocks(count: int) -> np.ndarray:
    """Indices below `count` in rows of `LENGTH`; the last fills what is left over."""
    return np.arange(-(-count // LENGTH) * LENGTH).clip(max=count - 1).reshape(-1, LENGTH)


def _joined(pieces: list[dict[str, Array]], names: Iterable[str], count: int) -> Columns:
    return {
        name: np.concatenate([np.broadcast_to(piece[name], LENGTH) for piece in pieces])[:count]
        for name in names
    }


def exact_results(rows: Rows) -> Columns:
    """What `evaluate` gives for `rows`, without its compile."""
    pieces = []
    for block in _blocks(rows.count):
        config = row_configuration(rows.take(block))
        leaves, structure = jax.tree.flatten(config)
        numbers = np.array([np.broadcast_to(leaf, LENGTH) for leaf in leaves], np.float32)
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            pieces.append(jax.jit(mask_unrun)(config.traffic, _kernel(structure)(numbers)))
    found = _joined(pieces, [name for name in RESULTS if name in pieces[0]], rows.count)
    return {name: values.astype(RESULTS[name].dtype) for name, values in found.items()}


class _Ramp(NamedTuple):
    """How one number of the configuration follows one interval, in each combination.

    It is a straight line, cut off where a multiple would leave its field's range.
    """

    leaf: int
    side: int
    terms: np.ndarray  # (4, combinations): offset, slope, least, most


class Landscape:
    """Assembling a configuration takes longer than computing it, so that is done once."""

    def __init__(self, space: Space) -> None:
        self.space, grid = space, space.grid
        self.listed = {
            name: encoded(name, labels)[1].values.ravel()
            for name, labels in grid_coordinates(grid).items()
        }
        self.ramps: list[_Ramp] = []
        for side, span in enumerate(space.spans):
            knots = span.value(np.linspace(0, 1, _KNOTS))
            leaves, self.structure = jax.tree.flatten(self._along(side, knots))
            self.ramps += [
                _Ramp(number, side, _line(knots, np.broadcast_to(leaf, (_KNOTS, grid.size))))
                for number, leaf in enumerate(leaves)
                if np.ndim(leaf) == 2 and np.ptp(leaf, axis=0).any()
            ]
        firsts = [np.broadcast_to(leaf, (_KNOTS, grid.size))[0] for leaf in leaves]
        self.numbers = np.array(firsts, np.float32)

    def _along(self, side: int, values: np.ndarray) -> Any:
        """The configuration with one interval's values down and the combinations across."""
        grid, first = self.space.grid, np.zeros((), int)
        codes = self.space.codes(np.arange(grid.size))
        columns = {
            name: column(name, axis.values, codes.get(name, first))
            for name, axis in grid.axes.items()
        }
        for other, span in enumerate(self.space.spans):
            own = values if other == side else span.value(np.zeros(1))
            index = np.arange(len(own))[:, None]
            columns[span.name] = column(span.name, span.axis(own, digits=17).values, index)
        return configuration(Choices(columns, grid.records, grid.calibration))

    def over(
        self, combinations: np.ndarray, names: Iterable[str]
    ) -> Callable[[np.ndarray], Columns]:
        """A function from a place for each of `combinations` to those of `names` that exist."""
        blocks, wanted = _blocks(len(combinations)), set(names)
        arguments = [np.ascontiguousarray(self.numbers[:, combinations[rows]]) for rows in blocks]
        terms = [ramp.terms[:, combinations] for ramp in self.ramps]
        codes, first = self.space.codes(combinations), np.zeros_like(combinations)
        listed = {n: self.listed[n][codes.get(n, first)] for n in wanted & self.listed.keys()}

        def columns(places: np.ndarray) -> Columns:
            values = [span.value(at) for span, at in zip(self.space.spans, places.T, strict=True)]
            for ramp, (offset, slope, least, most) in zip(self.ramps, terms, strict=True):
                moved = np.clip(offset + slope * values[ramp.side], least, most)
                for numbers, rows in zip(arguments, blocks, strict=True):
                    numbers[ramp.leaf] = moved[rows]
            pieces = [_kernel(self.structure)(numbers) for numbers in arguments]
            # The kernel reads `arguments` in place, and the next call writes to them.
            found = _joined(jax.block_until_ready(pieces), wanted & pieces[0].keys(), len(places))
            chosen = {span.name: v for span, v in zip(self.space.spans, values, strict=True)}
            return listed | chosen | found

        return columns


def _line(knots: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The terms of a `_Ramp`, from its steepest piece."""
    slopes = np.diff(table, axis=0) / np.diff(knots)[:, None]
    piece, each = np.abs(slopes).argmax(axis=0), np.arange(table.shape[1])
    slope = slopes[piece, each]
    return np.array([table[piece, each] - slope * knots[piece], slope, table.min(0), table.max(0)])
