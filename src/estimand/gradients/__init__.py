"""Gradients of expectations. Nothing here knows of an ELBO, an image or a reward."""

from estimand.gradients.continuity import smooth
from estimand.gradients.graph import Graph
from estimand.gradients.loss import Expectation, expectation

__all__ = ["Expectation", "Graph", "expectation", "smooth"]
