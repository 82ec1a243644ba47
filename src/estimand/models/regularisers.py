"""Terms that are added to a VAE's bound. Each takes (model, batch, key) to nats an image."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from estimand.models.latent import LatentModel
from estimand.models.priors import GaussianMixture


class Encoded(NamedTuple):
    """A batch of images, as a regulariser sees it."""

    posterior: Distribution
    codes: Array  # Draws of it, of shape (samples, n, latents).
    labels: Array  # -1 is unknown.


Regulariser = Callable[[LatentModel, Encoded, Array], Array]


@dataclass(frozen=True)
class MatchPrior:
    """The codes of a whole batch should look like draws of the prior (Zhao et al., 2019)."""

    weight: float

    def __call__(self, model: LatentModel, batch: Encoded, key: Array) -> Array:
        drawn = jax.lax.stop_gradient(model.prior.sample(key, batch.codes.shape[1]))
        return self.weight * discrepancy(batch.codes[0], drawn)


@dataclass(frozen=True)
class TellClass:
    """A code should lie in its class's part of the prior.

    With a weight of 1 the bound is one on image and label together. More sets the classes apart.
    """

    weight: float

    def __call__(self, model: LatentModel, batch: Encoded, key: Array) -> Array:
        assert isinstance(model.prior, GaussianMixture)
        # Only the codes are pushed apart. A prior that was pushed too would leave them behind.
        own, pushed = (
            prior.class_log_probs(batch.codes)
            for prior in (model.prior, jax.lax.stop_gradient(model.prior))
        )
        log_p = (own + (self.weight - 1) * pushed).mean(axis=0)
        return -jnp.mean(jnp.sum(log_p * jax.nn.one_hot(batch.labels, log_p.shape[1]), axis=1))


def discrepancy(codes: Array, drawn: Array) -> Array:
    """An unbiased squared MMD, by inverse multiquadric kernels at the scale of `drawn`."""
    if (count := len(codes)) < 2:
        return jnp.zeros(())
    both = jnp.concatenate([codes, drawn])
    norms = jnp.sum(both**2, axis=1)
    squares = jnp.maximum(0, norms[:, None] + norms[None] - 2 * both @ both.T)
    scale = 2 * drawn.var(axis=0).sum() + 1e-12
    kernel = sum(1 / (1 + squares / (share * scale)) for share in (0.05, 0.25, 1.0))
    signs = jnp.repeat(jnp.array([1.0, -1.0], codes.dtype), count)
    distinct = 1 - jnp.tile(jnp.eye(count, dtype=codes.dtype), (2, 2))
    return signs @ (kernel * distinct) @ signs / (count * (count - 1))
