"""A recipe into an untrained adversarial autoencoder."""

import jax
import numpy as np

from estimand.errors import InputError
from estimand.models.latent import LatentModel, Standardised
from estimand.models.likelihoods import Gaussian
from estimand.models.posteriors import Exact
from estimand.models.priors import Prior, StandardNormal
from estimand.models.structured_priors import POINTS, Points, WithCategory, ring, swiss_roll
from estimand.networks.architectures import Shape
from estimand.networks.layers import Linear, Squash, Stack
from estimand.runs.aae.recipe import AaeRecipe
from estimand.runs.family import Own
from estimand.runs.settings import Settings

RING_MODES = 10


def build_aae(recipe: AaeRecipe, pixels: np.ndarray, own: Own) -> LatentModel:
    rng, networks = np.random.default_rng(recipe.seed), recipe.architecture
    _, height, width, channels = pixels.shape
    shape, length = (height, width, channels), recipe.latents + recipe.categories
    mean = (pixels.mean(axis=(0, 1, 2), keepdims=True)[0] / 255).astype(np.float32)
    spread = np.float32(max(0.05, pixels.std() / 255))
    encoder = networks.critic(rng, shape, length, norm=False)
    decoder = networks.generator(rng, length, shape, False, mean.ravel())
    first = decoder.layers[0]
    assert isinstance(first, Linear)
    first.weight[recipe.latents :] *= np.sqrt(recipe.latents)  # A category weighs as a whole style.
    prior = _style_prior(recipe, rng, own)
    if count := recipe.categories:
        even = np.full(count, -np.log(count), np.float32)
        prior = WithCategory(prior, jax.device_put(even if recipe.clusters else recipe.log_shares))
    level = np.ones((channels, 1), np.float32)
    return LatentModel(
        Standardised(encoder, *jax.device_put((mean, spread))),
        Stack([*decoder.layers, Squash()]),
        prior,
        Gaussian(0 * level, level),  # Only its mean is ever used.
        shape,
        Exact(recipe.latents),
    )


def own_latents(settings: Settings, shape: Shape, own: Own) -> int | None:
    own.check_only(settings.model, "prior")
    return None if own.prior is None else own.prior.shape[1]


def check_same_prior(recipe: AaeRecipe, own: Own) -> None:
    if recipe.prior != "own" and own.prior is not None:
        raise InputError(f"The run began with the {recipe.prior} prior. Leave your draws out.")
    same = own.prior is not None and recipe.prior_fingerprint in (None, own.prior_fingerprint)
    if recipe.prior == "own" and not same:
        raise InputError("The run began with your own prior. Pass the same draws as prior again.")


def _style_prior(recipe: AaeRecipe, rng: np.random.Generator, own: Own) -> Prior:
    if recipe.prior == "normal" and not recipe.conditional:
        return StandardNormal(recipe.latents)
    parts = len(recipe.classes) if recipe.conditional else 1
    if recipe.prior == "own":  # A reopened run has none yet, and gets the stored ones.
        draws = np.zeros((1, recipe.latents)) if own.prior is None else own.prior
        points = draws[np.resize(rng.permutation(len(draws)), (1, POINTS))]
    elif recipe.prior == "normal":
        points = _slices_of_normal(rng, recipe)
    elif recipe.prior == "ring":
        points = ring(rng, parts if recipe.conditional else RING_MODES).reshape(parts, -1, 2)
    else:
        points = swiss_roll(rng, parts)
    log_shares = recipe.log_shares if recipe.conditional else np.zeros(1, np.float32)
    return Points(*jax.device_put((points.astype(np.float32), log_shares)))


def _slices_of_normal(rng: np.random.Generator, recipe: AaeRecipe) -> np.ndarray:
    """Each class gets a wedge of the plane of the first two latents."""
    classes, latents = len(recipe.classes), recipe.latents
    draws = rng.normal(size=(max(256, POINTS // classes) * classes, latents))
    order = np.arctan2(draws[:, 1], draws[:, 0]) if latents > 1 else draws[:, 0]
    return draws[np.argsort(order)].reshape(classes, -1, latents)
