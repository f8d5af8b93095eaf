"""The points at which a log's bursts are tabulated. This module does not import JAX."""

from sweep.physics.arrays import Array

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.87, 0.95, 0.99)
"""Percentiles of the arrivals."""

LEVEL_WEIGHTS = (0.2, 0.2, 0.2, 0.2, 0.13, 0.05, 0.02)
"""The share of the arrivals that each of them stands for in a mean."""

COPIES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
WINDOWS = tuple(4.0**power for power in range(-2, 10))  # in mean gaps

_BEYOND_CAPACITY = 1.2
STRETCHED_LOADS = tuple(5 * 2 ** (step / 2) for step in range(-18, 1))
LOADS = tuple(_BEYOND_CAPACITY * point / (1 + point) for point in STRETCHED_LOADS)


def stretched(load: Array) -> Array:
    """A scale on which evenly spaced logarithms crowd both towards no load and towards capacity."""
    return load / (_BEYOND_CAPACITY - load)
