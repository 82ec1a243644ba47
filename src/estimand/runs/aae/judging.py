"""What can honestly be said of an adversarial autoencoder, beside its sample metrics."""

from collections.abc import Mapping

import numpy as np

from estimand.data import Images
from estimand.errors import InputError
from estimand.estimate import Estimate, Results
from estimand.metrics.codes import cluster_error
from estimand.models.latent import LatentModel
from estimand.runs.aae.recipe import AaeRecipe
from estimand.runs.codes import encode, reconstruction_error
from estimand.runs.settings import Effort
from estimand.training.history import History

NO_LIKELIHOOD = (
    "An adversarial autoencoder has no pixel noise and no posterior, and so no likelihood."
)
MISFIT = 0.03  # Of the squared MMD. Trained models reach a tenth of it.


def measure(
    model: LatentModel, recipe: AaeRecipe, images: Images, effort: Effort, seed: int, progress: bool
) -> Results:
    if effort.ais:
        raise InputError(f"{NO_LIKELIHOOD} Evaluate it without --ais.")
    figures = {"reconstruction_error": reconstruction_error(model, images.pixels, seed)}
    left_out = f"{NO_LIKELIHOOD} That leaves out nll, negative_elbo and bits_per_dim."
    if not recipe.categories:
        return Results(figures, {"left_out": left_out})
    guesses = encode(model, images.pixels)[:, recipe.latents :].argmax(axis=1)
    labels = np.full(len(images), "") if images.labels is None else images.labels
    known = labels != ""
    if known.sum() < 2:
        left_out += " Its categories cannot be checked, as the evaluation images have no labels."
    elif recipe.classify:
        wrong = guesses[known] != recipe.class_numbers(labels[known])
        figures["classification_error"] = Estimate.of_mean(wrong)
    else:
        figures["cluster_error"] = cluster_error(guesses[known], labels[known])
    return Results(figures, {"left_out": left_out, "labelled_evaluation_images": int(known.sum())})


def warnings(
    figures: Mapping[str, Estimate], recipe: AaeRecipe, history: History, images: int
) -> list[str]:
    late = [
        point["training"]["prior_discrepancy"]
        for point in history.points[: (history.best or 0) + 1]
    ]
    if late[-1] <= MISFIT:
        return []
    return [
        f"The codes do not follow the prior (squared MMD {late[-1]:.2f}), so samples come from "
        "codes that the decoder has rarely seen. Train longer, or use fewer --latents."
    ]


def verdict(results: Results) -> list[str]:
    recipe = results.recipe
    sentences = [
        f"It reconstructs images to within {results['reconstruction_error'].value:.0f} of 255."
    ]
    if wrong := results.get("classification_error"):
        labelled = sum(recipe["class_counts"])
        sentences.append(
            f"From {labelled:,} labels, it classifies {wrong.value:.1%} of images wrongly."
        )
    if wrong := results.get("cluster_error"):
        sentences.append(
            f"Its {recipe['clusters']} clusters, found without labels, put {wrong.value:.1%} of "
            "images with another class."
        )
    return sentences
