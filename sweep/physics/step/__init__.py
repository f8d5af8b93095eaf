"""The time of one step: a pass through the model with a given set of tokens."""
