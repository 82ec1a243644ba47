"""A VAE as the training loop sees it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from estimand.gradients.estimators import Score
from estimand.models.latent import LatentModel
from estimand.models.objectives import Bound
from estimand.models.regularisers import MatchPrior, TellClass
from estimand.runs.dataset import Dataset
from estimand.runs.family import Loop
from estimand.runs.vae.estimators import code_estimator
from estimand.runs.vae.recipe import VaeRecipe
from estimand.training.batches import Batches
from estimand.training.compiling import compiled, seeded_key
from estimand.training.descent import Descent, Figures, micro_batch_for
from estimand.training.history import History
from estimand.training.loop import Learner

VALIDATION_VALUES = 1 << 21  # Bounds the time that validation takes from a run on large images.
CLASS_WEIGHT, MMD_WEIGHT = 200.0, 1.0  # The second is for each value of an image.


def learn(
    vae: LatentModel, recipe: VaeRecipe, dataset: Dataset, loop: Loop
) -> tuple[LatentModel, History]:
    labels = dataset.class_numbers(recipe) if recipe.conditional else None
    pixels, rows = dataset.images.pixels, dataset.train_rows
    batches = Batches(pixels, rows, recipe.batch_size, recipe.seed, labels)
    learner = vae_learner(vae, recipe, dataset.validation.pixels)
    weights, history = loop("Training", learner, batches, recipe.budget)
    return eqx.combine(jax.device_put(weights), vae), history


def vae_learner(vae: LatentModel, recipe: VaeRecipe, validation: np.ndarray) -> Learner:
    bound = judge = Bound(recipe.bound_samples, recipe.beta, recipe.warm_up)
    if recipe.estimator:
        bound = replace(bound, estimator=code_estimator(recipe.estimator, vae.shape, recipe.seed))
        judge = replace(bound, estimator=lambda image: Score())  # True draws, and one run.
    if recipe.model == "mmd-vae":
        bound = judge = replace(
            bound, regularisers=(MatchPrior(MMD_WEIGHT * math.prod(vae.shape)),)
        )
    if recipe.conditional:
        bound = replace(bound, regularisers=(*bound.regularisers, TellClass(CLASS_WEIGHT)))
    room = micro_batch_for(recipe.network, vae.shape, recipe.batch_size, recipe.decodes)
    descent = Descent(recipe.learning_rate, recipe.weight_decay, room, recipe.lanes)
    weights, fixed = eqx.partition(vae, eqx.is_inexact_array)
    return bound_learner(weights, fixed, bound, judge, descent, validation, recipe.seed)


def bound_learner(
    weights: Any,
    fixed: Any,
    bound: Bound,
    judge: Bound,
    descent: Descent,
    validation: np.ndarray,
    seed: int,
) -> Learner:
    """Lower `bound` in one part of a model, and validate by `judge`."""
    vae, micro_batch = eqx.combine(weights, fixed), descent.micro_batch

    def loss(weights: Any, *arguments: Any) -> tuple[Array, tuple[Any, Figures]]:
        return bound(eqx.combine(weights, fixed), *arguments)

    validation = validation[: max(64, VALIDATION_VALUES // math.prod(vae.shape))]
    blocks = math.ceil(len(validation) / micro_batch)
    validation = validation[: len(validation) // blocks * blocks].reshape(blocks, -1, *vae.shape)

    @compiled
    def validation_figures(weights: Any, key: Array, blocks: Array) -> Figures:
        def on(inputs: tuple[Array, Array]) -> Figures:
            value, (_, figures) = judge(eqx.combine(weights, fixed), None, *inputs)
            return figures | {"loss": value}

        return jax.lax.map(on, (jax.random.split(key, len(blocks)), blocks))

    def validate(weights: Any) -> dict[str, float]:
        # The same noise each time, so that two validations differ by their weights alone.
        figures = validation_figures(weights, seeded_key(seed, 1), validation)
        return {name: float(np.mean(np.asarray(values))) for name, values in figures.items()}

    return Learner(
        descent.start(weights, bound.start(vae)),
        partial(descent.step, loss),
        lambda state: state.weights,
        validate,
    )
