"""A trained model's bounds on each of a set of images."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from estimand.gradients.bounds import log_mean_exp
from estimand.models.latent import LatentModel, Terms
from estimand.training.compiling import compiled, in_blocks, noise_key


class Scores(NamedTuple):
    """In nats, with a row for each image."""

    distortion: np.ndarray
    rate: np.ndarray
    nll: np.ndarray  # Importance-sampled: too high on average, by less as the samples grow.
    code_mean: np.ndarray
    code_variance: np.ndarray

    @property
    def negative_elbo(self) -> np.ndarray:
        return self.distortion + self.rate


def score_images(
    vae: LatentModel,
    pixels: np.ndarray,
    samples: int,
    seed: int,
    progress: Callable[[float], None] = lambda done: None,
) -> Scores:
    """Score each uint8 image with `samples` draws from its posterior."""
    room = vae.block_size
    at_once = max(count for count in range(1, room + 1) if samples % count == 0)
    images = room // at_once
    key = noise_key(seed, 2, samples)

    def score(block: np.ndarray, number: np.ndarray) -> tuple[Array, ...]:
        progress(int(number) * images / len(pixels))
        return _score_block(vae, block, key, number, at_once, samples // at_once)

    return Scores(*in_blocks(score, pixels, images))


@compiled
def _score_block(
    vae: LatentModel, pixels: Array, key: Array, number: Array, at_once: int, rounds: int
) -> tuple[Array, ...]:
    data_key, key = jax.random.split(jax.random.fold_in(key, number))
    images = vae.likelihood.observe(data_key, pixels)
    posterior = vae.posterior(images)

    def one_round(key: Array) -> Terms:
        draws = jax.vmap(posterior.sample)(jax.random.split(key, at_once))
        shape = (at_once, len(pixels), vae.prior.hidden)
        hidden = jax.random.normal(jax.random.fold_in(key, at_once), shape, np.float32)
        return vae.terms(images, posterior, draws, hidden)

    terms = jax.lax.map(one_round, jax.random.split(key, rounds))
    distortion, rate = (term.reshape(-1, len(pixels)) for term in (terms.distortion, terms.rate))
    nll = -log_mean_exp(-distortion - rate)
    return distortion.mean(axis=0), rate.mean(axis=0), nll, posterior.mean, posterior.variance
