"""The figures of a score, from the features of two sets, in the order that they are shown."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.estimate import Estimate, Results
from estimand.metrics.classes import SPLITS, inception_score
from estimand.metrics.copying import Copies
from estimand.metrics.features.network import FeatureNetwork
from estimand.metrics.samples import compare_features
from estimand.scores.sets import Vectors
from estimand.scores.verdict import sample_warnings, set_warnings

MEANINGS = {
    "frechet": "How far apart Gaussians fitted to the two sets are. Lower is better.",
    "frechet_extrapolated": "The same for endless sets: without the bias of a finite number.",
    "kernel": "A distance that assumes no Gaussian and has no bias. 0 is perfect.",
    "inception_score": "How many classes the samples clearly show.",
    "precision": "The share of samples that lie among the real images.",
    "recall": "The share of real images that lie among the samples.",
    "density": "Precision that outliers cannot inflate. Well above 1 means too typical.",
    "coverage": "The share of real images that have a sample close by.",
    "copied": "The share of samples that are near-duplicates of a training image.",
    "exact_copies": "How many have the very same thumbnail, or features, as a training image.",
}


def score_vectors(
    real: Vectors, generated: Vectors, network: FeatureNetwork | None, quick: bool, seed: int
) -> Results:
    figures = compare_features(
        real.features, generated.features, real.labels, quick=quick, seed=seed
    )
    (n, width), m = real.features.shape, len(generated.features)
    recipe: dict[str, Any] = {"network": "own" if network else "ready-made features"}
    recipe |= network.recipe if network else {}
    if network and network.classify:
        figures["inception_score"] = inception_score(network.classify(generated.features))
        if not quick:  # In parts of the same size, since small parts score lower.
            splits = max(1, round(n / m * min(SPLITS, m // 2)))
            floor = inception_score(network.classify(real.features), splits)
            figures["inception_score_floor"] = floor
    for name, unit in recipe.get("published_as", {}).items():
        figures[name] = replace(figures[name], unit=unit)
    recipe |= {"width": width, "real_count": n, "generated_count": m, "quick": quick, "seed": seed}
    notes = [*set_warnings(figures, real.features, generated.features), *sample_warnings(figures)]
    return Results(in_order(figures), recipe, [*notes, *real.warnings, *generated.warnings])


def copy_figures(copies: Copies) -> dict[str, Estimate]:
    exact = Estimate(int(np.sum(copies.ratios == 0)), None, "samples")
    return {"copied": copies.share, "copied_floor": copies.floor, "exact_copies": exact}


def closest_pairs(copies: Copies, generated: np.ndarray, train: np.ndarray) -> np.ndarray:
    """The most suspect samples and their nearest training images: (2, few, height, ...)."""
    rows = copies.closest(10)
    return np.stack([generated[rows], train[copies.nearest[rows]]])


def in_order(figures: Mapping[str, Estimate]) -> dict[str, Estimate]:
    names = [name + ending for name in MEANINGS for ending in ("", "_floor")]
    return {name: figures[name] for name in names if name in figures} | dict(figures)
