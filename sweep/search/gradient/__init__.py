"""Search over intervals: many descents at once, then a check by the exact model."""

from sweep.search.gradient.front import gradient_front

__all__ = ["gradient_front"]
