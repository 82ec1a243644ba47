"""The variational autoencoder (Kingma and Welling, 2014): five parts, and what joins them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from estimand.gradients import smooth
from estimand.models.likelihoods import Likelihood
from estimand.models.posteriors import Continuous, Posterior
from estimand.models.priors import Prior
from estimand.networks.architectures import Shape, from_planes, to_planes


class Terms(NamedTuple):
    """The two parts of a negative log importance weight, in nats, each of shape (samples, n)."""

    distortion: Array  # -log p(x | z)
    rate: Array  # log q(z | x) - log p(z)


class Standardised(eqx.Module):
    """A network that sees its inputs less their mean, over their spread. Neither is learnt."""

    network: Callable[[Array], Array]
    centre: Array
    spread: Array

    def __call__(self, inputs: Array) -> Array:
        centre, spread = jax.lax.stop_gradient((self.centre, self.spread))
        return self.network((inputs - centre[None]) / spread)


class VAE(eqx.Module):
    """Images are batches of shape (n, height, width, channels), as `likelihood.observe` gives."""

    encoder: Callable[[Array], Array]
    decoder: Callable[[Array], Array]
    prior: Prior
    likelihood: Likelihood
    shape: Shape = eqx.field(static=True)
    family: Posterior = eqx.field(default_factory=Continuous)

    @property
    def outputs(self) -> int:
        """How many numbers the decoder gives for an image."""
        return math.prod(self.shape[:2]) * self.likelihood.planes

    def posterior(self, images: Array) -> Distribution:
        """q(z | x), with the batch shape (n, latents)."""
        return self.family(self.encoder(images))

    def terms(self, images: Array, posterior: Distribution, draws: Array) -> Terms:
        """Score `draws` of the posterior, of shape (samples, n, ...)."""
        log_q = jax.vmap(posterior.log_prob)(draws).sum(axis=-1)
        codes = draws.reshape(*log_q.shape, -1).astype(log_q.dtype)
        return Terms(-self.log_likelihood(codes, images), log_q - self.prior.log_prob(codes))

    def log_likelihood(self, codes: Array, images: Array) -> Array:
        """log p(x | z), for codes of shape (samples, n, their length)."""
        outputs = self.decoder(codes.reshape(-1, codes.shape[-1]))
        outputs = outputs.reshape(*codes.shape[:2], *outputs.shape[1:])
        return smooth(self.likelihood.log_prob)(outputs, to_planes(images)[None])

    def log_joint(self, codes: Array, images: Array) -> Array:
        return self.log_likelihood(codes, images) + self.prior.log_prob(codes)

    def decode(self, codes: Array, noise_key: Array | None = None) -> Array:
        """uint8 images: the likelihood's mean, or with a key, a draw from it."""
        outputs = self.decoder(codes)
        if noise_key is None:
            planes = self.likelihood.mean(outputs)
        else:
            planes = self.likelihood.sample(noise_key, outputs)
        return jnp.round(255 * from_planes(planes, self.shape).clip(0, 1)).astype(jnp.uint8)
