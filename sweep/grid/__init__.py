"""The table of settings, and grids, axes, goals and units as users write them."""
