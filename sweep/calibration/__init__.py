"""Read measurements, fit constants to them, and validate."""
