"""Reduce results where they were computed, so that from an accelerator only survivors return.

Points of the running front become a table. It cuts every objective but one into bins, and holds
the best value of that last objective among the rivals that are better in all the others. One
look-up then tells whether a point is beaten, however many rivals there are.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sweep.compute import devices
from sweep.compute.kernel import tuned_jit
from sweep.pareto.criteria import Criteria, Limit
from sweep.pareto.dominance import Candidates, worsened
from sweep.physics.numerics import materialize
from sweep.physics.records.flags import STATUSES

ROUNDING = 2e-5
"""The most that two kernels differ in a time, a rate or a cost, as a share of it."""

IN_SCOPE = "in scope"  # the column that says whether the limits on settings hold

_CELLS, _CELLS_WITH_GROUPS, _GROUPS = 2**16, 2**19, 256
_FEWEST_RETURNED = 1024

Columns = Mapping[str, Any]
"""By name: arrays that broadcast together, with a row of the grid along the first dimension."""


class RivalTable(NamedTuple):
    best: np.ndarray  # (groups, bins, ..., bins); the last group stands for all without a rival
    groups: np.ndarray  # (groups, names in `per`)
    starts: np.ndarray  # for each objective with bins
    scales: np.ndarray


@dataclass(frozen=True)
class Sieve:
    """The goals, in a form that compiled code can be cached by."""

    objectives: tuple[tuple[str, float], ...]  # each with its sign; the last is the table's value
    limits: tuple[Limit, ...]  # on results
    per: tuple[str, ...]
    scored: tuple[str, ...]  # the names that are NaN for a model without a score
    timed: frozenset[str]  # the names that rest on times, in which kernels may round differently

    @classmethod
    def of(cls, criteria: Criteria, timed: frozenset[str]) -> "Sieve":
        limits = tuple(limit for limit in criteria.limits if limit not in criteria.scope)
        return cls(
            tuple(criteria.signs.items()), limits, criteria.goals.per, tuple(criteria.scored), timed
        )

    @property
    def slack(self) -> np.ndarray:
        return np.array([ROUNDING * (name in self.timed) for name, _ in self.objectives])

    def table(self, rivals: Candidates) -> RivalTable:
        count, cells = (_GROUPS, _CELLS_WITH_GROUPS) if self.per else (2, 2 * _CELLS)
        binned = len(self.objectives) - 1
        bins = int((cells / count) ** (1 / max(binned, 1)))
        known, slots = np.unique(rivals.groups, axis=0, return_inverse=True)
        groups = np.full((count, len(self.per)), np.nan, np.float32)
        groups[: min(len(known), count - 1)] = known[: count - 1]
        scores = worsened(rivals, self.slack).scores[slots < count - 1].astype(np.float32)
        keys = _ordered(np, scores[:, :-1])
        starts = keys.min(axis=0, initial=2**24)
        scales = ((bins - 3) / np.maximum(keys.max(axis=0, initial=-(2**24)) - starts, 1)).astype(
            np.float32
        )
        # A rival is entered one bin late, so that it meets only points that are strictly worse.
        cell = (slots[slots < count - 1], *(_bin(np, keys, starts, scales, bins) + 1).T)
        best = np.full((count, *[bins] * binned), np.inf, np.float32)
        np.minimum.at(best, cell, scores[:, -1])
        for axis in range(1, best.ndim):
            np.minimum.accumulate(best, axis, out=best)
        return RivalTable(best, groups, starts, scales)

    def admissible(self, columns: Columns, slack: float, without: tuple[str, ...] = ()) -> Any:
        """As far as `columns` tell: what runs, meets the limits within `slack`, and is finite."""
        names = columns.keys() - set(without)
        tests = [columns["status"] == 0, columns[IN_SCOPE]]
        tests += [abs(columns[name]) < np.inf for name, _ in self.objectives if name in names]
        tests += [
            self._holds(one, columns[one.name], slack) for one in self.limits if one.name in names
        ]
        return functools.reduce(operator.and_, sorted(tests, key=np.size))

    def _holds(self, limit: Limit, values: Any, slack: float) -> Any:
        """A value near the bound passes if `slack` is positive, and fails if it is negative."""
        if limit.name not in self.timed or values.dtype.kind != "f":
            return limit.holds(values)
        near = abs(values - limit.bound) <= abs(slack * limit.bound)
        return limit.holds(values) | near if slack > 0 else limit.holds(values) & ~near

    def unscored(self, columns: Columns) -> Any:
        """Points that only the want of a score keeps out."""
        gaps = [columns[name] != columns[name] for name in self.scored if name in columns]
        gap = functools.reduce(operator.or_, gaps, np.False_)
        return gap & self.admissible(columns, ROUNDING, without=self.scored) if gaps else gap


class RowVerdicts(NamedTuple):
    worth_computing: np.ndarray  # by row
    unscored: np.ndarray  # by row
    status_counts: np.ndarray  # of the points that the status array itself holds


def judge_rows(sieve: Sieve, columns: Columns) -> RowVerdicts:
    """From the columns that are known before any time is computed."""
    if devices.accelerator_memory() is not None:
        verdicts = _judge_on_device(sieve, columns), _count_on_device(columns["status"])
        (kept, unscored), counts = jax.device_get(verdicts)
        return RowVerdicts(kept, unscored, counts)
    # On a CPU, NumPy reduces faster than XLA, and most lines along the last axis have one status.
    columns = {name: np.asarray(values) for name, values in columns.items()}
    lines = np.atleast_1d(columns["status"])
    least = lines.min(axis=-1, keepdims=True)
    mixed = (least != lines.max(axis=-1, keepdims=True))[..., 0]
    counts = _count(np, least[~mixed]) * lines.shape[-1] + _count(np, lines[mixed])
    if all(np.shape(one)[-1:] in ((), (1,)) for name, one in columns.items() if name != "status"):
        columns["status"] = least
    return RowVerdicts(*_judge(sieve, columns), counts)


def _judge(sieve: Sieve, columns: Columns) -> tuple[Any, Any]:
    return _any_in_row(sieve.admissible(columns, ROUNDING)), _any_in_row(sieve.unscored(columns))


def _count(library: Any, status: Any) -> Any:
    return library.stack([library.count_nonzero(status == code) for code in range(len(STATUSES))])


_judge_on_device = jax.jit(_judge, static_argnums=0)
_count_on_device = jax.jit(functools.partial(_count, jnp))


def _any_in_row(mask: Any) -> Any:
    return mask.reshape(len(mask) if mask.ndim else 1, -1).any(axis=1)


def survivors(
    sieve: Sieve, columns: Columns, table: RivalTable, shape: tuple[int, ...]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The flat indices within `shape` of the points that the table lets pass, and their columns."""
    mask = _compiled_passing(sieve, shape)(columns, table)
    if devices.accelerator_memory() is None:
        flat = np.flatnonzero(np.asarray(mask))
        if not len(flat):  # as in most calls
            return flat, {}
        return flat, _at(np, {name: np.asarray(one) for name, one in columns.items()}, flat, shape)
    # Compiled code returns a fixed number of points, so that number is one of few.
    count = int(mask.sum())
    size = _FEWEST_RETURNED * 16 ** math.ceil(math.log(max(count / _FEWEST_RETURNED, 1), 16))
    flat, found = jax.device_get(_gather(columns, mask, min(max(size, count), mask.size)))
    return flat[:count], {name: values[:count] for name, values in found.items()}


