"""Four measures of k-means at each k that need no labels, from the same fits on random halves."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr, softmax
from sklearn.metrics import silhouette_score

from estimand.estimate import Estimate
from estimand.metrics.latent.clustering import best_match, k_means

SPLITS, RESTARTS, RANDOM_LABELLINGS = 4, 2, 8
Curves = dict[str, dict[int, Estimate]]


def validation_curves(points: np.ndarray, most: int, seed: int) -> Curves:
    """Each measure for up to `most` clusters. Only the gap has a value for one cluster."""
    rng = np.random.default_rng(seed)
    splits = [_on_halves(points, most, rng) for _ in range(SPLITS)]
    curves: Curves = {}
    for name, k in splits[0]:
        values = np.array([split[name, k] for split in splits])
        # The splits share their points, so their mean is little surer than any one of them.
        error = float(values.std(ddof=1)) * math.sqrt(1 + 1 / SPLITS)
        curves.setdefault(name, {})[k] = Estimate(float(values.mean()), error)
    return curves


def choices(curves: Curves) -> dict[str, int]:
    """The number of clusters that each measure would choose on its own."""
    stability, capacity, gap = curves["instability"], curves["capacity"], curves["gap"]
    least, most = min(map(float, stability.values())), max(capacity.values(), key=float)

    def floor(figure: Estimate) -> float:
        return figure.value - (figure.stderr or 0)

    return {
        "stability": max(k for k, own in stability.items() if own.value <= least + 0.01),
        "capacity": min(k for k, own in capacity.items() if own.value >= floor(most) - 0.01),
        "gap": next(
            k for k, own in gap.items() if k + 1 not in gap or own.value >= floor(gap[k + 1])
        ),
        "silhouette": max(curves["silhouette"], key=lambda k: curves["silhouette"][k].value),
    }


def _on_halves(points: np.ndarray, most: int, rng: np.random.Generator) -> dict[Any, float]:
    first, second = np.array_split(rng.permutation(points), 2)
    twins, within = second[cdist(first, second).argmin(axis=1)], cdist(first, first)
    noise, floor = _uniform_like(first, rng), 1e-9 * float(points.var()) * len(first)
    found = {}
    for k in range(1, most + 1):
        own, null = (k_means(x, k, int(rng.integers(2**32)), RESTARTS) for x in (first, noise))
        found["gap", k] = math.log((null.inertia_ + floor) / (own.inertia_ + floor))
        if k > 1:
            other = k_means(second, k, int(rng.integers(2**32)), RESTARTS).cluster_centers_
            carried, labels = cdist(first, other).argmin(axis=1), own.labels_
            match = best_match(labels, carried, k)
            found["instability", k] = np.mean(match[labels] != carried) / _chance(
                len(first), k, rng
            )
            costs = (
                cdist(*x, "sqeuclidean")
                for x in ((first, own.cluster_centers_), (twins, other[match]))
            )
            found["capacity", k] = _capacity(*costs)
            found["silhouette", k] = (
                silhouette_score(within, labels, metric="precomputed") if np.ptp(labels) else 0
            )
    return found


def _uniform_like(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The gap statistic's reference (Tibshirani et al., 2001): a box along the principal axes."""
    centred = points - points.mean(axis=0)
    turned = centred @ np.linalg.eigh(centred.T @ centred)[1]
    return rng.uniform(turned.min(axis=0), turned.max(axis=0), turned.shape)


def _chance(rows: int, k: int, rng: np.random.Generator) -> float:
    """How far two random labellings disagree: the unit of instability (Lange et al., 2004)."""
    pairs = rng.integers(k, size=(RANDOM_LABELLINGS, 2, rows))
    return float(np.mean([best_match(one, other, k)[one] != other for one, other in pairs]))


def _capacity(own: np.ndarray, other: np.ndarray) -> float:
    """Bits a point that carry from one half's clustering to the other's (Buhmann, 2010).

    Each half's costs, of shape (points, k), make soft assignments at the best common temperature.
    """
    entropy = entr(np.bincount(own.argmin(axis=1)) / len(own)).sum()
    scale = float((own.max(axis=1) - own.min(axis=1)).mean()) or 1.0
    overlaps = (
        np.sum(softmax(-cold * own, axis=1) * softmax(-cold * other, axis=1), axis=1)
        for cold in np.geomspace(1, 1000, 10) / scale
    )
    return max(0.0, entropy + max(np.log(x + 1e-300).mean() for x in overlaps)) / math.log(2)
