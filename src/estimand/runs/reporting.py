"""What goes into a run's report."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from estimand.data import Images
from estimand.estimate import Results
from estimand.report.charts import line_chart, scatter_chart
from estimand.report.page import Page, Section, Table, recipe_section
from estimand.report.pictures import image_grid
from estimand.representation.reporting import latent_sections, uncharted
from estimand.runs.families import family_of
from estimand.runs.held_out import MAP_POINTS, HeldOut
from estimand.runs.representation import traversals
from estimand.runs.settings import DISCRETE
from estimand.runs.verdict import verdict
from estimand.scores.reporting import score_sections
from estimand.training.history import History

FULL_MAP, SHOWN_CLASSES = 200, 30
DISCRETE_CODES = (
    "Its codes are discrete. Samples and figures use true draws of them; reconstructions, "
    "interpolations and the map use their probabilities."
)
FORMATS = {
    "compressed": "estimand compress",
    "png": "PNG",
    "webp": "WebP",
    "bz2": "bz2",
    "xz": "xz",
}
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
    "reconstruction_error": "The root mean square error of an image decoded from its code.",
    "classification_error": "The share of labelled images that it puts in the wrong class.",
    "cluster_error": "The share of labelled images unlike most others in their cluster.",
    "train_seconds": "Training time, with compilation, validation and checkpoints.",
}


class Model(Protocol):
    history: History
    held_out: HeldOut

    @property
    def classes(self) -> list[Any]: ...
    def sample(
        self, count: int, *, label: Any = None, seed: int = 0, noise: bool = False
    ) -> np.ndarray: ...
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
    judged = recipe.get("latent_metrics")
    traversable = recipe["model"] not in DISCRETE and len(shown) > 1
    Page(
        title=f"A model of {recipe['name']}",
        subtitle=(
            f"{recipe['model'].upper()} · {recipe['train_images']:,} training images · {size} "
            f"{'grey' if shown.pixels.shape[3] == 1 else 'colour'} · trained for "
            f"{results['train_seconds'].value:,.0f} s"
        ),
        verdict=verdict(results, model.history) + [DISCRETE_CODES] * (recipe["model"] in DISCRETE),
        warnings=results.warnings,
        sections=[
            _samples(model, columns, noisy="nll" in results),
            *([_by_class(model, columns)] if model.classes else []),
            *(score_sections(results, scored, closest) if scored else []),
            _reconstructions(model, shown, codes, columns),
            *([_interpolations(model, shown, codes, columns)] if len(shown) > 1 else []),
            _curves(model.history, family_of(recipe["model"]).curves),
            _code_map(codes, shown.labels, model.held_out, bool(recipe.get("classes"))),
            *([_manifold(model, codes, columns)] if codes.shape[1] == 2 else []),
            *([traversals(model.decode, codes, columns)] if traversable else []),
            *(latent_sections(results, judged) if judged else []),
            *([_compression(results)] if "compressed_images" in recipe else []),
            _figures(results),
            recipe_section(
                recipe | {"latent_metrics": judged and uncharted(judged)},
                "All that it takes to repeat this run.",
            ),
        ],
    ).write(path)


def _samples(model: Model, columns: int, noisy: bool) -> Section:
    text = "New images, from codes drawn at random."
    pictures = [image_grid(np.stack(np.split(model.sample(4 * columns), 4)), "Samples")]
    if noisy:
        text += (
            " They show the mean of each pixel. The strip below repeats the first row with the "
            "pixel noise that the model also draws."
        )
        pictures.append(image_grid(model.sample(columns, noise=True)[None], "Noisy samples"))
    return Section("Samples", text, pictures)


def _by_class(model: Model, columns: int) -> Section:
    shown = model.classes[:SHOWN_CLASSES]
    grid = np.stack([model.sample(columns, label=label, seed=1) for label in shown])
    return Section(
        "Samples by class",
        f"A row for each of these, from the top: {', '.join(map(str, shown))}.",
        [image_grid(grid, "Samples by class")],
    )


def _manifold(model: Model, codes: np.ndarray, columns: int) -> Section:
    known = np.concatenate([codes, model.held_out.training_codes])
    low, high = np.quantile(known, [0.02, 0.98], axis=0)
    across, up = np.linspace(low, high, columns).T
    images = model.decode(np.stack(np.meshgrid(across, up[::-1]), axis=-1).reshape(-1, 2))
    return Section(
        "The decoded plane",
        "The image at each point of an even grid over the map above.",
        [image_grid(np.stack(np.split(images, columns)), "The decoded plane")],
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


def _curves(history: History, curves: Mapping[str, Mapping[str, tuple[str, str]]]) -> Section:
    epochs = [point["epoch"] for point in history.points]
    panels = {
        title: {
            line: [point[part][name] for point in history.points]
            for line, (part, name) in lines.items()
        }
        for title, lines in curves.items()
    }
    return Section(
        "Learning curves",
        "The dotted line marks the weights that were kept: those best on the validation images. "
        "A curve from training is an average since the point before, so it lags while the model "
        "improves.",
        [line_chart(epochs, "Epoch", panels, mark=epochs[history.best or 0])],
    )


def _code_map(
    codes: np.ndarray, labels: np.ndarray | None, stored: HeldOut, taught: bool
) -> Section:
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
    colours = (
        ""
        if labels is None
        else f" Colours are labels{'' if taught else ', which the model never saw'}."
    )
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


def _compression(results: Results) -> Section:
    rows = [[name, results[f"{kind}_bits_per_dim"].digits] for kind, name in FORMATS.items()]
    return Section(
        "Lossless compression",
        f"The size of real files of {results.recipe['compressed_images']:,} evaluation images. PNG "
        "and WebP take a file for each image, and the others one for all. The model's own weights "
        "are not counted, and its fixed start-up cost weighs less on more images.",
        table=Table(["Format", "Bits for each pixel value"], rows),
    )


def _figures(results: Results) -> Section:
    recipe = results.recipe
    rows = [
        [name, results[name].digits, results[name].unit, meaning]
        for name, meaning in MEANINGS.items()
        if name in results
    ]
    text = "± one standard error, which covers the choice of images but not of seed. "
    text += recipe.get("left_out") or (
        f"Means over {recipe['evaluated_images']:,} images. The likelihood took "
        f"{recipe['nll_samples']:,} importance samples for each of {recipe['nll_images']:,} images."
    )
    return Section("Figures", text, table=Table(["Figure", "Value", "Unit", "Meaning"], rows))
