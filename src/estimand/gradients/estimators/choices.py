"""Bernoulli and categorical distributions, in the one form that their estimators work on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as numpyro
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from estimand.distributions import Bernoulli, OneHotCategorical, finite, unwrapped

BERNOULLI = numpyro.BernoulliLogits | numpyro.BernoulliProbs
INDEXED = numpyro.CategoricalLogits | numpyro.CategoricalProbs
ANY_CHOICE = BERNOULLI | INDEXED | OneHotCategorical
COLDEST = 1e-6


class Choices(NamedTuple):
    """Finite logits: one for each binary choice, or else log probabilities along the last axis."""

    logits: Array
    binary: bool

    @classmethod
    def of(cls, distribution: numpyro.Distribution) -> "Choices":
        element, shape = unwrapped(distribution), distribution.shape()
        binary = isinstance(element, BERNOULLI)
        own = Bernoulli if binary else OneHotCategorical
        if not isinstance(element, own):
            given = "logits" if "logits" in element.arg_constraints else "probs"
            shape = shape if binary else (*shape, getattr(element, given).shape[-1])
            element = own(**{given: getattr(element, given)}, validate_args=False)
        return cls(jnp.broadcast_to(finite(element.logits), shape), binary)

    @property
    def probs(self) -> Array:
        return jax.nn.sigmoid(self.logits) if self.binary else jnp.exp(self.logits)

    def log_prob(self, hard: Array) -> Array:
        if self.binary:
            return Bernoulli(logits=self.logits, validate_args=False).log_prob(hard).sum()
        return jnp.vdot(hard, self.logits)

    def perturbed(self, key: Array) -> Array:
        """The logits with noise added, such that `harden` makes a draw of them."""
        noise = jax.random.logistic if self.binary else jax.random.gumbel
        return self.logits + noise(key, self.logits.shape, self.logits.dtype)

    def harden(self, scores: Array) -> Array:
        if self.binary:
            return (scores > 0).astype(scores.dtype)
        return jax.nn.one_hot(scores.argmax(axis=-1), scores.shape[-1], dtype=scores.dtype)

    def soften(self, scores: Array, temperature: ArrayLike) -> Array:
        temperature = jnp.maximum(temperature, COLDEST)
        if not self.binary:
            scores = scores - stop_gradient(scores.max(axis=-1, keepdims=True))
        limit = 200 * stop_gradient(temperature)  # Saturated by then, and a quotient may overflow.
        scaled = jnp.clip(scores, -limit, limit) / temperature
        relaxed = jax.nn.sigmoid(scaled) if self.binary else jax.nn.softmax(scaled)
        step = jnp.finfo(relaxed.dtype).eps  # A cost may be infinitely steep at either end.
        return jnp.clip(relaxed, step**2, 1 - step)

    def slope(self, probs: Array, change: Array) -> Array:
        """How `probs` would move with this change in their logits."""
        if self.binary:
            return probs * (1 - probs) * change
        return probs * (change - (probs * change).sum(axis=-1, keepdims=True))
