"""Distributions of the code, before any image is seen."""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.distributions import Bernoulli, OneHotCategorical, softplus
from estimand.networks.layers import random_weights, zeros

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def softly_bounded(x: Array, limit: float) -> Array:
    return limit * jnp.tanh(x / limit)


def with_unknown_drawn(key: Array, labels: Array, log_shares: Array) -> Array:
    """`labels`, with each -1 replaced by a class drawn at random."""
    return jnp.where(
        labels < 0, jax.random.categorical(key, log_shares, shape=labels.shape), labels
    )


class Prior(eqx.Module):
    @abc.abstractmethod
    def sample(self, key: Array, count: int) -> Array: ...

    def given(self, key: Array, labels: Array) -> Array:
        """A code of each class, where the prior has classes. -1 stands for any."""
        return self.sample(key, len(labels))

    def log_prob(self, codes: Array) -> Array:
        """(..., the length of a code + `hidden`) to (...)."""
        raise NotImplementedError(f"{type(self).__name__} can only be drawn from.")

    @property
    def hidden(self) -> int:
        """How many standard normal values `log_prob` takes after the code."""
        return 0

    def sample_with_hidden(self, key: Array, count: int) -> Array:
        return self.sample(key, count)


class StandardNormal(Prior):
    latents: int = eqx.field(static=True)

    def log_prob(self, codes: Array) -> Array:
        return -(codes**2 / 2 + LOG_ROOT_TWO_PI).sum(axis=-1)

    def sample(self, key: Array, count: int) -> Array:
        return jax.random.normal(key, (count, self.latents), jnp.float32)


class GaussianMixture(Prior):
    """Diagonal Gaussians whose means, scales and weights are all learnt.

    With `classes`, the components belong to those in turn.
    """

    means: Array
    raw_log_scales: Array
    logits: Array
    latents: int = eqx.field(static=True)
    classes: int = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, latents: int, components: int, classes: int = 1
    ) -> None:
        self.means = random_weights(rng, (components, latents), 0.5 * min(1, (32 / latents) ** 0.5))
        self.raw_log_scales = zeros(components, latents)
        self.logits = zeros(components)
        self.latents, self.classes = latents, classes

    @property
    def log_scales(self) -> Array:
        return softly_bounded(self.raw_log_scales, 3.0)

    def log_prob(self, codes: Array) -> Array:
        return jax.nn.logsumexp(self._by_component(codes), axis=1).reshape(codes.shape[:-1])

    def class_log_probs(self, codes: Array) -> Array:
        """log p(class | code), along a last axis."""
        joint = self._by_component(codes).reshape(*codes.shape[:-1], -1, self.classes)
        return jax.nn.log_softmax(jax.nn.logsumexp(joint, axis=-2))

    def _by_component(self, codes: Array) -> Array:
        # With the square multiplied out, all the components take one matrix product. Its terms
        # nearly cancel, hence the full precision and the bound on the scales.
        precision = jnp.exp(-2 * self.log_scales)
        own = self.log_scales + LOG_ROOT_TWO_PI + precision * self.means**2 / 2
        constants = jax.nn.log_softmax(self.logits) - own.sum(axis=1)
        flat = codes.reshape(-1, self.latents)
        by_component = jnp.matmul(
            jnp.concatenate([flat**2, flat], axis=1),
            jnp.concatenate([-precision / 2, precision * self.means], axis=1).T,
            precision="highest",
        )
        return by_component + constants[None]

    def sample(self, key: Array, count: int) -> Array:
        return self.given(key, jnp.full(count, -1))

    def given(self, key: Array, labels: Array) -> Array:
        choice_key, noise_key = jax.random.split(key)
        own = jnp.arange(len(self.logits))[None] % self.classes == labels[:, None]
        logits = jnp.where(own | (labels[:, None] < 0), self.logits[None], -jnp.inf)
        chosen = jax.random.categorical(choice_key, logits)
        noise = StandardNormal(self.latents).sample(noise_key, len(labels))
        return self.means[chosen] + jnp.exp(self.log_scales)[chosen] * noise


class DiscreteMixture(Prior):
    """A learnt mixture, in each component of which the latents are independent.

    `logits` has the shape (components, latents), and a last axis of categories unless the latents
    are binary. Each component's log probability is linear in the code, so it can be relaxed.
    """

    logits: Array
    weights: Array
    learnt: bool = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...], components: int) -> None:
        """With no components, every code is equally likely."""
        self.learnt = components > 0
        self.logits = random_weights(rng, (max(1, components), *shape), 0.3 * self.learnt)
        self.weights = zeros(len(self.logits))

    def log_prob(self, codes: Array) -> Array:
        logits = self.logits if self.learnt else jax.lax.stop_gradient(self.logits)
        if logits.ndim == 2:
            slopes, constants = logits, -softplus(logits).sum(axis=1)
        else:
            slopes, constants = jax.nn.log_softmax(logits).reshape(len(logits), -1), jnp.zeros(())
        by_component = jnp.matmul(codes.reshape(-1, codes.shape[-1]), slopes.T, precision="highest")
        by_component += (constants + jax.nn.log_softmax(self.weights))[None]
        return jax.nn.logsumexp(by_component, axis=1).reshape(codes.shape[:-1])

    def sample(self, key: Array, count: int) -> Array:
        choice_key, code_key = jax.random.split(key)
        logits = self.logits[jax.random.categorical(choice_key, self.weights, shape=(count,))]
        kind = Bernoulli if logits.ndim == 2 else OneHotCategorical
        return kind(logits=logits).sample(code_key).reshape(count, -1).astype(logits.dtype)
