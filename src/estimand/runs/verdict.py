"""What the figures mean, in plain sentences."""

import math
from collections.abc import Mapping

from estimand.estimate import Estimate, Results
from estimand.runs.recipe import Recipe
from estimand.scores import verdict as samples
from estimand.training.history import History

FEW_TO_TRAIN, FEW_TO_TEST = 1000, 30
COLLAPSED_RATE = 1.0  # Nats: less than it takes to name one of three kinds of image.
OVERFIT_SHARE = 0.05
LOOSE_BOUNDS = 1.0  # Nats.


def model_warnings(
    figures: Mapping[str, Estimate], recipe: Recipe, history: History, images: int
) -> list[str]:
    """What the figures on `images` evaluation images give cause to warn of."""
    warnings = []
    rate, active = figures["rate"], figures["active_units"]
    if rate.value < COLLAPSED_RATE or (active.value == 0 and images > 1):
        remedy = "a lower --beta" if recipe.beta > 1 else "more training, or --beta 0.5"
        warnings.append(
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
            warnings.append(
                f"{cause}: the negative ELBO is {gap:,.1f} nats worse on the test images than on "
                f"the training images.{remedy}"
            )
    baseline = figures.get("baseline_bits_per_dim")
    if baseline is not None and figures["bits_per_dim"].value >= baseline.value:
        warnings.append(
            "The model predicts held-out images no better than a histogram for each pixel does. "
            + ("Try --likelihood logistic." if recipe.likelihood == "gaussian" else "Train longer.")
        )
    if (apart := figures.get("ais_gap")) is not None and apart.value > LOOSE_BOUNDS:
        warnings.append(
            f"On simulated images the annealed bounds are {apart.digits} nats apart, so nll_ais "
            "may be too high by as much. Raise --ais-steps."
        )
    if images < FEW_TO_TEST:
        warnings.append(f"With only {_images(images)} to evaluate, the errors are rough.")
    return warnings


def training_warnings(history: History, images: int) -> list[str]:
    """What a run on `images` training images gives cause to warn of."""
    warnings = []
    if images < FEW_TO_TRAIN:
        warnings.append(
            f"There are only {images:,} training images. Expect samples to be vague: it takes "
            "thousands to learn what the images have in common."
        )
    if turned := _validation_turned(history):
        warnings.append(turned)
    if history.skipped_steps:
        warnings.append(
            f"{history.skipped_steps:,} of {history.step:,} steps were skipped as not finite."
        )
    return warnings


def _validation_turned(history: History) -> str | None:
    best, last = history.points[history.best or 0], history.points[-1]
    rise = last["validation"]["loss"] - best["validation"]["loss"]
    if rise < 0.01 * abs(best["validation"]["loss"]):
        return None
    fitting = last["training"]["negative_elbo"] < best["training"]["negative_elbo"]
    cause = "Overfitting" if fitting else "Unstable training"
    remedy = "More images would help." if fitting else "Try a lower --learning-rate."
    return (
        f"{cause}: the validation loss rose by {rise:,.1f} nats after epoch {best['epoch']:.0f} "
        f"of {last['epoch']:.0f}. The weights from that epoch were kept. {remedy}"
    )


def verdict(results: Results, history: History) -> list[str]:
    """A few sentences on how good the model is."""
    recipe, bits = results.recipe, results["bits_per_dim"]
    kind = "binarised " if recipe["likelihood"] == "bernoulli" and not recipe["binary"] else ""
    images = _images(recipe["evaluated_images"], kind)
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
    quality = samples.verdict(results) if "kernel" in results else []
    return [score, *quality, codes + ".", _outlook(results, history)]


def _images(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}image{'s' * (count != 1)}"


def _outlook(results: Results, history: History) -> str:
    if any(warning.startswith("Overfitting") for warning in results.warnings):
        return "It is limited by the number of images, not by training time."
    losses = [point["validation"]["loss"] for point in history.points]
    if len(losses) < 4:
        return "Training was too short to tell how far it could go."
    gain = min(losses[: len(losses) * 2 // 3]) - min(losses)
    if gain > 0.005 * abs(min(losses)):
        return "It was still improving late in training, so a longer run would probably do better."
    return "It improved by under 0.5% in the last third of training."
