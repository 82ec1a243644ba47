"""Distributions for `Graph.sample`: all of NumPyro's, with a Bernoulli that is right at zero."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), whose derivatives are exact at 0 and need no logarithm."""
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


softplus.defjvp(lambda x, dx: (softplus(x[0]), dx[0] * jax.nn.sigmoid(x[0])))


class Bernoulli(numpyro.distributions.BernoulliLogits):
    """Draws 0 or 1, from either `probs` or `logits`."""

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Bernoulli takes exactly one of probs and logits.")
        if probs is not None:
            probs = jnp.asarray(probs, float)
            limits = jnp.finfo(probs.dtype)
            # Held off 0 and 1 in value alone, so that the gradient survives there.
            inside = jnp.clip(probs, limits.eps**2, 1 - limits.eps)
            logits = jax.scipy.special.logit(
                jax.lax.stop_gradient(inside) + (probs - jax.lax.stop_gradient(probs))
            )
        super().__init__(jnp.asarray(logits, float), validate_args=validate_args)

    def log_prob(self, value: ArrayLike) -> Array:
        return -softplus((1 - 2 * jnp.asarray(value, float)) * self.logits)


def differentiable_log_prob(distribution: Distribution, value: Array) -> Array:
    """`distribution.log_prob(value)`, with the right gradient at a logit of exactly 0.

    NumPyro builds several log probabilities from max(x, 0) and |x|, whose derivatives disagree
    about which side 0 is on. A logit of 1e-20 is on one side, and has the same probability.
    """

    def has_logits(part: Any) -> bool:
        return isinstance(part, Distribution) and "logits" in part.arg_constraints

    def nudged(part: Any) -> Any:
        if not has_logits(part) or isinstance(part, Bernoulli):
            return part
        part = copy.copy(part)
        part.logits = part.logits + jnp.where(part.logits == 0, 1e-20, 0.0)
        return part

    return jax.tree.map(nudged, distribution, is_leaf=has_logits).log_prob(value)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(numpyro.distributions, name)
