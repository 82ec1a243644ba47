"""A recipe into an untrained VAE."""

from itertools import pairwise

import jax
import numpy as np

from estimand.errors import InputError
from estimand.models.latent import LatentModel, Standardised
from estimand.models.likelihoods import Bernoulli, Gaussian, Likelihood, LogisticMixture
from estimand.models.posteriors import Binary, Categorical, Continuous, Posterior
from estimand.models.priors import DiscreteMixture, GaussianMixture, Prior, StandardNormal
from estimand.models.structured_priors import Layered
from estimand.networks.architectures import Convolutional, Dense, Shape
from estimand.networks.chains import chain
from estimand.networks.custom import CustomDecoder, CustomEncoder
from estimand.networks.layers import Stack
from estimand.networks.patches import with_principal_patches
from estimand.runs.family import Own
from estimand.runs.settings import DISCRETE, Settings
from estimand.runs.vae.recipe import CHAINED, VaeRecipe

LINK = Dense(128, 1, 1)


def build_vae(recipe: VaeRecipe, pixels: np.ndarray, own: Own) -> LatentModel:
    """A VAE whose inputs and outputs start at the mean and spread of these uint8 images."""
    encoder, decoder = own.encoder, own.decoder
    if (given := own.given) != recipe.custom:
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
    family = _posterior_family(recipe.model, recipe.categories)
    if recipe.model == CHAINED and (steps := recipe.layers):
        encoder, decoder = chain(
            rng, architecture, shape, likelihood.planes, latents // steps, steps
        )
        encoder = Standardised(encoder, *jax.device_put((mean, np.float32(spread))))
        return LatentModel(encoder, decoder, _prior(recipe, rng), likelihood, shape)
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
    return LatentModel(encoder, decoder, _prior(recipe, rng), likelihood, shape, family)


def own_latents(settings: Settings, shape: Shape, own: Own) -> int | None:
    own.check_only(settings.model, *() if settings.model == CHAINED else ("encoder", "decoder"))
    if own.encoder is None:
        return None
    family = _posterior_family(settings.model, settings.with_model_defaults().categories)
    return CustomEncoder(own.encoder).count_latents(shape, family.outputs)


def _posterior_family(model: str | None, categories: int | None) -> Posterior:
    return (
        Categorical(categories) if categories else Binary() if model in DISCRETE else Continuous()
    )


def _own(parts: tuple[str, ...]) -> str:
    return f"your own {' and '.join(parts)}" if parts else "the built-in networks"


def _prior(recipe: VaeRecipe, rng: np.random.Generator) -> Prior:
    if recipe.model in DISCRETE:
        shape = (recipe.latents, recipe.categories) if recipe.categories else (recipe.latents,)
        return DiscreteMixture(rng, shape, recipe.prior_components * (recipe.prior == "mixture"))
    layers = recipe.layers or 1 if recipe.model == "hierarchical-vae" else 1
    sizes = [
        recipe.latents,
        *(max(2, min(64, recipe.latents // 2) >> k) for k in range(layers - 1)),
    ]
    prior: Prior = StandardNormal(sizes[-1])
    if recipe.prior == "mixture":
        prior = GaussianMixture(rng, sizes[-1], recipe.prior_components, len(recipe.classes) or 1)
    for upper, lower in pairwise(sizes[::-1]):
        up, down = (_link(rng, *ends) for ends in ((lower, upper), (upper, lower)))
        prior = Layered(up, down, prior, lower, upper)
    return prior


def _link(rng: np.random.Generator, inputs: int, outputs: int) -> Stack:
    """From one layer's latents to the means and log scales of another's."""
    return LINK.encoder(rng, (1, 1, inputs), 2 * outputs)


def _likelihood(recipe: VaeRecipe, mean: np.ndarray, deviation: np.ndarray) -> Likelihood:
    if recipe.likelihood == "logistic":
        return LogisticMixture(mean, deviation, recipe.likelihood_components)
    return {"bernoulli": Bernoulli, "gaussian": Gaussian}[recipe.likelihood](mean, deviation)
