"""Cut a grid into blocks of one shape, so that one compiled kernel serves them all."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tiling:
    shape: tuple[int, ...]
    block: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], points: int) -> "Tiling":
        """Blocks of at most `points` that keep the last dimensions whole."""
        block = []
        for length in reversed(shape):
            block.append(_side(length, max(points, 1)))
            points = points // length
        return cls(shape, tuple(reversed(block)))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(
            -(-length // side) for length, side in zip(self.shape, self.block, strict=True)
        )

    def __len__(self) -> int:
        return math.prod(self.counts)

    def offset(self, number: int) -> tuple[int, ...]:
        position = np.unravel_index(number, self.counts)
        return tuple(int(at) * side for at, side in zip(position, self.block, strict=True))

    def region(self, number: int) -> tuple[slice, ...]:
        """The part of the grid in a block. At an edge it is smaller than the block."""
        return tuple(
            slice(start, min(start + side, length))
            for start, side, length in zip(self.offset(number), self.block, self.shape, strict=True)
        )

    def inside(self, number: int) -> tuple[slice, ...]:
        """The same part, counted from the block's own corner."""
        return tuple(slice(0, part.stop - part.start) for part in self.region(number))

    def cut(self, array: np.ndarray, number: int) -> np.ndarray:
        """A block of an array whose last dimensions broadcast to the grid, with edges padded."""
        first = array.ndim - len(self.shape)
        for axis, (start, side) in enumerate(
            zip(self.offset(number), self.block, strict=True), first
        ):
            if array.shape[axis] > side:
                array = array.take(np.arange(start, start + side), axis, mode="clip")
        return array


def _side(length: int, most: int) -> int:
    """The side that wastes least, counting both the padded edge and a cost for each piece."""
    fewest = math.ceil(length / most)
    sides = (math.ceil(length / pieces) for pieces in range(fewest, min(2 * fewest, fewest + 64)))
    return min(sides, key=lambda side: math.ceil(length / side) * (side + most / 10))
