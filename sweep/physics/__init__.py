"""Pure JAX: records of arrays in, a record of arrays out."""
