"""Maintainers' scripts. Run one from a checkout, as python -m tools.NAME."""
