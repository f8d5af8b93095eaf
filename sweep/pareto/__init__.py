"""Goals, dominance, the running front, and the nearest miss when nothing passes."""
