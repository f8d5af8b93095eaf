"""Search over intervals: many descents at once, then a check by the exact model."""

from sweep.optimize.gradient.front import gradient_front

__all__ = ["gradient_front"]
