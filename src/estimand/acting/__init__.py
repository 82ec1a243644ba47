"""A policy in action. Nothing here imports JAX, so a worker process starts at once.

The arithmetic is written once, for NumPy's arrays and JAX's alike.
"""
