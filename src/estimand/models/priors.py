"""Distributions of the code, before any image is seen."""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.networks.layers import random_weights, zeros

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def softly_bounded(x: Array, limit: float) -> Array:
    return limit * jnp.tanh(x / limit)


class Prior(eqx.Module):
    latents: eqx.AbstractVar[int]

    @abc.abstractmethod
    def log_prob(self, codes: Array) -> Array:
        """(..., latents) to (...)."""

    @abc.abstractmethod
    def sample(self, key: Array, count: int) -> Array: ...


class StandardNormal(Prior):
    latents: int = eqx.field(static=True)

    def log_prob(self, codes: Array) -> Array:
        return -(codes**2 / 2 + LOG_ROOT_TWO_PI).sum(axis=-1)

    def sample(self, key: Array, count: int) -> Array:
        return jax.random.normal(key, (count, self.latents), jnp.float32)


class GaussianMixture(Prior):
    """Diagonal Gaussians whose means, scales and weights are all learnt."""

    means: Array
    raw_log_scales: Array
    logits: Array
    latents: int = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, latents: int, components: int) -> None:
        self.means = random_weights(rng, (components, latents), 0.5 * min(1, (32 / latents) ** 0.5))
        self.raw_log_scales = zeros(components, latents)
        self.logits = zeros(components)
        self.latents = latents

    @property
    def log_scales(self) -> Array:
        return softly_bounded(self.raw_log_scales, 3.0)

    def log_prob(self, codes: Array) -> Array:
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
        return jax.nn.logsumexp(by_component + constants[None], axis=1).reshape(codes.shape[:-1])

    def sample(self, key: Array, count: int) -> Array:
        choice_key, noise_key = jax.random.split(key)
        chosen = jax.random.categorical(choice_key, self.logits, shape=(count,))
        noise = StandardNormal(self.latents).sample(noise_key, count)
        return self.means[chosen] + jnp.exp(self.log_scales)[chosen] * noise
