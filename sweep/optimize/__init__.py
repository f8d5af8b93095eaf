"""Fronts, grid and gradient search, composed tasks and fleets."""
