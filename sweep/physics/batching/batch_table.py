"""Times as a function of the running batch, tabulated once, and the batch that arrivals keep up.

A table is an array with one more, leading, dimension than the configuration. The step model is
traced once for the whole table, and all that follows is a few sums over its rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from sweep.physics.arrays import Array, Record, xp
from sweep.physics.numerics import TINY, at_least, at_most, materialize, sum_of_rows

COUNTS = (*(2.0**power for power in range(13)), 1e9)
"""The batches that are tabulated. Those above the cap, which the last always is, become the cap."""


def column(values: tuple[float, ...], beside: object) -> Array:
    """`values` along a new leading dimension, which every array in `beside` broadcasts against."""
    rank = max(np.ndim(leaf) for leaf in jax.tree.leaves(beside))
    return xp.reshape(xp.asarray(values), (-1,) + (1,) * rank)


def row(table: Array, index: int | slice) -> Array:
    return xp.asarray(table)[index]


class Batches(NamedTuple):
    """The rows of a table, which run from one request to the cap."""

    counts: Array
    cap: Array

    @property
    def others(self) -> Array:
        """The requests that run beside any one of them."""
        return self.counts - 1

    @property
    def fullness(self) -> Array:
        """From 0 for a lone request to 1 at the cap."""
        return self.others / at_least(self.cap - 1, 1e-3)

    def read(self, tables: Record, others: Array) -> Record:
        """Each table's value, by linear interpolation, where a request has `others` beside it."""
        starts, widths = row(self.others, slice(-1)), xp.diff(self.counts, axis=0)
        passed = materialize(at_most(at_least(others - starts, 0.0) / at_least(widths, 1e-6), 1.0))

        def value(table: Array) -> Array:
            return row(table, 0) + xp.sum(passed * xp.diff(table, axis=0), axis=0)

        return materialize(self._each(value, tables))

    def at_cap(self, tables: Record) -> Record:
        return self._each(lambda table: row(table, -1), tables)

    def _each(self, function: Callable[[Array], Array], tables: Record) -> Record:
        """A part of a record that does not depend on the batch has no rows, and is kept."""
        rank = np.ndim(self.counts)
        return jax.tree.map(lambda part: function(part) if np.ndim(part) == rank else part, tables)

    def balance(self, excess: Array) -> Array:
        """The `others` at which a table of arrivals less departures falls through zero.

        It is the length of the range in which `excess`, taken as linear between rows, is positive.
        That is the root itself where there is one root. It takes no iteration, so it cannot miss,
        and its gradient is the root's own. It never falls when `excess` rises, however many roots
        there are, which is why more load or a slower chip never gives a smaller batch.
        """
        excess = materialize(excess)
        before, after = row(excess, slice(-1)), row(excess, slice(1, None))
        positive = at_least(before, 0.0) + at_least(after, 0.0)
        negative = at_least(-before, 0.0) + at_least(-after, 0.0)
        share = positive / at_least(positive + negative, TINY)
        return sum_of_rows(share * xp.diff(self.counts, axis=0))


def batches_up_to(cap: Array, beside: object) -> Batches:
    return Batches(at_most(column(COUNTS, (cap, beside)), cap), cap)
