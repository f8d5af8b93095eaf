"""The records of numbers that the physics takes. They load without JAX."""
