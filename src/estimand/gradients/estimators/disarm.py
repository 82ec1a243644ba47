"""Antithetic pairs of binary draws."""

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution

from estimand.distributions import unwrapped
from estimand.gradients.estimators.base import Draw, Estimator, gradient_only
from estimand.gradients.estimators.choices import BERNOULLI, Choices


class DisARM(Estimator):
    """Compare each draw with the one that the opposite noise gives (Dong et al., 2020).

    Unbiased to first order. One replay serves every element of a site.
    """

    together = True
    needs = "a Bernoulli distribution"

    def accepts(self, distribution: Distribution) -> bool:
        return isinstance(unwrapped(distribution), BERNOULLI)

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        choices = Choices.of(distribution)
        probs = jax.lax.stop_gradient(choices.probs)
        noise = jax.random.uniform(key, probs.shape, probs.dtype)
        value, opposite = (noise < probs).astype(int), (1 - noise <= probs).astype(int)
        slopes = (value - opposite) * jnp.maximum(probs, 1 - probs) / 2
        weight = jnp.sum(slopes * gradient_only(choices.logits))
        return Draw(value, weight, alternatives=opposite[None], coefficients=-weight[None])
