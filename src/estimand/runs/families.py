"""The three families of image models."""

from estimand.runs.aae import building as aae_building
from estimand.runs.aae import judging as aae_judging
from estimand.runs.aae import learning as aae_learning
from estimand.runs.aae import recipe as aae_recipe
from estimand.runs.family import Family, both_parts
from estimand.runs.gan import building as gan_building
from estimand.runs.gan import judging as gan_judging
from estimand.runs.gan import learning as gan_learning
from estimand.runs.gan import recipe as gan_recipe
from estimand.runs.settings import MODELS
from estimand.runs.vae import building as vae_building
from estimand.runs.vae import judging as vae_judging
from estimand.runs.vae import learning as vae_learning
from estimand.runs.vae import recipe as vae_recipe

FAMILIES = {
    "vae": Family(
        vae_recipe.VaeRecipe,
        vae_recipe.choose_recipe,
        vae_building.build_vae,
        vae_learning.learn,
        vae_judging.measure,
        vae_judging.warnings,
        vae_judging.verdict,
        {"Negative ELBO (nats)": both_parts("negative_elbo"), "Rate (nats)": both_parts("rate")},
        yardsticks=vae_judging.yardsticks,
        own_latents=vae_building.own_latents,
    ),
    "gan": Family(
        gan_recipe.GanRecipe,
        gan_recipe.choose_recipe,
        gan_building.build_gan,
        gan_learning.learn,
        gan_judging.measure,
        gan_judging.warnings,
        gan_judging.verdict,
        {
            "Frechet distance": {"validation": ("validation", "frechet")},
            "Coverage": {"validation": ("validation", "coverage")},
            "The critic's mean score": {
                "real images": ("training", "real_score"),
                "generated images": ("training", "generated_score"),
            },
        },
    ),
    "aae": Family(
        aae_recipe.AaeRecipe,
        aae_recipe.choose_recipe,
        aae_building.build_aae,
        aae_learning.learn,
        aae_judging.measure,
        aae_judging.warnings,
        aae_judging.verdict,
        {
            "Variance left unexplained": both_parts("unexplained"),
            "Codes against the prior (MMD)": both_parts("prior_discrepancy"),
        },
        own_latents=aae_building.own_latents,
        check_resumed=aae_building.check_same_prior,
    ),
}


def family_of(model: str | None) -> Family:
    return FAMILIES[MODELS[model or "vae"].family]
