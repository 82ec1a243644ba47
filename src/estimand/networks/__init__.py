"""Layers and stacks of them. Each takes a whole batch, with the examples on the first axis."""
