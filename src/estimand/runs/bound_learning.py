"""A learner that lowers a bound, for a VAE and for a GAN's encoder."""

import math
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from estimand.models.objectives import Bound, Inversion
from estimand.training.compiling import compiled, noise_key
from estimand.training.descent import Descent, Figures
from estimand.training.loop import Learner

VALIDATION_VALUES = 1 << 21  # Bounds the time that validation takes from a run on large images.


def bound_learner(
    weights: Any,
    fixed: Any,
    bound: Bound | Inversion,
    judge: Bound | Inversion,
    descent: Descent,
    validation: np.ndarray,
    seed: int,
) -> Learner:
    """Lower `bound` in one part of a model, and validate by `judge`."""
    model, micro_batch = eqx.combine(weights, fixed), descent.micro_batch

    def loss(weights: Any, *arguments: Any) -> tuple[Array, tuple[Any, Figures]]:
        return bound(eqx.combine(weights, fixed), *arguments)

    validation = validation[: max(64, VALIDATION_VALUES // math.prod(model.shape))]
    blocks = math.ceil(len(validation) / micro_batch)
    validation = validation[: len(validation) // blocks * blocks].reshape(blocks, -1, *model.shape)

    @compiled
    def validation_figures(weights: Any, key: Array, blocks: Array) -> Figures:
        def on(inputs: tuple[Array, Array]) -> Figures:
            value, (_, figures) = judge(eqx.combine(weights, fixed), None, *inputs)
            return figures | {"loss": value}

        return jax.lax.map(on, (jax.random.split(key, len(blocks)), blocks))

    def validate(weights: Any) -> dict[str, float]:
        # The same noise each time, so that two validations differ by their weights alone.
        figures = validation_figures(weights, noise_key(seed, 1), validation)
        return {name: float(np.mean(np.asarray(values))) for name, values in figures.items()}

    return Learner(
        descent.start(weights, bound.start(model)),
        partial(descent.step, loss),
        lambda state: state.weights,
        validate,
    )
