"""What kind of code a model has: from the encoder's outputs to q(z | x)."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Delta, Distribution, Normal

from estimand.distributions import Bernoulli, OneHotCategorical
from estimand.models.priors import softly_bounded


class Posterior(eqx.Module):
    @property
    def outputs(self) -> int:
        """How many of the encoder's outputs describe one latent."""
        return self.width

    @property
    def width(self) -> int:
        """How many numbers of a code hold one latent."""
        return 1

    @abc.abstractmethod
    def __call__(self, outputs: Array) -> Distribution:
        """(..., latents * outputs) to a distribution with the batch shape (..., latents)."""


class Continuous(Posterior):
    """Gaussians, from their means and then their log scales."""

    @property
    def outputs(self) -> int:
        return 2

    def __call__(self, outputs: Array) -> Normal:
        mean, log_scale = jnp.split(outputs, 2, axis=-1)
        return Normal(mean, jnp.exp(softly_bounded(log_scale, 8.0)), validate_args=False)


class Binary(Posterior):
    def __call__(self, outputs: Array) -> Bernoulli:
        return Bernoulli(logits=outputs, validate_args=False)


class Categorical(Posterior):
    """Each latent is one-hot, and its categories lie side by side in the code."""

    categories: int = eqx.field(static=True)

    @property
    def width(self) -> int:
        return self.categories

    def __call__(self, outputs: Array) -> OneHotCategorical:
        logits = outputs.reshape(*outputs.shape[:-1], -1, self.width)
        return OneHotCategorical(logits=logits, validate_args=False)


class Exact(Posterior):
    """An autoencoder's one code for an image. It ends in the probabilities of any categories."""

    latents: int = eqx.field(static=True)

    def __call__(self, outputs: Array) -> Delta:
        style, logits = jnp.split(outputs, [self.latents], axis=-1)
        parts = [style, jax.nn.softmax(logits)] if logits.shape[-1] else [style]
        return Delta(jnp.concatenate(parts, axis=-1), validate_args=False)
