"""Read a checkpoint without its weights: its config, and the list of its tensors."""
