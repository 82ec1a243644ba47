"""A density's derivative, as the difference of two densities."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from numpyro.distributions import Distribution, Normal, Poisson

from estimand.distributions import unwrapped
from estimand.errors import GradientError
from estimand.gradients.estimators.base import Draw, Estimator, gradient_only
from estimand.gradients.estimators.choices import BERNOULLI, Choices

MAX_ELEMENTS = 4096  # The alternatives take memory as the square of this.


class MeasureValued(Estimator):
    """Change one element at a time, and compare the costs (Mohamed et al., 2020).

    Unbiased to first order, through discontinuous costs too, and of low variance. It takes a
    replay for each element of a Bernoulli or Poisson draw, and four for each of a Normal one.
    """

    needs = "a Normal, Bernoulli or Poisson distribution"

    def accepts(self, distribution: Distribution) -> bool:
        return isinstance(unwrapped(distribution), Normal | Poisson | BERNOULLI)

    def draw(self, key: Array, distribution: Distribution) -> Draw:
        element, size = unwrapped(distribution), math.prod(distribution.shape())
        if size > MAX_ELEMENTS:
            raise GradientError(
                f"MeasureValued replays the program for each element, and takes at most "
                f"{MAX_ELEMENTS:,}; got {size:,}. Draw them in g.map, or use LeaveOneOut()."
            )
        key, other_key = jax.random.split(key)
        value = stop_gradient(jnp.asarray(distribution.sample(key)))

        def change_in(parameter: Array) -> Array:
            return gradient_only(jnp.broadcast_to(jnp.asarray(parameter, float), value.shape))

        if isinstance(element, Normal):
            loc, scale = stop_gradient((element.loc, element.scale))
            steps = _normal_steps(other_key, value.shape)
            swaps = jax.vmap(lambda step: loc + scale * step)(steps).astype(value.dtype)
            of_loc = change_in(element.loc) / (scale * math.sqrt(2 * math.pi))
            of_scale = change_in(element.scale) / scale
            factors = jnp.stack([of_loc, -of_loc, of_scale, -of_scale])
            return Draw(value, None, None, _one_at_a_time(value, swaps), factors.ravel())
        if isinstance(element, Poisson):
            swap, factors = value + 1, change_in(element.rate)
        else:
            swap, factors = 1 - value, (1 - 2 * value) * change_in(Choices.of(distribution).probs)
        # The draw itself is the other half of each difference.
        return Draw(value, -factors.sum(), None, _one_at_a_time(value, swap[None]), factors.ravel())


def _normal_steps(key: Array, shape: tuple[int, ...]) -> Array:
    """A standard normal's two pairs: for its mean, and then for its scale."""
    keys = jax.random.split(key, 3)
    rayleigh = jnp.sqrt(2 * jax.random.exponential(keys[0], shape))
    normal = jax.random.normal(keys[1], shape)
    maxwell = jnp.copysign(jnp.hypot(rayleigh, normal), normal)  # The length of three normals.
    # A Maxwell draw times a uniform one is normal, and the likeness lowers the variance.
    return jnp.stack([rayleigh, -rayleigh, maxwell, maxwell * jax.random.uniform(keys[2], shape)])


def _one_at_a_time(value: Array, swaps: Array) -> Array:
    """For each of `swaps` and each element, `value` with that element taken from the swap."""
    diagonal = jnp.eye(value.size, dtype=bool)[None]
    rows = jnp.where(diagonal, swaps.reshape(len(swaps), 1, -1), value.reshape(1, 1, -1))
    return rows.reshape(-1, *value.shape)
