"""Every choice that makes an adversarial autoencoder, and the rules that make those left open."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from estimand.errors import InputError
from estimand.runs.recipe import Facts, Recipe, common_choices, pyramid
from estimand.runs.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AaeRecipe(Recipe):
    prior: str
    clusters: int | None
    classify: bool
    prior_fingerprint: str | None = None  # Of the user's draws. Format version 3 has none.

    def check_same_prior(self, draws: np.ndarray | None) -> None:
        if self.prior != "own" and draws is not None:
            raise InputError(f"The run began with the {self.prior} prior. Leave your draws out.")
        if self.prior == "own" and (
            draws is None or self.prior_fingerprint not in (None, fingerprint(draws))
        ):
            raise InputError(
                "The run began with your own prior. Pass the same draws as prior again."
            )

    @property
    def categories(self) -> int:
        """The width of the categorical part of a code."""
        return self.clusters or len(self.classes) * self.classify


def fingerprint(draws: np.ndarray | None) -> str | None:
    return None if draws is None else hashlib.sha256(draws.tobytes()).hexdigest()


def choose_recipe(settings: Settings, facts: Facts) -> AaeRecipe:
    asked = settings.with_model_defaults()
    prior = "own" if "prior" in facts.custom else asked.prior or "normal"
    if prior == "own" and asked.conditional:
        raise InputError("Your own prior has no part for each class. Try ring with conditional.")
    classify = asked.classify
    if classify is None:
        known = set() if facts.labels is None else set(facts.labels.tolist())
        classify = "" in known and len(known) > 2 and not (asked.clusters or asked.conditional)
    height, width, channels = facts.shape
    network = asked.network or ("dense" if channels == 1 and height * width <= 1024 else "conv")
    usual = 2 if prior != "normal" else min(10 if channels == 1 else 32, math.prod(facts.shape))
    return AaeRecipe(
        **common_choices(asked, facts, classify or bool(asked.conditional)),
        network=network,
        architecture=pyramid(network, facts.shape, 16, 384 if network == "dense" else 128),
        latents=asked.latents or usual,
        batch_size=min(facts.images, asked.batch_size or (256 if asked.clusters else 128)),
        learning_rate=asked.learning_rate or 1.5e-3,
        prior=prior,
        clusters=asked.clusters,
        classify=classify,
    )
