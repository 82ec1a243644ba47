"""Adversarial autoencoders, as a run makes, trains and measures them."""
