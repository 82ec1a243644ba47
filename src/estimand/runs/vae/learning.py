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
from estimand.models.independence import Decorrelate, TellShuffled, TotalCorrelation
from estimand.models.latent import LatentModel
from estimand.models.objectives import Bound
from estimand.models.regularisers import MatchPrior, Regulariser, TellClass
from estimand.networks.architectures import Dense
from estimand.runs.bound_learning import bound_learner
from estimand.runs.dataset import Dataset
from estimand.runs.estimators import code_estimator
from estimand.runs.family import Loop
from estimand.runs.settings import INDEPENDENT
from estimand.runs.vae.recipe import VaeRecipe
from estimand.training.batches import Batches
from estimand.training.descent import TOGETHER, Descent, DescentState, micro_batch_for
from estimand.training.duel import Duel
from estimand.training.history import History
from estimand.training.loop import Learner, tunable

CLASS_WEIGHT, MMD_WEIGHT = 200.0, 1.0  # The second is for each value of an image.
NUMBERS = ("learning_rate", "weight_decay", "beta", "gamma", "first_weight")
SHUFFLE_CRITIC = Dense(128, 2, 0)


def learn(
    vae: LatentModel, recipe: VaeRecipe, dataset: Dataset, loop: Loop
) -> tuple[LatentModel, History]:
    labels = dataset.class_numbers(recipe) if recipe.conditional else None
    pixels, rows = dataset.images.pixels, dataset.train_rows
    batches = Batches(pixels, rows, recipe.batch_size, recipe.seed, labels)
    learner = vae_learner(vae, recipe, dataset.validation.pixels, len(rows))
    weights, history = loop("Training", learner, batches, recipe.budget)
    return eqx.combine(jax.device_put(weights), vae), history


def vae_learner(vae: LatentModel, recipe: VaeRecipe, validation: np.ndarray, count: int) -> Learner:
    """For a training set of `count` images."""

    def at(**numbers: Any) -> Learner:
        return _learner(vae, replace(recipe, **numbers), validation, count)

    numbers = {name: getattr(recipe, name) for name in NUMBERS if getattr(recipe, name) is not None}
    return replace(at(), step=tunable(lambda **own: at(**own).step, **numbers))


def _learner(vae: LatentModel, recipe: VaeRecipe, validation: np.ndarray, count: int) -> Learner:
    own = _regularisers(recipe, math.prod(vae.shape), count)
    bound = judge = Bound(
        recipe.bound_samples, recipe.rate_weight, recipe.warm_up, None, own, recipe.first_weight
    )
    if recipe.estimator:
        bound = replace(bound, estimator=code_estimator(recipe.estimator, vae.shape, recipe.seed))
        judge = replace(bound, estimator=lambda image: Score())  # True draws, and one run.
    if recipe.conditional:
        bound = replace(bound, regularisers=(*own, TellClass(CLASS_WEIGHT)))
    room = micro_batch_for(recipe.network, vae.shape, recipe.batch_size, recipe.decodes)
    descent = Descent(recipe.learning_rate, recipe.weight_decay, room, recipe.lanes)
    if recipe.model == "mmd-vae":
        descent = replace(descent, least=TOGETHER)
    if recipe.model in INDEPENDENT:  # Dependence shows only in a whole batch.
        descent = replace(descent, micro_batch=recipe.batch_size, lanes=1)
    weights, fixed = eqx.partition(vae, eqx.is_inexact_array)
    learner = bound_learner(weights, fixed, bound, judge, descent, validation, recipe.seed)
    if recipe.model == "factor-vae":
        return _with_critic(learner, vae, bound, descent, recipe)
    return learner


def _regularisers(recipe: VaeRecipe, values: int, images: int) -> tuple[Regulariser, ...]:
    match recipe.model:
        case "mmd-vae":
            return (MatchPrior(MMD_WEIGHT * values),)
        case "beta-tc-vae":  # The rate already holds the total correlation once.
            return (TotalCorrelation(recipe.beta - 1, images),)
        case "dip-vae":
            return (Decorrelate(_gamma(recipe)),)
    return ()


def _gamma(recipe: VaeRecipe) -> float:
    return 0 if recipe.gamma is None else recipe.gamma


def _with_critic(
    learner: Learner, vae: LatentModel, bound: Bound, descent: Descent, recipe: VaeRecipe
) -> Learner:
    term = partial(TellShuffled, _gamma(recipe))

    def critic_loss(
        rival: DescentState, critic: Any, _: Any, key: Array, batch: Any, __: Any
    ) -> Any:
        coder, keys = eqx.combine(rival.weights, vae), jax.random.split(key, 3)
        images = coder.likelihood.observe(keys[0], jax.tree.leaves(batch)[0])
        codes = coder.posterior(images).sample(keys[1])
        return term(critic).critic_loss(codes, keys[2]), (None, {})

    def loss(rival: DescentState, weights: Any, *arguments: Any) -> Any:
        opposed = replace(bound, regularisers=(*bound.regularisers, term(rival.weights)))
        return opposed(eqx.combine(weights, vae), *arguments)

    rng = np.random.default_rng([recipe.seed, 1])
    critic = SHUFFLE_CRITIC.encoder(rng, (1, 1, recipe.latents), 1)
    duel = Duel(descent, replace(descent, weight_decay=0.0, momentum=0.5))
    start, step = duel.start(vae, critic), partial(duel.step, critic_loss, loss)
    return replace(learner, state=start, step=step, weights=duel.weights)
