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
from estimand.models.objectives import Bound
from estimand.models.vae import VAE
from estimand.runs.estimators import code_estimator
from estimand.runs.recipe import Recipe
from estimand.training.compiling import compiled, seeded_key
from estimand.training.descent import Descent, Figures
from estimand.training.loop import Learner

DENSE_MICRO_BATCH, MICRO_BATCH_PIXELS = 1024, 16 * 64 * 64
VALIDATION_VALUES = 1 << 21  # Bounds the time that validation takes from a run on large images.


def vae_learner(vae: VAE, recipe: Recipe, validation: np.ndarray) -> Learner:
    bound = judge = Bound(recipe.bound_samples, recipe.beta, recipe.warm_up)
    if recipe.estimator:
        bound = replace(bound, estimator=code_estimator(recipe.estimator, vae.shape, recipe.seed))
        judge = replace(bound, estimator=lambda image: Score())  # True draws, and one run.
    fixed = eqx.filter(vae, eqx.is_inexact_array, inverse=True)

    def loss(weights: Any, *arguments: Any) -> tuple[Array, tuple[Any, Figures]]:
        return bound(eqx.combine(weights, fixed), *arguments)

    area = math.prod(vae.shape[:2])
    room = DENSE_MICRO_BATCH if recipe.network == "dense" else MICRO_BATCH_PIXELS // area
    micro_batch = max(1, min(recipe.batch_size, room // recipe.decodes))
    descent = Descent(recipe.learning_rate, recipe.weight_decay, micro_batch, recipe.lanes)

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
        figures = validation_figures(weights, seeded_key(recipe.seed, 1), validation)
        return {name: float(np.mean(np.asarray(values))) for name, values in figures.items()}

    return Learner(
        descent.start(vae, bound.start(vae)),
        partial(descent.step, loss),
        lambda state: state.weights,
        validate,
    )
