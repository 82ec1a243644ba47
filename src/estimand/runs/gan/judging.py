"""What can honestly be said of a GAN, beside its sample metrics."""

from collections.abc import Mapping

import numpy as np

from estimand.data import Images
from estimand.estimate import Estimate, Results
from estimand.models.latent import LatentModel
from estimand.models.likelihoods import Gaussian
from estimand.runs.annealing import anneal
from estimand.runs.codes import reconstruction_error
from estimand.runs.gan.recipe import GanRecipe
from estimand.runs.scoring import score_images
from estimand.runs.settings import Effort
from estimand.training.history import History

COLLAPSED_VARIETY, COLLAPSED_RECALL, DIVERGED_RISE = 0.5, 0.02, 3.0
REMEDY = "Try a longer run, a lower --learning-rate, or --model gan with its defaults."


def measure(
    model: LatentModel, recipe: GanRecipe, images: Images, effort: Effort, seed: int, progress: bool
) -> Results:
    figures = {"reconstruction_error": reconstruction_error(model, images.pixels, seed)}
    observation = "each pixel is drawn as 0 or 1, as in its samples"
    if isinstance(model.likelihood, Gaussian):
        noise = ", ".join(f"{255 * sd:.1f}" for sd in np.exp(model.likelihood.log_scale).ravel())
        observation = f"Gaussian noise of deviation {noise} of 255, fitted on the training images"
    method = {
        "observation_model": observation,
        "left_out": (
            "A GAN has no ELBO of its own, and importance sampling from its encoder is far too "
            "loose for nll or bits_per_dim. evaluate --ais gives a likelihood, under this "
            f"observation model: {observation}."
        ),
    }
    if not effort.ais:
        return Results(figures, method)
    pixels = images.pixels[np.random.default_rng(seed).permutation(len(images))]
    bounds = score_images(model, pixels, 1, seed).negative_elbo
    annealed, how = anneal(model, pixels, bounds, effort, seed, progress)
    return Results(figures | annealed, method | how)


def warnings(
    figures: Mapping[str, Estimate], recipe: GanRecipe, history: History, images: int
) -> list[str]:
    best, last = history.points[history.best or 0], history.points[-1]
    kept, final = best["validation"], last["validation"]
    saved = f"The weights from epoch {best['epoch']:.1f} were kept. {REMEDY}"
    found = []
    recall, floor = figures.get("recall"), figures.get("recall_floor")
    if kept["variety"] < COLLAPSED_VARIETY:
        found.append(
            f"Collapse: the samples vary only {kept['variety']:.0%} as much as the real images do. "
            f"{REMEDY}"
        )
    elif recall and floor and recall.value < COLLAPSED_RECALL * floor.value:
        found.append(
            f"Collapse, or too little training: only {recall.value:.1%} of the real images lie "
            f"among the samples. {REMEDY}"
        )
    if history.progress < 1:
        found.append(
            f"Divergence: the steps stopped being finite at step {history.step:,}. {saved}"
        )
    elif final["variety"] < COLLAPSED_VARIETY <= kept["variety"]:
        found.append(
            f"Collapse late in training: by the end the samples varied only {final['variety']:.0%} "
            f"as much as the real images. {saved}"
        )
    elif final["loss"] > DIVERGED_RISE * kept["loss"] + 0.5:
        found.append(
            f"Divergence: the validation Frechet distance rose from {kept['frechet']:.3g} to "
            f"{final['frechet']:.3g}. {saved}"
        )
    return found


def verdict(results: Results) -> list[str]:
    error = results["reconstruction_error"]
    return [
        f"An encoder, trained afterwards, reconstructs images to within {error.value:.0f} of 255."
    ]
