"""Run a search's passes over blocks, and keep what each finds in a journal, so that it resumes."""

import io
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from sweep.compute.bundle import Bundle
from sweep.compute.execute import execute_bundles
from sweep.compute.journal import Journal, Record
from sweep.compute.progress import progress
from sweep.pareto.dominance import Candidates
from sweep.pareto.no_answer import Miss
from sweep.pareto.running_front import PartialFront, RunningFront


class Passes:
    def __init__(self, journal: Journal | None, client: Any) -> None:
        self._journal, self._client = journal, client

    def run(
        self,
        work: Callable[[Bundle], PartialFront],
        blocks: Sequence[int],
        running: RunningFront,
        offset: int = 0,
    ) -> PartialFront:
        """`offset` is added to the blocks' numbers in the journal, to tell two passes apart."""
        done = self._resume(running, range(offset, offset + max(blocks) + 1))
        # In a shuffled order the running front is soon a good one, and beats most later blocks.
        order = np.random.default_rng(0).permutation(blocks).tolist()
        left = [block for block in order if block + offset not in done]
        finished = execute_bundles(work, left, client=self._client, context=lambda: running.rivals)
        bar = progress(finished, len(left), "Searching", lambda item: len(item[0]))
        with closing(finished), closing(bar):
            for bundled, found in bar:
                if self._journal is not None:
                    self._journal.append([block + offset for block in bundled], _to_bytes(found))
                running.add(found)
        return running.total()

    def _resume(self, running: RunningFront, numbers: range) -> set[int]:
        def take(record: Record) -> bool:
            if ours := record.blocks[0] in numbers:
                running.add(_from_bytes(record.payload))
            return ours

        return set() if self._journal is None else self._journal.resume(take)


def _to_bytes(found: PartialFront) -> bytes:
    """Plain arrays and no pickle, so that reading a journal cannot run code."""
    stream = io.BytesIO()
    miss = found.miss or Miss(0, 0.0, 0)
    small = [miss.hurdles_left, miss.place, found.computed, *found.unscored], miss.distance
    for array in (*found.front, found.status_counts, *small):
        np.save(stream, array)
    return stream.getvalue()


def _from_bytes(payload: bytes) -> PartialFront:
    stream = io.BytesIO(payload)
    front = Candidates(*(np.load(stream) for _ in Candidates._fields))
    status_counts, numbers, distance = (np.load(stream) for _ in range(3))
    hurdles_left, place, computed, *unscored = numbers.tolist()
    miss = Miss(hurdles_left, float(distance), place) if hurdles_left else None
    return PartialFront(front, status_counts, miss, frozenset(unscored), computed)
