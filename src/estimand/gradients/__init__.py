"""Gradients of expectations. Nothing here knows of an ELBO, an image or a reward."""

from estimand.gradients.expectation import expectation
from estimand.gradients.graph import Graph

__all__ = ["Graph", "expectation"]
