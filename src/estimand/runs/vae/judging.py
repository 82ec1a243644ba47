"""What a VAE's likelihood figures are, and what they mean."""

import math
from collections.abc import Mapping

from estimand.data import Images
from estimand.errors import InputError
from estimand.estimate import Estimate, Results
from estimand.metrics.likelihood import NATS, bits_per_dim, independent_pixel_nll
from estimand.models.latent import LatentModel
from estimand.runs.dataset import Dataset
from estimand.runs.scoring import score_images
from estimand.runs.settings import DISCRETE, Effort
from estimand.runs.vae.likelihood import likelihood_figures
from estimand.runs.vae.recipe import VaeRecipe
from estimand.training.history import History

COLLAPSED_RATE = 1.0  # Nats: less than it takes to name one of three kinds of image.
OVERFIT_SHARE = 0.05


def measure(
    vae: LatentModel, recipe: VaeRecipe, images: Images, effort: Effort, seed: int, progress: bool
) -> Results:
    if effort.ais and recipe.model in DISCRETE:
        raise InputError(
            f"Annealing moves codes along their gradients, and those of {recipe.model} are "
            "discrete. For a tighter likelihood, raise --nll-samples."
        )
    return Results(*likelihood_figures(vae, images.pixels, effort, seed, progress))


def yardsticks(vae: LatentModel, dataset: Dataset) -> dict[str, Estimate]:
    few, many = dataset.training_sample(1 << 22), dataset.training_sample(1 << 24)
    scores = score_images(vae, few.pixels, 1, seed=0)
    baseline = independent_pixel_nll(many.pixels, dataset.test.pixels, vae.likelihood.levels)
    return {
        "training_negative_elbo": Estimate.of_mean(scores.negative_elbo, NATS),
        "baseline_bits_per_dim": bits_per_dim(baseline, math.prod(vae.shape)),
    }


def warnings(
    figures: Mapping[str, Estimate], recipe: VaeRecipe, history: History, images: int
) -> list[str]:
    """What the figures on `images` evaluation images give cause to warn of."""
    found = []
    rate, active = figures["rate"], figures["active_units"]
    if rate.value < COLLAPSED_RATE or (active.value == 0 and images > 1):
        remedy = "a lower --beta" if recipe.beta > 1 else "more training, or --beta 0.5"
        found.append(
            f"Posterior collapse: the codes carry only {max(0, rate.value):.2f} nats about an "
            f"image, in {active.digits} active latents, so the decoder ignores them. Unless the "
            f"images have no structure to find, try {remedy}."
        )
    if (training := figures.get("training_negative_elbo")) is not None:
        held_out = figures["negative_elbo"]
        gap = held_out.value - training.value
        error = math.hypot(held_out.stderr or 0, training.stderr or 0)
        validation = history.points[history.best or 0]["validation"]["negative_elbo"]
        if gap > max(OVERFIT_SHARE * abs(held_out.value), 2 * error):
            # The validation images are like the training ones, which a given test set may not be.
            alike = validation - training.value > gap / 3
            cause = "Overfitting" if alike else "The test images are unlike the validation images"
            remedy = " More images would help; more training would not." if alike else ""
            found.append(
                f"{cause}: the negative ELBO is {gap:,.1f} nats worse on the test images than on "
                f"the training images.{remedy}"
            )
    baseline = figures.get("baseline_bits_per_dim")
    if baseline is not None and figures["bits_per_dim"].value >= baseline.value:
        found.append(
            "The model predicts held-out images no better than a histogram for each pixel does. "
            + ("Try --likelihood logistic." if recipe.likelihood == "gaussian" else "Train longer.")
        )
    return found + _validation_turned(history)


def _validation_turned(history: History) -> list[str]:
    best, last = history.points[history.best or 0], history.points[-1]
    rise = last["validation"]["loss"] - best["validation"]["loss"]
    if rise < 0.01 * abs(best["validation"]["loss"]):
        return []
    fitting = last["training"]["negative_elbo"] < best["training"]["negative_elbo"]
    cause = "Overfitting" if fitting else "Unstable training"
    remedy = "More images would help." if fitting else "Try a lower --learning-rate."
    return [
        f"{cause}: the validation loss rose by {rise:,.1f} nats after epoch {best['epoch']:.0f} "
        f"of {last['epoch']:.0f}. The weights from that epoch were kept. {remedy}"
    ]


def verdict(results: Results) -> list[str]:
    """On its likelihood, and on its codes."""
    recipe, bits = results.recipe, results["bits_per_dim"]
    kind = "binarised " if recipe["likelihood"] == "bernoulli" and not recipe["binary"] else ""
    count = recipe["evaluated_images"]
    images = f"{count:,} {kind}image{'s' * (count != 1)}"
    whose = "that it never trained on" if recipe["held_out"] else "that it was trained on"
    score = (
        f"On {images} {whose}, the model needs {bits.digits} "
        "bits for each pixel value; fewer is better."
    )
    if (baseline := results.get("baseline_bits_per_dim")) is not None:
        saved = 1 - bits.value / baseline.value
        score += (
            f" That is {abs(saved):.0%} {'fewer' if saved > 0 else 'more'} than the "
            f"{baseline.value:.2f} of a model that knows nothing of how pixels go together."
        )
    held = f"about {max(0, results['rate'].value) / math.log(2):,.0f} bits"
    codes = f"Its code for an image holds {held}"
    if recipe["evaluated_images"] > 1:  # It takes two images to see a latent vary.
        codes += f", in {results['active_units'].digits} of its {recipe['latents']} latents"
    return [score, codes + "."]
