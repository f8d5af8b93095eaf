"""A log of requests, as arrays in order of arrival."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class PromptBlocks:
    """Request `r` has the prompt blocks `ids[offsets[r]:offsets[r + 1]]`, first to last.

    Two prompts share an id where they agree up to the end of that block. A prompt's last
    block may be partly filled, and its blocks may stop short of its end.
    """

    ids: np.ndarray  # int32, dense from 0
    offsets: np.ndarray  # int64, one more than there are requests
    size: int  # tokens in a full block

    @property
    def distinct(self) -> int:
        return int(self.ids.max(initial=-1)) + 1

    def take(self, requests: np.ndarray) -> "PromptBlocks":
        """The blocks of these requests, in this order."""
        counts = np.diff(self.offsets)[requests]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        shifts = np.repeat(self.offsets[requests] - offsets[:-1], counts)
        return PromptBlocks(self.ids[np.arange(offsets[-1]) + shifts], offsets, self.size)


@dataclass(frozen=True, eq=False)
class RequestLog:
    """One entry for each request, sorted by arrival."""

    arrival: np.ndarray  # float64 seconds, from 0
    input_tokens: np.ndarray  # int32
    output_tokens: np.ndarray  # int32
    cached_tokens: np.ndarray | None = None  # int32: the part of the input that was seen before
    session: np.ndarray | None = None  # int32, dense from 0: the conversation
    blocks: PromptBlocks | None = None
    notes: tuple[str, ...] = ()  # sentences on how it was read

    def __len__(self) -> int:
        return len(self.arrival)

    @property
    def duration(self) -> float:
        """Seconds from the first arrival to the last."""
        return float(self.arrival[-1])

    def digest(self) -> str:
        """Equal for two logs that hold the same requests, however each was saved."""
        lengths = (self.input_tokens, self.output_tokens, self.cached_tokens)
        blocks = (self.blocks.ids, self.blocks.offsets) if self.blocks else ()
        digest = hashlib.sha256()
        for array in (self.arrival, *lengths, self.session, *blocks):
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def take(self, requests: np.ndarray) -> "RequestLog":
        """The requests at these indices, with time counted from the first of them."""
        arrival = self.arrival[requests]
        return RequestLog(
            arrival - arrival[0],
            self.input_tokens[requests],
            self.output_tokens[requests],
            None if self.cached_tokens is None else self.cached_tokens[requests],
            None if self.session is None else self.session[requests],
            None if self.blocks is None else self.blocks.take(requests),
            self.notes,
        )

    def renumbered(self) -> "RequestLog":
        """With sessions and blocks numbered in the order in which they first come."""
        import pandas as pd  # slow to import

        def dense(ids: np.ndarray) -> np.ndarray:
            return pd.factorize(ids)[0].astype(np.int32)

        return replace(
            self,
            session=None if self.session is None else dense(self.session),
            blocks=self.blocks and replace(self.blocks, ids=dense(self.blocks.ids)),
        )
