"""Bayesian posteriors by variational inference, each with a verdict on whether to trust it."""
