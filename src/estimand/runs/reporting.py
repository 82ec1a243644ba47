"""What goes into a run's report."""

import math
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from estimand.data import Images
from estimand.estimate import Results
from estimand.report.charts import line_chart, scatter_chart
from estimand.report.page import Page, Section, Table, recipe_section
from estimand.report.pictures import image_grid
from estimand.runs.held_out import MAP_POINTS, HeldOut
from estimand.runs.verdict import verdict
from estimand.scores.reporting import score_sections
from estimand.training.history import History

FULL_MAP = 200
DISCRETE = (
    "Its codes are discrete. Samples and figures use true draws of them; reconstructions, "
    "interpolations and the map use their probabilities."
)
MEANINGS = {
    "nll": "Negative log-likelihood, by importance sampling. The true value is lower.",
    "bits_per_dim": "The same, in bits for each value of each pixel.",
    "nll_ais": "Negative log-likelihood, by annealing. It comes nearer to the true value.",
    "ais_gap": "How far apart annealing's two bounds are on simulated images: its accuracy.",
    "amortisation_gap": "What the ELBO loses because the encoder misses the best Gaussian.",
    "approximation_gap": "What it loses because the posterior is not a diagonal Gaussian.",
    "baseline_bits_per_dim": "What a separate histogram for each pixel needs. The score to beat.",
    "negative_elbo": "The looser bound that training minimises: distortion plus rate.",
    "training_negative_elbo": "The same on training images. Far lower would mean overfitting.",
    "distortion": "What is left to say about an image once its code is known.",
    "rate": "How much a code says about its image. Near zero would mean posterior collapse.",
    "active_units": "Latents whose value depends on the image.",
    "train_seconds": "Training time, with compilation, validation and checkpoints.",
}


class Model(Protocol):
    history: History
    held_out: HeldOut

    def sample(self, count: int, *, seed: int = 0, noise: bool = False) -> np.ndarray: ...
    def encode(self, images: Images) -> np.ndarray: ...
    def decode(self, codes: ArrayLike) -> np.ndarray: ...


