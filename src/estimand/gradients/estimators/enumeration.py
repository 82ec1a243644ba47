"""Summing over every outcome."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from estimand.distributions import unwrapped
from estimand.gradients.estimators.base import Draw, Estimator
from estimand.gradients.estimators.densities import differentiable_log_prob

NEGLIGIBLE = -1e4  # A log probability whose exponential is 0 at any precision.


class Enumerate(Estimator):
    """The exact sum over the outcomes: no variance, at any order.

    Enumerated draws that reach the same cost are summed over jointly, so their outcomes multiply.
    """

    order = math.inf
    needs = "a distribution with finitely many outcomes"

    def accepts(self, distribution: Distribution) -> bool:
        return unwrapped(distribution).has_enumerate_support

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        """An ordinary draw, for the run that gives the auxiliary output."""
        return Draw(jax.lax.stop_gradient(jnp.asarray(distribution.sample(key))))

    def count(self, distribution: Distribution) -> int:
        """How many outcomes there are, or else a number that is already far too many."""
        support, batch = _support(distribution)
        return len(support) ** min(math.prod(batch), 64)

    def outcome(self, key: Array, distribution: Distribution, number: ArrayLike) -> Draw:
        """One of `count` outcomes, weighted so that the mean over them is the expectation."""
        support, batch = _support(distribution)
        digits = jnp.asarray(number) // len(support) ** np.arange(math.prod(batch)) % len(support)
        value = jnp.asarray(support)[digits].reshape(distribution.shape())
        impossible = distribution.log_prob(value).sum() < NEGLIGIBLE
        # An impossible outcome may have an infinite cost, which no weight would cancel.
        value = jnp.where(impossible, self.draw(key, distribution).value, value)
        log_prob = differentiable_log_prob(distribution, value).sum()
        log_weight = log_prob + math.log(self.count(distribution))
        return Draw(value, jnp.where(impossible, NEGLIGIBLE, log_weight))


def _support(distribution: Distribution) -> tuple[Array, tuple[int, ...]]:
    """The outcomes of one element, and the shape that the elements are laid out in."""
    element, shape = unwrapped(distribution), distribution.shape()
    with jax.ensure_compile_time_eval():  # A Binomial's count sets a shape.
        support = element.enumerate_support(expand=False)
    return support.reshape(-1, *element.event_shape), shape[: len(shape) - element.event_dim]
