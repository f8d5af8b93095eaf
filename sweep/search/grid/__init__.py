"""The exact front of a grid, from one pass over its blocks."""
