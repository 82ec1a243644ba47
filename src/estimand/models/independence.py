"""Regularisers that make the latents independent over the images, which tends to disentangle them.

Each looks at a whole batch at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from estimand.models.games import GAMES
from estimand.models.latent import LatentModel
from estimand.models.regularisers import Encoded


@dataclass(frozen=True)
class TotalCorrelation:
    """beta-TCVAE (Chen et al., 2018). A batch's posteriors stand in for those of all `images`."""

    weight: float
    images: int

    def __call__(self, model: LatentModel, batch: Encoded, key: Array) -> Array:
        codes = batch.codes[0]
        if (count := len(codes)) < 2:
            return jnp.zeros(())
        # A code's own image is one among all of them. The others speak for the rest.
        others = math.log((self.images - 1) / (count - 1))
        log_shares = jnp.where(jnp.eye(count, dtype=bool), 0, others) - math.log(self.images)
        log_q = jax.vmap(batch.posterior.log_prob)(codes[:, None]).transpose(2, 0, 1)
        together = jax.nn.logsumexp(log_q.sum(axis=0) + log_shares, axis=1)
        apart = jax.nn.logsumexp(log_q + log_shares[None], axis=2).sum(axis=0)
        return self.weight * jnp.mean(together - apart)


@dataclass(frozen=True)
class TellShuffled:
    """FactorVAE (Kim and Mnih, 2018). A critic's logit estimates the total correlation."""

    weight: float
    critic: Callable[[Array], Array]

    def __call__(self, model: LatentModel, batch: Encoded, key: Array) -> Array:
        return self.weight * self.critic(batch.codes[0]).mean()

    def critic_loss(self, codes: Array, key: Array) -> Array:
        """It learns to tell true codes from those whose latents each come from another image."""
        shuffled = jax.random.permutation(key, codes, independent=True)
        return GAMES["minimax"].critic(self.critic(codes), self.critic(shuffled)).mean()


@dataclass(frozen=True)
class Decorrelate:
    """DIP-VAE-II (Kumar et al., 2018). The codes' covariance should be the identity."""

    weight: float

    def __call__(self, model: LatentModel, batch: Encoded, key: Array) -> Array:
        means = batch.posterior.mean
        centred = means - means.mean(axis=0, keepdims=True)
        excess = centred.T @ centred / len(means) + jnp.diag(batch.posterior.variance.mean(0) - 1)
        return self.weight * jnp.sum(excess**2)
