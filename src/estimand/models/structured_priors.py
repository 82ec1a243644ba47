"""Priors that are built from other priors, or known only by their draws."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.models.posteriors import Continuous
from estimand.models.priors import GaussianMixture, Prior, StandardNormal, with_unknown_drawn

POINTS, BLUR, MARK = 16_384, 0.02, 32


class Layered(Prior):
    """A stochastic layer above the code, with its own posterior (Burda et al., 2016).

    `log_prob` takes the code and then the standard noise that draws the layers above. On average
    over that noise its exponential is the code's density, so every bound stays a bound.
    """

    up: Callable[[Array], Array]
    down: Callable[[Array], Array]
    above: Prior
    latents: int = eqx.field(static=True)
    upper: int = eqx.field(static=True)

    @property
    def hidden(self) -> int:
        return self.upper + self.above.hidden

    def log_prob(self, codes: Array) -> Array:
        flat = codes.reshape(-1, codes.shape[-1])
        own, noise, rest = jnp.split(flat, [self.latents, self.latents + self.upper], axis=1)
        posterior = Continuous()(self.up(own))
        upper = posterior.mean + posterior.scale * noise
        log_p = Continuous()(self.down(upper)).log_prob(own).sum(axis=1)
        log_p += self.above.log_prob(jnp.hstack([upper, rest]))
        return (log_p - posterior.log_prob(upper).sum(axis=1)).reshape(codes.shape[:-1])

    def sample(self, key: Array, count: int) -> Array:
        return self.sample_with_hidden(key, count)[:, : self.latents]

    def sample_with_hidden(self, key: Array, count: int) -> Array:
        upper_key, key = jax.random.split(key)
        upper, rest = jnp.split(self.above.sample_with_hidden(upper_key, count), [self.upper], 1)
        own = Continuous()(self.down(upper)).sample(key)
        posterior = Continuous()(self.up(own))
        return jnp.hstack([own, (upper - posterior.mean) / posterior.scale, rest])


class Points(Prior):
    """Any shape that can be drawn from: a table of draws for each class, slightly blurred."""

    points: Array  # (classes, draws, latents)
    log_shares: Array

    def sample(self, key: Array, count: int) -> Array:
        return self.given(key, jnp.full(count, -1))

    def given(self, key: Array, labels: Array) -> Array:
        keys = jax.random.split(key, 3)
        points, log_shares = jax.lax.stop_gradient((self.points, self.log_shares))
        rows = jax.random.randint(keys[0], labels.shape, 0, points.shape[1])
        noise = StandardNormal(points.shape[2]).sample(keys[1], len(labels))
        blur = BLUR * jnp.minimum(1, points.std(axis=(0, 1)).mean())
        return points[with_unknown_drawn(keys[2], labels, log_shares), rows] + blur * noise


class WithCategory(Prior):
    """A code from `style`, and then a one-hot category."""

    style: Prior
    log_shares: Array

    def sample(self, key: Array, count: int) -> Array:
        return self.given(key, jnp.full(count, -1))

    def given(self, key: Array, labels: Array) -> Array:
        style_key, key = jax.random.split(key)
        chosen = with_unknown_drawn(key, labels, jax.lax.stop_gradient(self.log_shares))
        one_hot = jax.nn.one_hot(chosen, len(self.log_shares), dtype=jnp.float32)
        return jnp.hstack([self.style.sample(style_key, len(labels)), one_hot])


def marked_by_class(rng: np.random.Generator, latents: int, log_shares: np.ndarray) -> Prior:
    """Standard noise, and then a mark that is all but fixed for each class."""
    classes = len(log_shares)
    marks = rng.choice(np.array([-1, 1], np.float32), (classes, MARK))
    means = np.hstack([np.zeros((classes, latents), np.float32), marks])
    log_scales = np.tile(np.array([0] * latents + [-3] * MARK, np.float32), (classes, 1))
    return eqx.tree_at(
        lambda prior: (prior.means, prior.raw_log_scales, prior.logits),
        GaussianMixture(rng, latents + MARK, classes, classes),
        jax.device_put((means, log_scales, log_shares)),
    )


def ring(rng: np.random.Generator, parts: int) -> np.ndarray:
    """Gaussians that point outward like petals."""
    along, across = rng.normal(size=(2, parts, POINTS // parts)) * [[[0.45]], [[1.2 / parts]]]
    return _plane(
        (2 + along + 1j * across) * np.exp(2j * np.pi * np.arange(parts) / parts)[:, None]
    )


def swiss_roll(rng: np.random.Generator, parts: int) -> np.ndarray:
    """A spiral of two turns, in stretches of equal length."""
    reach = np.sqrt((np.arange(parts)[:, None] + rng.random((parts, POINTS // parts))) / parts)
    return _plane((3 * reach + rng.normal(0, 0.1, reach.shape)) * np.exp(4j * np.pi * reach))


def _plane(points: np.ndarray) -> Any:
    return np.stack([points.real, points.imag], axis=-1, dtype=np.float32)
