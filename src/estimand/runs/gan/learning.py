"""A GAN as the training loop sees it: first the contest, and then an encoder for the winner."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from estimand.data import Images
from estimand.metrics.features.local import local
from estimand.metrics.frechet import frechet_distance
from estimand.metrics.pairs import survey_pairs
from estimand.models.games import GAMES, PENALTIES
from estimand.models.gan import Contest
from estimand.models.latent import LatentModel
from estimand.networks.adversarial import with_moments_of, with_settled
from estimand.networks.layers import Stack
from estimand.runs.dataset import Dataset
from estimand.runs.estimators import NAMED
from estimand.runs.family import Loop
from estimand.runs.gan.building import build_critic
from estimand.runs.gan.encoding import encoder_learner
from estimand.runs.gan.recipe import GanRecipe
from estimand.runs.sampling import sample_images
from estimand.training.batches import Batches
from estimand.training.budget import Budget
from estimand.training.compiling import compiled, noise_key
from estimand.training.descent import TOGETHER, Descent, DescentState, micro_batch_for
from estimand.training.duel import Duel
from estimand.training.history import History
from estimand.training.loop import Learner, tunable

ENCODER_SHARE, ENCODER_MINUTES = 0.08, 0.25
MOST_EPOCHS = 10_000  # The best weights are kept, so a small set may use all its minutes.
CLIP, PENALISED_SHARE = 0.01, 0.25
VALIDATION_VALUES, FEW_TO_VALIDATE, MANY_TO_VALIDATE = 1 << 20, 256, 1000


def learn(
    model: LatentModel, recipe: GanRecipe, dataset: Dataset, loop: Loop
) -> tuple[LatentModel, History]:
    pixels, rows = dataset.images.pixels, dataset.train_rows
    batches = partial(Batches, pixels, rows, recipe.batch_size, recipe.seed)
    first, second = _budgets(recipe.budget)
    learner = gan_learner(model, recipe, _validation_images(dataset))
    weights, history = loop("Training", learner, batches(dataset.class_numbers(recipe)), first)
    model = _finished(model, jax.device_put(weights), recipe.seed)

    learner, fixed = encoder_learner(model, recipe, dataset.validation.pixels)
    weights, afterwards = loop("Fitting an encoder", learner, batches(), second)
    history.seconds += afterwards.seconds
    return eqx.combine(jax.device_put(weights), fixed), history


def gan_learner(model: LatentModel, recipe: GanRecipe, validation: Images) -> Learner:
    contest = Contest(
        GAMES["wasserstein" if recipe.loss == "equilibrium" else recipe.loss],
        PENALTIES.get(recipe.penalty),
        recipe.penalty_weight,
        PENALISED_SHARE if recipe.penalty.startswith("r1") else 1.0,
        recipe.penalty == "spectral",
        recipe.augment,
        NAMED.get(recipe.estimator or ""),
    )

    def critic_loss(
        rival: DescentState, critic: Any, memory: Any, key: Array, batch: Any, _: Any
    ) -> Any:
        return contest.critic_loss(
            replace(model, decoder=rival.weights), critic, memory, key, batch
        )

    def generator_loss(
        rival: DescentState, own: Any, _: Any, key: Array, batch: Any, __: Any
    ) -> Any:
        playing = replace(model, decoder=own)
        return contest.generator_loss(playing, rival.weights, rival.memory, key, batch), (None, {})

    room = micro_batch_for(recipe.network, model.shape, recipe.batch_size)
    clip = CLIP if recipe.penalty == "clip" else None

    def duel_at(rate: float, momentum: float, critic_steps: int) -> Duel:
        descent = Descent(rate, 0.0, room, 1, momentum, 0.5, TOGETHER)
        return Duel(descent, descent, critic_steps, recipe.averaging, clip)

    numbers: dict[str, Any] = {
        "rate": recipe.learning_rate,
        "momentum": recipe.momentum,
        "critic_steps": recipe.critic_steps,
    }
    duel = duel_at(**numbers)
    critic, judge = build_critic(recipe, model.shape), _judge(validation, recipe)
    return Learner(
        duel.start(with_settled(_generator(model), False), critic, contest.start(critic)),
        tunable(lambda **own: partial(duel_at(**own).step, critic_loss, generator_loss), **numbers),
        duel.weights,
        lambda weights: judge(_finished(model, weights, recipe.seed)),
        keeps_best=True,
    )


def _budgets(budget: Budget) -> tuple[Budget, Budget]:
    """The encoder's time comes out of a budget of minutes, and on top of one of epochs."""
    if budget.minutes is None:
        return budget, Budget(epochs=2 * ENCODER_SHARE * (budget.epochs or 1))
    minutes = max(ENCODER_SHARE * budget.minutes, min(ENCODER_MINUTES, budget.minutes / 4))
    return Budget(budget.minutes - minutes, most_epochs=MOST_EPOCHS), Budget(minutes)


def _validation_images(dataset: Dataset) -> Images:
    """A single image has no spread to compare with, so training images then stand in."""
    images, rows = dataset.validation, dataset.train_rows
    count = np.clip(VALIDATION_VALUES // images.pixels[0].size, FEW_TO_VALIDATE, MANY_TO_VALIDATE)
    if len(images) < 2:
        return dataset.images[np.resize(rows, np.clip(len(rows), 2, count))]
    return images[:count]


def _judge(real: Images, recipe: GanRecipe) -> Callable[[LatentModel], dict[str, float]]:
    """Sample metrics, from the same codes each time."""
    network = local(real.pixels, real.labels)
    ours, count = network(real.pixels), max(len(real), FEW_TO_VALIDATE)
    spread = float(ours.var(axis=0).sum()) or 1.0

    def judge(model: LatentModel) -> dict[str, float]:
        theirs = network(sample_images(model, count, recipe.seed + 1, recipe.pixel_noise(False)))
        frechet = frechet_distance(ours, theirs, error=False).value
        coverage = float(np.mean(survey_pairs(ours, theirs, seed=0).hits.covered > 0))
        return {
            # The Frechet distance is blind to modes, and coverage to all that is far from them.
            "loss": 10 * frechet / spread + 1 - coverage,
            "frechet": frechet,
            "coverage": coverage,
            "variety": math.sqrt(theirs.var(axis=0).sum() / spread),
        }

    return judge


def _finished(model: LatentModel, generator: Stack, seed: int) -> LatentModel:
    count = max(64, model.block_size)
    return eqx.tree_at(
        _generator, model, _calibrated(model.prior, generator, noise_key(seed, 6), count)
    )


def _generator(model: Any) -> Stack:
    """The part of the decoder that gives logits."""
    return model.decoder.layers[0]


@compiled
def _calibrated(prior: Any, generator: Stack, key: Array, count: int) -> Stack:
    return with_moments_of(generator, prior.sample(key, count))
