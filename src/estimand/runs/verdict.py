"""What the figures of any model mean, in plain sentences."""

from collections.abc import Mapping

from estimand.estimate import Estimate, Results
from estimand.representation import verdict as codes
from estimand.runs.families import family_of
from estimand.runs.held_out import COPY_SAMPLES
from estimand.runs.recipe import Recipe
from estimand.scores import verdict as samples
from estimand.training.history import History

FEW_TO_TRAIN, FEW_TO_TEST = 1000, 30
LOOSE_BOUNDS = 1.0  # Nats.


def warnings(
    figures: Mapping[str, Estimate], recipe: Recipe, history: History, trained: int, evaluated: int
) -> list[str]:
    """What gives cause to warn, after training on and evaluating so many images."""
    found = family_of(recipe.model).warnings(figures, recipe, history, evaluated)
    found += samples.copy_warnings(figures, COPY_SAMPLES)
    if (apart := figures.get("ais_gap")) is not None and apart.value > LOOSE_BOUNDS:
        found.append(
            f"On simulated images the annealed bounds are {apart.digits} nats apart, so nll_ais "
            "may be too high by as much. Raise --ais-steps."
        )
    if evaluated < FEW_TO_TEST:
        images = f"{evaluated} image{'s' * (evaluated != 1)}"
        found.append(f"With only {images} to evaluate, the errors are rough.")
    if trained < FEW_TO_TRAIN:
        found.append(
            f"There are only {trained:,} training images. Expect samples to be vague: it takes "
            "thousands to learn what the images have in common."
        )
    if "-1" in recipe.classes and len(recipe.classes) > 2 and "-2" not in recipe.classes:
        found.append("The label -1 was learnt as a class. If it means unlabelled, leave it blank.")
    if history.skipped_steps:
        found.append(
            f"{history.skipped_steps:,} of {history.step:,} steps were skipped as not finite."
        )
    return found


def verdict(results: Results, history: History) -> list[str]:
    """A few sentences on how good the model is. The likelihood leads, where there is one."""
    own = family_of(results.recipe["model"]).verdict(results)
    quality = samples.verdict(results) if "kernel" in results else []
    lead = int("bits_per_dim" in results)
    scored = results.recipe.get("latent_metrics")
    use = codes.verdict(results, scored) if scored else []
    return [*own[:lead], *quality, *own[lead:], *use, _outlook(results, history)]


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
