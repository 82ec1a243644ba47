"""Every choice that makes an adversarial autoencoder, and the rules that make those left open."""

import math
from dataclasses import dataclass

from estimand.errors import InputError
from estimand.runs.recipe import Facts, Recipe, common_choices, pyramid
from estimand.runs.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AaeRecipe(Recipe):
    prior: str
    clusters: int | None
    classify: bool
    prior_fingerprint: str | None = None  # Of the user's draws. Format version 3 has none.

    @property
    def categories(self) -> int:
        """The width of the categorical part of a code."""
        return self.clusters or len(self.classes) * self.classify


def choose_recipe(settings: Settings, facts: Facts) -> AaeRecipe:
    labels = set() if facts.labels is None else set(facts.labels.tolist())
    asked = settings.with_model_defaults().for_labels(labels)
    prior = "own" if "prior" in facts.custom else asked.prior or "normal"
    if prior == "own" and asked.conditional:
        raise InputError("Your own prior has no part for each class. Try ring with conditional.")
    height, width, channels = facts.shape
    network = asked.network or ("dense" if channels == 1 and height * width <= 1024 else "conv")
    usual = 2 if prior != "normal" else min(10 if channels == 1 else 32, math.prod(facts.shape))
    return AaeRecipe(
        **common_choices(asked, facts),
        network=network,
        architecture=pyramid(network, facts.shape, 16, 384 if network == "dense" else 128),
        latents=asked.latents or usual,
        batch_size=min(facts.images, asked.batch_size or (256 if asked.clusters else 128)),
        learning_rate=asked.learning_rate or 1.5e-3,
        prior=prior,
        clusters=asked.clusters,
        classify=bool(asked.classify),
        prior_fingerprint=facts.prior_fingerprint,
    )
