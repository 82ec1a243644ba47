"""What a VAE is trained to minimise, as a program on the gradient engine."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Normal

from estimand.gradients import Graph, expectation
from estimand.gradients.bounds import doubly_reparameterised_bound
from estimand.gradients.estimators import Pathwise
from estimand.models.vae import VAE, Terms


def draw_codes(g: Graph, posterior: Normal, samples: int) -> Array:
    """(samples, n, latents)."""
    return g.map("draws", lambda g, _: g.sample("code", posterior, Pathwise()), jnp.arange(samples))


@dataclass(frozen=True)
class Bound:
    """The negative ELBO or, with several samples, the importance-weighted bound (IWAE).

    `beta` weighs the rate against the distortion. The weight grows to it from a tenth over the
    first `warm_up` share of training, which keeps the code from being given up too early.
    """

    samples: int = 1
    beta: float = 1.0
    warm_up: float = 0.1

    def program(self, g: Graph, vae: VAE, images: Array, progress: ArrayLike) -> dict[str, Array]:
        weight = self.beta * jnp.minimum(1, 0.1 + 0.9 * progress / self.warm_up)
        posterior = vae.posterior(images)

        def log_weights(codes: Array) -> tuple[Array, Terms]:
            # The gradient through q's own parameters has mean zero, and would only add noise.
            terms = vae.terms(images, jax.lax.stop_gradient(posterior), codes)
            return -terms.distortion - weight * terms.rate, terms

        codes = draw_codes(g, posterior, self.samples)
        bounds, terms = doubly_reparameterised_bound(log_weights, codes, weight)
        g.cost("negative bound", -bounds.mean())
        rate = terms.rate.mean()
        return {"negative_elbo": terms.distortion.mean() + rate, "rate": rate}

    def __call__(
        self, vae: VAE, key: Array, pixels: Array, progress: ArrayLike = 1.0
    ) -> tuple[Array, dict[str, Array]]:
        """The loss on a batch of uint8 pixels, in nats an image, and figures to plot."""
        data_key, key = jax.random.split(key)
        images = vae.likelihood.observe(data_key, pixels)
        return expectation(self.program, has_aux=True)(vae, key, images, progress)