def write_report(path: Path, model: Model, images: Images, results: Results) -> None:
    """Every image shown is drawn at random: none is picked for its looks."""
    shown = images[np.random.default_rng(0).permutation(len(images))[:MAP_POINTS]]
    codes = model.encode(shown)
    columns = int(np.clip(640 // (shown.pixels.shape[2] + 2), 4, 16))
    recipe = results.recipe
    size = "\u00d7".join(map(str, shown.pixels.shape[1:3]))
    scored, closest = recipe.get("sample_metrics"), model.held_out.closest
    Page(
        title=f"A model of {recipe['name']}",
        subtitle=(
            f"{recipe['model'].upper()} · {recipe['train_images']:,} training images · {size} "
            f"{'grey' if shown.pixels.shape[3] == 1 else 'colour'} · trained for "
            f"{results['train_seconds'].value:,.0f} s"
        ),
        verdict=verdict(results, model.history) + ([DISCRETE] if recipe.get("estimator") else []),
        warnings=results.warnings,
        sections=[
            _samples(model, columns),
            *(score_sections(results, scored, closest) if scored else []),
            _reconstructions(model, shown, codes, columns),
            *([_interpolations(model, shown, codes, columns)] if len(shown) > 1 else []),
            _curves(model.history),
            _code_map(codes, shown.labels, model.held_out),
            _figures(results),
            recipe_section(recipe, "All that it takes to repeat this run."),
        ],
    ).write(path)


def _samples(model: Model, columns: int) -> Section:
    means, draws = model.sample(4 * columns), model.sample(columns, noise=True)
    return Section(
        "Samples",
        "New images, from codes drawn at random. They show the mean of each pixel. The strip "
        "below repeats the first row with the pixel noise that the model also draws.",
        [
            image_grid(np.stack(np.split(means, 4)), "Samples"),
            image_grid(draws[None], "Noisy samples"),
        ],
    )


def _reconstructions(model: Model, images: Images, codes: np.ndarray, columns: int) -> Section:
    columns = min(columns, len(images))
    count = min(2, len(images) // columns) * columns
    pairs = np.stack([images.pixels[:count], model.decode(codes[:count])])
    return Section(
        "Reconstructions",
        "Evaluation images, each above what the model makes of its code. What is lost here is "
        "what the code does not hold.",
        [
            image_grid(part, "Images and their reconstructions")
            for part in np.split(pairs, count // columns, axis=1)
        ],
    )


def _interpolations(model: Model, images: Images, codes: np.ndarray, columns: int) -> Section:
    rows = min(4, len(images) // 2)
    starts, ends = -np.arange(1, 2 * rows + 1).reshape(2, rows)
    along = np.linspace(0, 1, columns - 2)[None, :, None]
    path = (1 - along) * codes[starts, None] + along * codes[ends, None]
    between = model.decode(path.reshape(-1, codes.shape[1])).reshape(
        rows, -1, *images.pixels.shape[1:]
    )
    grid = np.concatenate([images.pixels[starts, None], between, images.pixels[ends, None]], axis=1)
    return Section(
        "Interpolations",
        "The ends of each row are real images. Between them, the model follows the straight line "
        "from one code to the other.",
        [image_grid(grid, "Interpolations")],
    )


def _curves(history: History) -> Section:
    epochs = [point["epoch"] for point in history.points]
    panels = {
        title: {
            part: [point[part][name] for point in history.points]
            for part in ("training", "validation")
        }
        for title, name in (("Negative ELBO (nats)", "negative_elbo"), ("Rate (nats)", "rate"))
    }
    return Section(
        "Learning curves",
        "The dotted line marks the weights that were kept: those best on the validation images. "
        "The training curve is an average since the point before, so it lags while the model "
        "improves. A validation curve that turns upward means overfitting.",
        [line_chart(epochs, "Epoch", panels, mark=epochs[history.best or 0])],
    )


def _code_map(codes: np.ndarray, labels: np.ndarray | None, stored: HeldOut) -> Section:
    whose = f"{len(codes):,} evaluation images"
    known, known_labels = stored.training_codes, stored.training_labels
    if len(codes) < FULL_MAP or (labels is None and known_labels is not None):
        whose += f" and {len(known):,} training images"
        if labels is not None or known_labels is not None:
            parts = (labels, codes), (known_labels, known)
            labels = np.concatenate(
                [np.full(len(of), "") if own is None else own for own, of in parts]
            )
        codes = np.concatenate([codes, known])
    points, method = _two_dimensions(codes)
    colours = "" if labels is None else " Colours are labels, which the model never saw."
    return Section(
        "Map of the codes",
        f"The codes of {whose}, {method}.{colours}",
        [scatter_chart(points, labels)],
    )


def _two_dimensions(codes: np.ndarray) -> tuple[np.ndarray, str]:
    if codes.shape[1] <= 2:
        return np.pad(codes, ((0, 0), (0, 2 - codes.shape[1]))), "as they are"
    centred = codes - codes.mean(axis=0)
    if len(np.unique(codes, axis=0)) < 50:
        left, singular, _ = np.linalg.svd(centred, full_matrices=False)
        projected = (left * singular)[:, :2]
        return _two_dimensions(projected)[0], "along their two main directions"
    from sklearn.manifold import TSNE  # Slow to import.

    layout = TSNE(perplexity=min(30, math.sqrt(len(codes))), max_iter=500, random_state=0)
    method = "laid out by t-SNE, which keeps neighbours together but distorts larger distances"
    return layout.fit_transform(centred), method


def _figures(results: Results) -> Section:
    recipe = results.recipe
    rows = [
        [name, results[name].digits, results[name].unit, meaning]
        for name, meaning in MEANINGS.items()
        if name in results
    ]
    return Section(
        "Figures",
        f"Means over {recipe['evaluated_images']:,} images, ± one standard error, which covers the "
        f"choice of images but not of seed. The likelihood took {recipe['nll_samples']:,} "
        f"importance samples for each of {recipe['nll_images']:,} images.",
        table=Table(["Figure", "Value", "Unit", "Meaning"], rows),
    )
