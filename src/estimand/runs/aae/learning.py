"""An adversarial autoencoder as the training loop sees it."""

from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from estimand.models.aae import Batch, Critics, Shaping
from estimand.models.latent import LatentModel
from estimand.models.structured_priors import WithCategory
from estimand.runs.aae.recipe import AaeRecipe
from estimand.runs.dataset import Dataset
from estimand.runs.family import Loop
from estimand.training.batches import Batches
from estimand.training.compiling import compiled, noise_key
from estimand.training.descent import TOGETHER, Descent, DescentState, Figures, micro_batch_for
from estimand.training.duel import Duel
from estimand.training.history import History
from estimand.training.loop import Learner, tunable

VALIDATION_VALUES, MANY_TO_VALIDATE = 1 << 20, 1000


def learn(
    model: LatentModel, recipe: AaeRecipe, dataset: Dataset, loop: Loop
) -> tuple[LatentModel, History]:
    pixels, rows, labels = dataset.images.pixels, dataset.train_rows, dataset.class_numbers(recipe)
    known = None
    if recipe.classify:  # The labelled images come in a stream of their own.
        known = Batches(pixels, rows[labels[rows] >= 0], recipe.batch_size, recipe.seed, labels)
        labels = np.full_like(labels, -1)
    batches = Batches(pixels, rows, recipe.batch_size, recipe.seed, labels, known)
    variance = max(1e-3, dataset.training_sample(1 << 22).pixels.var(axis=0).mean() / 255**2)
    unit, centre, spread = model, np.zeros(recipe.latents, np.float32), 1.0
    if recipe.prior == "own":  # The losses are balanced for codes of unit size.
        draws = np.asarray(_style(model).points[0])
        centre, spread = draws.mean(axis=0), float(np.sqrt(draws.var(axis=0).mean())) or 1.0
        points = jax.device_put((draws[None] - centre) / spread)
        unit = eqx.tree_at(lambda whole: _style(whole).points, model, points)
    learner = aae_learner(unit, recipe, float(variance), dataset.validation.pixels)
    weights, history = loop("Training", learner, batches, recipe.budget)
    return _with_networks(model, jax.device_put(_rescaled(weights, centre, spread))), history


def _style(model: LatentModel) -> Any:
    return model.prior.style if isinstance(model.prior, WithCategory) else model.prior


def _rescaled(networks: Any, centre: np.ndarray, spread: float) -> Any:
    """The same networks, for codes that are `spread` times as large and lie round `centre`."""
    networks, style = jax.tree.map(np.array, networks), slice(len(centre))
    last, first = networks[0].network.layers[-1], networks[1].layers[0]
    last.weight[:, style] *= spread
    last.bias[style] = last.bias[style] * spread + centre
    first.weight[style] /= spread
    first.bias[:] -= centre @ first.weight[style]
    return networks


def aae_learner(
    model: LatentModel, recipe: AaeRecipe, variance: float, validation: np.ndarray
) -> Learner:
    shaping, rng = Shaping(recipe.latents, variance), np.random.default_rng([recipe.seed, 1])
    critics = Critics(
        rng, recipe.latents, recipe.categories, len(recipe.classes) * recipe.conditional
    )

    def critic_loss(rival: DescentState, own: Any, _: Any, key: Array, batch: Any, __: Any) -> Any:
        coder = _with_networks(model, rival.weights)
        return shaping.critic_loss(coder, own, key, Batch(*batch)), (None, {})

    def loss(rival: DescentState, own: Any, _: Any, key: Array, batch: Any, __: Any) -> Any:
        value, figures = shaping.loss(_with_networks(model, own), rival.weights, key, Batch(*batch))
        return value, (None, figures)

    pixels = validation[: np.clip(VALIDATION_VALUES // validation[0].size, 64, MANY_TO_VALIDATE)]
    batch = Batch(*jax.device_put((pixels, np.full(len(pixels), -1, np.int32))))

    @compiled
    def validation_figures(weights: Any, key: Array, batch: Batch) -> Figures:
        value, figures = shaping.loss(_with_networks(model, weights), None, key, batch)
        return figures | {"loss": value}

    def validate(weights: Any) -> dict[str, float]:
        figures = validation_figures(weights, noise_key(recipe.seed, 1), batch)
        return {name: float(value) for name, value in figures.items()}

    # The balance of the categories is judged within a batch, which must then stay whole.
    room = micro_batch_for(recipe.network, model.shape, recipe.batch_size)
    room = recipe.batch_size if recipe.categories else room

    def duel_at(rate: float) -> Duel:
        descent = Descent(rate, 0.0, room, lanes=1, least=TOGETHER)
        return Duel(descent, replace(descent, momentum=0.5))

    duel = duel_at(rate := recipe.learning_rate)
    return Learner(
        duel.start((model.encoder, model.decoder), critics),
        tunable(lambda rate: partial(duel_at(rate).step, critic_loss, loss), rate=rate),
        duel.weights,
        validate,
    )


def _with_networks(model: LatentModel, networks: Any) -> LatentModel:
    return replace(model, encoder=networks[0], decoder=networks[1])
