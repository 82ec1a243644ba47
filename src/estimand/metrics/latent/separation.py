"""How many groups of points stand apart from one another.

k-means cuts the points into far too many pieces. The least separated pair is then joined, again and
again, until every pair is further apart than two parts of one cloud can be. Separation is the
distance between two means, in standard deviations along Fisher's discriminant. The halves of a
Gaussian are 2.65 apart, and those of a uniform cloud 3.46.
"""

import numpy as np

from estimand.estimate import Estimate
from estimand.metrics.latent.clustering import k_means

MOST_PIECES, PIECE_ROWS = 64, 12
FEW_PIECES, SMALL_PIECE_ROWS = 20, 5
DISCRETE_VALUES = 16
LEAST_ROWS, LEAST_SHARE = 5, 0.005  # A smaller group is taken for outliers.
APART, DOUBT = 3.7, 4.0  # The second is divided by the root of the smaller group's size.
REPEATS, KEPT_SHARE = 5, 0.9


def separated_groups(points: np.ndarray, seed: int) -> Estimate:
    """The median over a few subsamples, and their standard deviation."""
    rng, kept = np.random.default_rng(seed), round(KEPT_SHARE * len(points))
    counts = [_count(rng.permutation(points)[:kept], seed) for _ in range(REPEATS)]
    scales = points.std(axis=0)
    if max(counts) == 1 and scales.max() > 3 * scales.min() > 0:  # One wide column can hide them.
        counts = [_count(rng.permutation(points)[:kept] / scales, seed) for _ in range(REPEATS)]
    return Estimate(int(np.median(counts)), float(np.std(counts, ddof=1)))


def most_groups(rows: int) -> int:
    return max(min(FEW_PIECES, rows // SMALL_PIECE_ROWS), min(MOST_PIECES, rows // PIECE_ROWS))


def dithered(points: np.ndarray, seed: int) -> np.ndarray:
    """Discrete codes, spread over their cells: else each single bit would part two groups."""
    levels = [np.unique(column) for column in points.T]
    if max(map(len, levels)) > DISCRETE_VALUES or len(np.unique(points, axis=0)) <= MOST_PIECES:
        return points
    steps = np.array([np.diff(own).min() if len(own) > 1 else 0 for own in levels])
    return points + steps * np.random.default_rng(seed).uniform(-0.5, 0.5, points.shape)


def _count(points: np.ndarray, seed: int) -> int:
    pieces = min(most_groups(len(points)), len(np.unique(points, axis=0)))
    labels = k_means(points, pieces, seed, restarts=1).labels_
    groups = [own for at in range(pieces) if len(own := points[labels == at]) > 2]
    if len(groups) < 2:
        return 1
    sizes, means, spreads = map(np.array, zip(*map(_moments, groups), strict=True))
    margins = np.full((len(groups), len(groups)), np.inf)
    for at in range(1, len(groups)):
        margins[at, :at] = _margins(sizes, means, spreads, at, np.arange(at))
    while margins.min() < 0:
        kept, gone = divmod(int(margins.argmin()), len(groups))
        groups[kept], sizes[gone] = np.concatenate([groups[kept], groups[gone]]), 0
        sizes[kept], means[kept], spreads[kept] = _moments(groups[kept])
        margins[[kept, gone]] = margins[:, [kept, gone]] = np.inf
        others = np.setdiff1d(np.flatnonzero(sizes), kept)
        margins[kept, others] = _margins(sizes, means, spreads, kept, others)
    return max(1, int(np.sum(sizes >= max(LEAST_ROWS, LEAST_SHARE * len(points)))))


def _moments(points: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    return len(points), points.mean(axis=0), np.atleast_2d(np.cov(points.T))


def _margins(
    sizes: np.ndarray, means: np.ndarray, spreads: np.ndarray, one: int, others: np.ndarray
) -> np.ndarray:
    """By how much the separation of one group from each of some others passes the threshold."""
    width, gaps = means.shape[1], means[others] - means[one]
    pooled, noise = (spreads[others] + spreads[one]) / 2, 1 / sizes[others] + 1 / sizes[one]
    # Few points in many dimensions always leave a thin direction, and their means are noisy.
    ridge = np.trace(pooled, axis1=1, axis2=2) * noise / 4 + 1e-12 * np.sum(gaps**2, axis=1)
    pooled += (ridge + 1e-300)[:, None, None] * np.eye(width)
    squares = np.sum(gaps * np.linalg.solve(pooled, gaps[..., None])[..., 0], axis=1)
    doubt = DOUBT / np.sqrt(np.minimum(sizes[others], sizes[one]))
    return np.sqrt(np.maximum(0, squares - width * noise)) - APART - doubt
