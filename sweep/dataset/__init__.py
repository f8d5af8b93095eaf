"""The table of results, their labels, and NetCDF."""
