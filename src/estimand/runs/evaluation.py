"""All the figures of a run: its family's own, and those of its samples, codes and files."""

from dataclasses import asdict

import numpy as np

from estimand.data import Images
from estimand.data.images import content_hashes
from estimand.estimate import Estimate, Results
from estimand.models.latent import LatentModel
from estimand.runs.compressing import compression_figures
from estimand.runs.families import family_of
from estimand.runs.folder import Manifest
from estimand.runs.representation import latent_figures
from estimand.runs.sampling import score_samples
from estimand.runs.settings import Effort
from estimand.runs.verdict import warnings
from estimand.training.history import History


def measure(
    model: LatentModel,
    manifest: Manifest,
    history: History,
    images: Images,
    yardsticks: dict[str, Estimate],
    effort: Effort,
    seed: int,
    progress: bool,
) -> Results:
    recipe, data = manifest.recipe, manifest.data
    found = Results.joined(
        family_of(recipe.model).measure(model, recipe, images, effort, seed, progress),
        score_samples(model, images, seed, recipe.pixel_noise(False)),
        Results(yardsticks),
        latent_figures(model, images, seed),
        compression_figures(model, recipe, images),
    )
    figures = found.figures | {"train_seconds": Estimate(history.seconds, None, "s")}
    return Results(
        figures,
        {
            **recipe.to_json(),
            **{name: value for name, value in asdict(data).items() if name != "notes"},
            "evaluated_images": len(images),
            "evaluation_seed": int(seed),
            **found.recipe,
            "binary": images.binary,
            "steps": history.step,
            "preparation": asdict(manifest.preparation),
            "versions": manifest.versions,
        },
        warnings(figures, recipe, history, data.train_images, len(images)) + found.warnings,
    )


def unseen_images(images: Images, hashes: np.ndarray) -> tuple[Images, list[str], bool]:
    """The images to evaluate on, notes on them, and whether they are new to the model."""
    seen = np.isin(content_hashes(images.pixels), hashes)
    if images.origins is not None:
        seen |= np.isin(images.origins, hashes)
    if seen.all():
        note = (
            f"All {len(images):,} images were used in training, so these figures flatter the "
            "model. Evaluate on other images, or on none to use the run's held-out ones."
        )
        return images, [note, *images.warnings], False
    if seen.any():
        note = (
            f"{seen.sum():,} of the {len(images):,} images were used in training, "
            "and were left out."
        )
        return images[~seen], [note, *images.warnings], True
    return images, images.warnings, True
