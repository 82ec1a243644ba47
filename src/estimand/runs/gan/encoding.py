"""An encoder for a finished generator, as the training loop sees it."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from estimand.models.latent import LatentModel
from estimand.models.objectives import Inversion
from estimand.runs.bound_learning import bound_learner
from estimand.runs.gan.recipe import GanRecipe
from estimand.training.descent import Descent, micro_batch_for
from estimand.training.loop import Learner

VALIDATION_IMAGES = 128


def encoder_learner(
    model: LatentModel, recipe: GanRecipe, validation: np.ndarray
) -> tuple[Learner, Any]:
    """It comes with the part of the model that stays fixed. The pixels' noise is learnt too."""
    learnt = jax.tree.map_with_path(
        lambda path, _: jax.tree_util.keystr(path).startswith(
            (".encoder", ".likelihood.log_scale")
        ),
        model,
    )
    weights, fixed = eqx.partition(model, learnt)
    room = micro_batch_for(recipe.network, model.shape, recipe.batch_size)
    descent, few = Descent(2e-3, 0.0, room, lanes=1), validation[:VALIDATION_IMAGES]
    return bound_learner(weights, fixed, Inversion(), Inversion(), descent, few, recipe.seed), fixed
