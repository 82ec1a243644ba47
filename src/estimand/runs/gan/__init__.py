"""Generative adversarial networks, as a run makes, trains and measures them."""
