"""Compile the kernel and run its blocks here, on devices or on dask."""
