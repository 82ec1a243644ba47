"""A recipe into an untrained VAE."""

from typing import Any

import jax
import numpy as np

from estimand.errors import InputError
from estimand.models.likelihoods import Bernoulli, Gaussian, Likelihood, LogisticMixture
from estimand.models.posteriors import Binary, Categorical, Continuous, Posterior
from estimand.models.priors import DiscreteMixture, GaussianMixture, Prior, StandardNormal
from estimand.models.vae import VAE, Standardised
from estimand.networks.architectures import Convolutional
from estimand.networks.custom import CustomDecoder, CustomEncoder
from estimand.networks.patches import with_principal_patches
from estimand.runs.recipe import Recipe
from estimand.runs.settings import DISCRETE


def build_vae(recipe: Recipe, pixels: np.ndarray, encoder: Any = None, decoder: Any = None) -> VAE:
    """A VAE whose inputs and outputs start at the mean and spread of these uint8 images."""
    if (given := custom_parts(encoder, decoder)) != recipe.custom:
        raise InputError(
            f"This run was trained with {_own(recipe.custom)}, but was given {_own(given)}. Code "
            "is never stored: in Python, pass networks of the same shape, as in "
            "estimand.load(folder, encoder=..., decoder=...), and they get the stored weights."
        )
    rng = np.random.default_rng(recipe.seed)
    _, height, width, channels = pixels.shape
    shape, latents = (height, width, channels), recipe.latents
    axes = (0,) if recipe.centring == "pixel" else (0, 1, 2)
    values = pixels / np.float32(255)
    mean = values.mean(axes, np.float64, keepdims=True)[0].astype(np.float32)
    deviation = np.maximum(values.std(axes, np.float64, keepdims=True)[0], 0.05).astype(np.float32)
    likelihood = _likelihood(recipe, *(part.reshape(-1, channels).T for part in (mean, deviation)))
    output_shape = (height, width, likelihood.planes)

    architecture = recipe.architecture
    spread = 2 * max(0.05, float(values.std(dtype=np.float64)))
    family = posterior_family(recipe.model, recipe.categories)
    if decoder is None:
        decoder = architecture.decoder(rng, latents * family.width, output_shape)
        if not isinstance(family, Continuous):
            on = np.full(latents * family.width, 1 / (recipe.categories or 2), np.float32)
            decoder = Standardised(decoder, *jax.device_put((on, np.sqrt(on[0] * (1 - on[0])))))
    else:
        decoder = CustomDecoder(decoder, output_shape)
        decoder.check(latents * family.width, channels)
    if encoder is None:
        encoder = architecture.encoder(rng, shape, latents * family.outputs)
        if isinstance(architecture, Convolutional) and architecture.local:
            encoder, decoder = with_principal_patches(
                encoder, decoder, values - mean, spread, architecture.cell, latents
            )
        elif isinstance(family, Continuous):  # Codes with little noise are put to use sooner.
            encoder.layers[-1].bias[latents:] = -1.5
        encoder = Standardised(encoder, *jax.device_put((mean, np.float32(spread))))
    else:
        encoder = CustomEncoder(encoder)
    return VAE(encoder, decoder, _prior(recipe, rng), likelihood, shape, family)


def posterior_family(model: str | None, categories: int | None) -> Posterior:
    return (
        Categorical(categories) if categories else Binary() if model in DISCRETE else Continuous()
    )


def custom_parts(encoder: Any, decoder: Any) -> tuple[str, ...]:
    parts = {"encoder": encoder, "decoder": decoder}
    return tuple(name for name, network in parts.items() if network is not None)


def _own(parts: tuple[str, ...]) -> str:
    return f"your own {' and '.join(parts)}" if parts else "the built-in networks"


def _prior(recipe: Recipe, rng: np.random.Generator) -> Prior:
    if recipe.model in DISCRETE:
        shape = (recipe.latents, recipe.categories) if recipe.categories else (recipe.latents,)
        return DiscreteMixture(rng, shape, recipe.prior_components * (recipe.prior == "mixture"))
    if recipe.prior == "normal":
        return StandardNormal(recipe.latents)
    return GaussianMixture(rng, recipe.latents, recipe.prior_components)


def _likelihood(recipe: Recipe, mean: np.ndarray, deviation: np.ndarray) -> Likelihood:
    if recipe.likelihood == "logistic":
        return LogisticMixture(mean, deviation, recipe.likelihood_components)
    return {"bernoulli": Bernoulli, "gaussian": Gaussian}[recipe.likelihood](mean, deviation)
