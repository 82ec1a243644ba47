"""Every choice that makes a GAN, and the rules that make those left open."""

import math
from dataclasses import dataclass, replace

from estimand.errors import InputError
from estimand.networks.adversarial import FEW_VALUES
from estimand.runs.recipe import Facts, Recipe, common_choices, pyramid
from estimand.runs.settings import Settings

SMALL_SET = 4000
PENALTY_WEIGHTS = {"gp": 10.0, "dragan": 10.0}
FLAT_WEIGHTS = {"r1": 1 / 1600, "r1-r2": 1 / 3200}  # For each pixel, as Karras et al. (2020) found.
PHOTOGRAPH_SLACK = 1 / 20


@dataclass(frozen=True, kw_only=True)
class GanRecipe(Recipe):
    likelihood: str
    estimator: str | None
    loss: str
    penalty: str
    penalty_weight: float
    critic_steps: int
    momentum: float
    augment: bool
    batch_norm: bool
    averaging: float

    def pixel_noise(self, asked: bool) -> bool:
        return self.likelihood == "bernoulli" or super().pixel_noise(asked)


def choose_recipe(settings: Settings, facts: Facts) -> GanRecipe:
    asked = settings.with_model_defaults()
    likelihood = asked.likelihood or ("bernoulli" if facts.binary else "gaussian")
    if asked.estimator and likelihood != "bernoulli":
        raise InputError(
            "A GAN needs an estimator only to draw binary pixels, and these images are not binary. "
            "Leave it out, or pass --likelihood bernoulli."
        )
    network = asked.network or ("dense" if min(facts.shape[:2]) < 8 else "conv")
    penalty, values = asked.penalty or "r1", math.prod(facts.shape)
    # The models of the literature keep their papers' losses, on our networks and optimiser.
    ours, points = asked.model in (None, "gan"), values <= FEW_VALUES
    small = ours and facts.images < SMALL_SET and min(facts.shape[:2]) >= 16
    architecture = pyramid(network, facts.shape, 16, 128 if network == "conv" or points else 256)
    if asked.model == "dcgan":
        architecture = replace(pyramid(network, facts.shape, 32, 0), depth=0)
    flat = FLAT_WEIGHTS.get(penalty, 0) * (
        values if points else max(784, math.prod(facts.shape[:2]))
    )
    # Photographs differ from samples in faint detail. Bold steps or a stiff penalty hide it.
    plain = points or (facts.shape[2] == 1 and max(facts.shape[:2]) <= 32)
    flat *= 1 if plain else PHOTOGRAPH_SLACK
    rate = 1e-3 if network == "dense" else 5e-3 if ours and plain else 2e-3
    if asked.loss == "equilibrium":  # Any faster, and it settles on one image.
        rate = 2e-4
    return GanRecipe(
        **common_choices(asked, facts, pace=2),
        network=network,
        architecture=architecture,
        latents=asked.latents or min(64, max(2, values)),
        batch_size=min(facts.images, asked.batch_size or (128 if points else 32)),
        learning_rate=asked.learning_rate or rate,
        likelihood=likelihood,
        estimator=asked.estimator or ("reinmax" if likelihood == "bernoulli" else None),
        loss=asked.loss or "non-saturating",
        penalty=penalty,
        penalty_weight=PENALTY_WEIGHTS.get(penalty, flat),
        critic_steps=asked.critic_steps or 1,
        momentum=(0.0 if ours else 0.5) if asked.momentum is None else asked.momentum,
        augment=small if asked.augment is None else asked.augment,
        batch_norm=bool(asked.batch_norm),
        averaging=0.03 * ours,
    )
