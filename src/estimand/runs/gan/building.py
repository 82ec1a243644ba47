"""A recipe into an untrained generator, its critic, and the encoder that is trained afterwards."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from estimand.models.gan import Critic, Reconstructor
from estimand.models.latent import LatentModel, Standardised
from estimand.models.likelihoods import Bernoulli, Gaussian
from estimand.models.priors import StandardNormal
from estimand.models.structured_priors import marked_by_class
from estimand.networks.adversarial import with_settled
from estimand.networks.architectures import QUIET, Shape
from estimand.networks.layers import Squash, Stack
from estimand.runs.family import Own
from estimand.runs.gan.recipe import GanRecipe

FIRST_NOISE = 0.15


def build_gan(recipe: GanRecipe, pixels: np.ndarray, own: Own) -> LatentModel:
    rng, networks = np.random.default_rng(recipe.seed), recipe.architecture
    _, height, width, channels = pixels.shape
    shape, level = (height, width, channels), np.ones((channels, 1), np.float32)
    if recipe.conditional:
        prior: Any = marked_by_class(rng, recipe.latents, recipe.log_shares)
    else:
        prior = StandardNormal(recipe.latents)
    mean = pixels.mean(axis=(0, 1, 2)) / 255
    generator = networks.generator(rng, prior.latents, shape, True, mean)
    binary = recipe.likelihood == "bernoulli"
    likelihood = (
        Bernoulli(level / 2, level) if binary else Gaussian(0 * level, 2 * FIRST_NOISE * level)
    )
    reader = replace(networks, width=networks.width * 2 or 256, depth=max(1, networks.depth))
    encoder = reader.critic(rng, shape, 2 * prior.latents, norm=False)
    half = jax.device_put((np.full((1, 1, 1), 0.5, np.float32), np.float32(0.5)))
    decoder = Stack([with_settled(generator, True), *[Squash()] * (not binary)])
    return LatentModel(Standardised(encoder, *half), decoder, prior, likelihood, shape)


def build_critic(recipe: GanRecipe, shape: Shape) -> Critic | Reconstructor:
    rng, networks = np.random.default_rng([recipe.seed, 1]), recipe.architecture
    if networks.channels:
        networks = replace(networks, width=networks.width // 2)
    if recipe.loss != "equilibrium":
        return Critic(
            networks.critic(rng, shape, 1 + len(recipe.classes), recipe.batch_norm, waves=True)
        )
    encoder = networks.critic(rng, shape, recipe.latents, recipe.batch_norm)
    decoder = networks.generator(rng, recipe.latents, shape, recipe.batch_norm)
    # A faint code or a squashed output would leave it stuck on the median image.
    bottleneck: Any = encoder.layers[-1]
    bottleneck.weight[:] /= QUIET
    return Reconstructor(Stack([encoder, decoder]))
