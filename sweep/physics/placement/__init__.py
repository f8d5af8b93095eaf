"""Where a model's weights and cache lie on the chips, and whether they fit."""
