"""Serve traffic request by request, with the step times and memory of the physics."""
