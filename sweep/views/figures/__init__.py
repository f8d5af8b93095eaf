"""What `plot` and `report` share: how figures look, and what they show by default."""
