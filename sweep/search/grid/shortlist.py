"""The first pass over a large grid: find the few blocks that can hold a point of its front.

It computes only what the goals need. A cheap kernel first tells which rows can run at all, and
the others are skipped. Its kernels round otherwise than that of `run`, so it keeps whatever is
within `ROUNDING` of the front, and leaves the last word to `BlockSearch`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sweep.compute.bundle import Bundle
from sweep.pareto.criteria import Criteria
from sweep.pareto.dominance import Candidates, joined
from sweep.pareto.running_front import RIVALS, Block, PartialFront, RunningFront, unbeaten
from sweep.physics.records.flags import STATUSES
from sweep.search.grid.rows import GridRows
from sweep.search.grid.sieve import (
    IN_SCOPE,
    ROUNDING,
    RivalTable,
    Sieve,
    judge_rows,
    survivors,
)

CALLS_A_SLAB = 16
TABLE_RIVALS = 4096

_OK, _OVERLOADED = STATUSES.index("ok"), STATUSES.index("overloaded")


@dataclass(frozen=True)
class Shortlister:
    """Its unit of work is a slab: as many rows as make up several blocks.

    Its candidates have a last column of `groups` that is 0 unless rounding could make the point
    miss a limit. Such a point is a group of its own, so that it beats no other.
    """

    rows: GridRows
    criteria: Criteria
    sieve: Sieve
    settings: Mapping[str, np.ndarray]  # those that matter, as numbers with every dimension
    block_points: int
    thin: float | None
    _latest: list[Any] = field(default_factory=lambda: [None] * 3)

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self._slab_rows)

    def running_front(self) -> RunningFront:
        return RunningFront(self.criteria, self.thin, self.sieve.slack, TABLE_RIVALS)

    def __call__(self, bundle: Bundle) -> PartialFront:
        running = self.running_front()
        for slab in bundle.blocks:
            table, few = self._prepared(bundle.context if bundle.context.size else running.rivals)
            first = slab * self._slab_rows
            kept, counted = self._screen(
                np.arange(first, min(first + self._slab_rows, len(self.rows)))
            )
            running.add(counted)
            for start in range(0, len(kept), self._call_rows):
                rows = kept[start : start + self._call_rows]
                running.add(self._candidates(rows, table, few))
        return running.total()

    @property
    def _row_points(self) -> int:
        return math.prod(self.rows.row_shape)

    @property
    def _call_rows(self) -> int:
        return min(max(self.block_points // self._row_points, 1), len(self.rows))

    @property
    def _slab_rows(self) -> int:
        return min(CALLS_A_SLAB * self._call_rows, len(self.rows))

    def _prepared(self, rivals: Candidates) -> tuple[RivalTable, Candidates]:
        """Those that surely meet the limits: as a table, and a sample. Rivals seldom change."""
        seen, table, few = self._latest
        if seen is not rivals:
            groups = len(self.criteria.goals.per)
            sure = rivals.take(np.flatnonzero(~rivals.groups[:, groups:].any(axis=1)))
            sure = sure._replace(groups=sure.groups[:, :groups])
            table, few = self.sieve.table(sure), sure.spread(RIVALS)
            self._latest[:] = rivals, table, few
        return table, few

    def _columns(self, rows: np.ndarray, length: int, names: Sequence[str]) -> dict[str, Any]:
        """Padded to `length` rows, so that one kernel serves. The padding is out of scope."""
        padded = np.pad(rows, (0, length - len(rows)), mode="edge")
        settings = {name: self.rows.take(one, padded) for name, one in self.settings.items()}
        in_scope = (np.arange(length) < len(rows)).reshape(-1, *[1] * len(self.rows.row_shape))
        for limit in self.criteria.scope:
            in_scope = in_scope & limit.holds(settings[limit.name])
        return settings | self.rows.compute(padded, names) | {IN_SCOPE: in_scope}

    def _results(self, *, timed: bool) -> list[str]:
        names = [name for name in self.criteria.goals.names if name in self.rows.job.axes]
        return [name for name in names if timed or name not in self.sieve.timed]

    def _screen(self, rows: np.ndarray) -> tuple[np.ndarray, PartialFront]:
        """The rows that may hold a candidate, and the counts of all."""
        status = "status_at_no_load" if self.rows.job.has_queue else "status"
        names = list(dict.fromkeys([status, *self._results(timed=False)]))
        columns = self._columns(rows, self._slab_rows, names)
        columns["status"] = columns.pop(status)
        columns = {name: _first(values, len(rows)) for name, values in columns.items()}
        verdicts = judge_rows(self.sieve, columns)
        kept = rows[verdicts.worth_computing]
        repeats = len(rows) * self._row_points // columns["status"].size
        counts = verdicts.status_counts.astype(np.int64) * repeats
        if self.rows.job.has_queue:
            counts[_OK] = 0  # Only the rows that are computed tell `ok` from `overloaded`.
        return kept, PartialFront.none(self.criteria)._replace(
            status_counts=counts,
            unscored=self._models(rows, verdicts.unscored),
            computed=len(kept) * self._row_points,
        )

    def _candidates(self, rows: np.ndarray, table: RivalTable, rivals: Candidates) -> PartialFront:
        names = list(dict.fromkeys(["status", *self._results(timed=True)]))
        columns = self._columns(rows, self._call_rows, names)
        found = PartialFront.none(self.criteria)
        if self.rows.job.has_queue or self.sieve.timed.intersection(self.sieve.scored):
            real = {name: _first(values, len(rows)) for name, values in columns.items()}
            verdicts = judge_rows(self.sieve, real)
            found = found._replace(unscored=self._models(rows, verdicts.unscored))
            if self.rows.job.has_queue:
                repeats = len(rows) * self._row_points // real["status"].size
                found.status_counts[[_OK, _OVERLOADED]] = repeats
                found.status_counts[:] *= verdicts.status_counts
        shape = (self._call_rows, *self.rows.row_shape)
        flat, values = survivors(self.sieve, columns, table, shape)
        if not len(flat):
            return found
        which, *inside = np.unravel_index(flat, shape)
        sure = self.sieve.admissible(values, -ROUNDING)
        block = Block(values, (slice(0, len(flat)),), flat.shape)
        points = unbeaten(block, self.criteria, sure, rivals, self.sieve.slack)
        points = joined([points, block.candidates(self.criteria, np.flatnonzero(~sure))])
        places = self.rows.places(rows[which[points.places]], [at[points.places] for at in inside])
        groups = np.column_stack([points.groups, np.where(sure[points.places], 0, places + 1)])
        return found._replace(front=points._replace(places=places, groups=groups))

    def _models(self, rows: np.ndarray, chosen: np.ndarray) -> frozenset[int]:
        """The codes of the models in the `chosen` rows."""
        picked = rows[np.broadcast_to(chosen, rows.shape)]
        codes = self.rows.take(self.settings["model"], picked) if len(picked) else picked
        return frozenset(np.unique(codes).tolist())


def _first(values: Any, rows: int) -> Any:
    return values[:rows] if values.ndim and len(values) > rows else values
