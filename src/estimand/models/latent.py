"""What every image model is once trained: an encoder, a decoder, a prior and a likelihood.

A VAE (Kingma and Welling, 2014), a GAN and an adversarial autoencoder differ in how these learn.
"""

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
from estimand.models.priors import Prior, StandardNormal
from estimand.networks.architectures import Shape, from_planes, to_planes
from estimand.networks.chains import ChainDecoder
from estimand.networks.layers import written_out

BLOCK_VALUES = 1 << 20


class Terms(NamedTuple):
    """The parts of a negative log importance weight, in nats, each of shape (samples, n)."""

    distortion: Array  # -log p(x | z)
    rate: Array  # log q(z | x) - log p(z)
    earlier: Array  # The distortions of a chain's earlier steps, which training also lowers.


class Standardised(eqx.Module):
    """A network that sees its inputs less their mean, over their spread. Neither is learnt."""

    network: Callable[[Array], Array]
    centre: Array
    spread: Array

    def __call__(self, inputs: Array) -> Array:
        centre, spread = jax.lax.stop_gradient((self.centre, self.spread))
        return self.network((inputs - centre[None]) / spread)


class LatentModel(eqx.Module):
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

    @property
    def block_size(self) -> int:
        """How many images to decode at once."""
        return min(500, max(4, BLOCK_VALUES // self.outputs))

    def posterior(self, images: Array) -> Distribution:
        """q(z | x), with the batch shape (n, latents)."""
        return self.family(self.encoder(images))

    def terms(
        self, images: Array, posterior: Distribution, draws: Array, hidden: Array | None = None
    ) -> Terms:
        """Score `draws` of the posterior, (samples, n, ...), with the noise that a prior needs."""
        log_q = jax.vmap(posterior.log_prob)(draws).sum(axis=-1)
        codes = draws.reshape(*log_q.shape, -1).astype(log_q.dtype)
        distortions = -self._log_likelihoods(codes, images)
        whole = codes if hidden is None else jnp.concatenate([codes, hidden], axis=-1)
        return Terms(distortions[-1], log_q - self.prior.log_prob(whole), distortions[:-1].sum(0))

    def log_joint(self, whole: Array, images: Array) -> Array:
        """For codes of shape (samples, n, ...), each followed by the prior's hidden values."""
        codes, hidden = jnp.split(whole, [whole.shape[-1] - self.prior.hidden], axis=-1)
        log_p = self.prior.log_prob(whole) + StandardNormal(self.prior.hidden).log_prob(hidden)
        return self._log_likelihoods(codes, images)[-1] + log_p

    def _log_likelihoods(self, codes: Array, images: Array) -> Array:
        """Of shape (stages, samples, n). Only a chain has more than one stage."""
        flat = codes.reshape(-1, codes.shape[-1])
        outputs = (self.decoder.stages if isinstance(self.decoder, ChainDecoder) else self.decoder)(
            flat
        )
        outputs = outputs.reshape(-1, codes.shape[1], *outputs.shape[-2:])
        found = smooth(self.likelihood.log_prob)(outputs, written_out(to_planes(images))[None])
        return found.reshape(-1, *codes.shape[:2])

    def decode(self, codes: Array, noise_key: Array | None = None) -> Array:
        """uint8 images: the likelihood's mean, or with a key, a draw from it."""
        outputs = self.decoder(codes)
        if noise_key is None:
            planes = self.likelihood.mean(outputs)
        else:
            planes = self.likelihood.sample(noise_key, outputs)
        return jnp.round(255 * from_planes(planes, self.shape).clip(0, 1)).astype(jnp.uint8)
