"""Generative models of images, put together from a likelihood, a prior, networks and a bound."""
