"""`score`: how near a set of generated images comes to a set of real ones."""

import os
from dataclasses import replace
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from estimand.data import Images, ImageSource
from estimand.data.load import LabelSource, source_name
from estimand.data.preparation import Request
from estimand.errors import InputError, check_seed
from estimand.estimate import Results
from estimand.metrics.copying import Copies, copied_features, copied_images
from estimand.scores.extraction import Extractor, Features
from estimand.scores.figures import closest_pairs, copy_figures, in_order, score_vectors
from estimand.scores.sets import Vectors, open_set, shaped
from estimand.scores.verdict import copy_warnings
from estimand.storage.files import report_path

LEAKED = 0.01
KINDS = {Images: "images", Vectors: "a two-dimensional array, which is read as features"}
Kind = TypeVar("Kind", Images, Vectors)


def score(
    real: ImageSource,
    generated: ImageSource,
    *,
    train: ImageSource | None = None,
    features: Features | None = None,
    weights: str | os.PathLike[str] | None = None,
    sha256: str | None = None,
    resize: str | None = None,
    labels: LabelSource | None = None,
    size: int | tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    real_range: tuple[float, float] | None = None,
    quick: bool = False,
    seed: int = 0,
    cache: bool = True,
    report: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Frechet and kernel distances, precision, recall, density, coverage, and more.

    Args:
        real: Images that the model never saw, in any form that `load_images` reads, or a
            two-dimensional array of ready-made features. Files are taken at their own size.
        generated: The model's samples, in the same form.
        train: What the model learnt from, to look for copies in.
        features: "dinov2-small" (the default), "dinov2-base", "dinov2-large", "inception",
            "local", a `FeatureNetwork`, or a function from uint8 images of shape
            (n, height, width, channels) to (n, width).
        weights: DINOv2's folder or Inception's file, in place of a download.
        sha256: The hash of Inception `weights` that are not the published ones.
        resize: For Inception: "torch-fidelity" (the default) or "clean-fid".
        labels: The real set's, for coverage by class.
        size: Scale and crop both sets to this first, as `train` does.
        value_range: The generated set's black and white, where the data leaves them in doubt.
        real_range: The same for the real and training sets.
        quick: Leave out the floors, and the Frechet distance's error and extrapolation.
        cache: Whether to keep a pretrained network's features on disk, and look there first.
        report: An HTML file to write.

    Raises:
        InputError: A set or a setting is wrong, or the weights cannot be had.
    """
    check_seed(seed)
    page, quick, seed = report_path(report), bool(quick), int(seed)
    extractor = Extractor(features, weights, sha256, resize, cache)
    copies, pairs, notes = None, None, list[str]()
    pixels: dict[str, np.ndarray] = {}
    reading: dict[str, Any] = {}
    with (
        open_set("real", real, Request(size, real_range), labels) as ours,
        open_set("generated", generated, Request(size, value_range)) as other,
    ):
        if isinstance(ours, Images):
            theirs = _of_same_kind(ours, "generated", other)
            if train is not None:  # First, so that a mistake in it comes before the long wait.
                copies, pairs, notes = _copies_among_images(ours, theirs, train, real_range)
            pixels = {"Generated images": theirs.pixels, "Real images": ours.pixels}
            reading = {"size": np.asarray(size).tolist()} | _ranges(real=ours, generated=theirs)
            results = score_vectors(*extractor(ours, theirs, progress), quick, seed)
        else:
            vectors = _of_same_kind(ours, "generated", other)
            copies = None if train is None else _copies_among_features(ours, vectors, train)
            results = score_vectors(ours, vectors, None, quick, seed)
            if any(x is not None for x in (features, weights, size, value_range, real_range)):
                notes = ["The sets are ready-made features: no network, size or range was used."]

    recipe = {"real": source_name(real), "generated": source_name(generated)} | results.recipe
    recipe |= reading | {"estimand": version("estimand")}
    figures = results.figures
    if train is not None and copies is not None:
        figures = in_order(figures | copy_figures(copies))
        recipe |= {"train": source_name(train), "copy_threshold": copies.threshold}
        if copies.leaked > LEAKED:
            notes.append(
                f"{copies.leaked:.0%} of the real images are near-duplicates of training images, "
                "so a model that copies would score well. They played no part in the threshold."
            )
    results = Results(
        figures,
        recipe,
        [*copy_warnings(figures, results.recipe["generated_count"]), *results.warnings, *notes],
    )
    if page:
        from estimand.scores.reporting import write_report

        write_report(page, results, pixels, pairs)
    return results


def _ranges(**sets: Images) -> dict[str, str]:
    spans = {role: images.preparation.value_range or "0 to 255" for role, images in sets.items()}
    return {f"{role}_range": str(span) for role, span in spans.items()}


def _copies_among_images(
    real: Images, generated: Images, source: ImageSource, value_range: tuple[float, float] | None
) -> tuple[Copies, np.ndarray, list[str]]:
    """What was found, the closest pairs, and notes on the training set."""
    # The training images are read as the generator most likely saw them: in its own shape.
    like = replace(generated.preparation, value_range=None)
    with open_set("training", source, Request(None, value_range, like)) as found:
        train = _of_same_kind(real, "training", found)
        fresh = shaped(real, generated.pixels.shape[1:]).pixels
        copies = copied_images(fresh, generated.pixels, train.pixels)
        pairs = closest_pairs(copies, generated.pixels, train.pixels)
        return copies, pairs, train.brief_warnings("Training set: ")


def _copies_among_features(real: Vectors, generated: Vectors, source: ImageSource) -> Copies:
    with open_set("training", source, Request()) as found:
        train = _of_same_kind(real, "training", found)
        return copied_features(real.features, generated.features, train.features)


def _of_same_kind(real: Kind, role: str, other: Images | Vectors) -> Kind:
    if isinstance(other, type(real)):
        return other
    raise InputError(
        f"The real set is {KINDS[type(real)]}, but the {role} set is {KINDS[type(other)]}. Give "
        "images for both, or features for both. Flattened images need their height and width back."
    )
