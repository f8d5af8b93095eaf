"""The public functions: each checks its arguments, calls down and returns its result."""
