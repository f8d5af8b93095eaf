"""Search over intervals: many gradient descents at once, then a check by the exact model."""