@jax.numpy_rank_promotion("allow")
@jax.numpy_dtype_promotion("standard")
def _passing(sieve: Sieve, shape: tuple[int, ...], columns: Columns, table: RivalTable) -> Any:
    scores = [sign * columns[name].astype(jnp.float32) for name, sign in sieve.objectives]
    cell: Any = 0
    if sieve.per:
        known = zip(sieve.per, table.groups.T, strict=True)
        same = functools.reduce(jnp.logical_and, (columns[n][..., None] == k for n, k in known))
        cell = jnp.where(same.any(axis=-1), same.argmax(axis=-1), _GROUPS - 1)
    for values, start, scale in zip(scores[:-1], table.starts, table.scales, strict=True):
        bins = table.best.shape[1]
        cell = cell * bins + _bin(jnp, _ordered(jnp, values), start, scale, bins)
    # The look-up is not vectorised, and would keep any loop that it is part of from being so.
    best = jnp.asarray(table.best).ravel().at[materialize(cell)]
    rival = materialize(best.get(mode="promise_in_bounds", wrap_negative_indices=False))
    return jnp.broadcast_to(sieve.admissible(columns, ROUNDING) & ~(rival < scores[-1]), shape)


@functools.cache
def _compiled_passing(sieve: Sieve, shape: tuple[int, ...]) -> Callable[..., Any]:
    return tuned_jit(functools.partial(_passing, sieve, shape))


@functools.partial(jax.jit, static_argnums=2)
def _gather(columns: Columns, mask: jax.Array, size: int) -> tuple[Any, dict[str, Any]]:
    flat = jnp.flatnonzero(mask, size=size)
    return flat, _at(jnp, columns, flat, mask.shape)


def _at(library: Any, columns: Columns, flat: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    index = library.unravel_index(flat, shape)
    return {
        name: one.ravel()[flat] if one.shape == shape else library.broadcast_to(one, shape)[index]
        for name, one in columns.items()
    }


def _ordered(library: Any, values: Any) -> Any:
    """Like a logarithm that keeps the sign: a float's bits sort as its size does."""
    size = (abs(values).view(np.int32) >> 8).astype(np.float32)
    return library.where(values < 0, -size, size)


def _bin(library: Any, keys: Any, start: Any, scale: Any, bins: int) -> Any:
    """Rivals fall in bins 1 to `bins - 2`, so that either end has a bin beyond them."""
    return library.clip(library.floor((keys - start) * scale), -1, bins - 2).astype(np.int32) + 1
