"""What a store offers while a run fills it, chunk by chunk and from many processes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import xarray as xr

from sweep.dataset.chunks import Chunk, Listing, Storage


class Outline(NamedTuple):
    """A result without its values."""

    labels: xr.Dataset
    storage: Mapping[str, Storage]
    attributes: Mapping[str, Mapping[str, Any]]  # of each variable

    def variable_attributes(self, name: str) -> dict[str, Any]:
        """With the `coordinates` attribute, by which readers know the other labels."""
        own = set(self.storage[name].dimensions)
        labels = [
            str(label)
            for label, variable in self.labels.coords.items()
            if label not in self.labels.dims and own.issuperset(variable.dims)
        ]
        return {**self.attributes[name], "coordinates": " ".join(labels)}


class GrowingStore(Protocol):
    """The coordinator holds it. Whoever computed a chunk writes it, with `write`."""

    needs_addresses: ClassVar[bool]
    """Whether `write` needs the answer of `register`, which must then come first."""

    def __init__(self, scratch: Path, outline: Outline) -> None: ...

    def begin(self) -> None:
        """Make the scratch file or folder, unless it is there."""

    def register(self, listing: Listing) -> list[int]:
        """Take note of some chunks, and say where each goes."""

    def recover(self, listing: Listing) -> bool:
        """Register an earlier run's chunks, in that run's order, and say whether they are there."""

    @staticmethod
    def write(
        scratch: Path, storage: Mapping[str, Storage], chunks: Sequence[Chunk], addresses: list[int]
    ) -> None: ...

    def finish(self, attributes: Mapping[str, Any], target: Path) -> None:
        """Complete the store, and put it in the place of `target`."""

    def close(self) -> None: ...
