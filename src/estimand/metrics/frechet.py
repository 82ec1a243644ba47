"""The Frechet distance between Gaussians fitted to two sets of features (Heusel et al., 2017)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimand.estimate import Estimate
from estimand.metrics.vectors import checked_pair, side_by_side

BLOCK_ROWS, ERROR_ROWS = 4096, 2500
JITTER = 1e-10  # Of each variance. It lets a singular covariance be factored.


class Gaussian(NamedTuple):
    mean: np.ndarray
    root: np.ndarray  # root.T @ root is the covariance. It has no more rows than the data.

    @classmethod
    def of(cls, features: np.ndarray, rows: np.ndarray | None = None) -> "Gaussian":
        """In float64, with the unbiased covariance."""
        rows = np.arange(len(features)) if rows is None else np.sort(rows)
        count, width = len(rows), features.shape[1]
        sums = [part.sum(axis=0, dtype=float) for part in _few_at_a_time(features, rows)]
        mean = np.sum(sums, axis=0) / count
        if count <= width:
            return cls(mean, (features[rows] - mean) / math.sqrt(count - 1))
        # Fresh memory costs as much as the arithmetic that fills it, so these are used again.
        covariance, product = np.zeros((2, width, width))
        room = np.empty((min(count, BLOCK_ROWS), width))
        for block in np.array_split(rows, math.ceil(count / BLOCK_ROWS)):
            end = 0
            for part in _few_at_a_time(features, block):
                np.subtract(part, mean, out=room[end : (end := end + len(part))])
            covariance += np.matmul(room[:end].T, room[:end], out=product)
        covariance /= count - 1
        np.fill_diagonal(covariance, covariance.diagonal() * (1 + JITTER) + 1e-200)
        return cls(mean, np.linalg.cholesky(covariance.T).T)


def _few_at_a_time(features: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (features[rows[at : at + 128]] for at in range(0, len(rows), 128))


def frechet_distance(
    real: ArrayLike, generated: ArrayLike, *, error: bool = True, seed: int = 0
) -> Estimate:
    """The squared distance, as it is published. It is too high on average, by less as n grows.

    The standard error is over fresh draws of both sets, and says nothing of that bias.
    """
    real, generated = checked_pair(real, generated)
    if error:
        return with_noise(real, generated, seed)[0]
    return Estimate(between(*side_by_side(Gaussian.of, (real, generated))))


def between(first: Gaussian, second: Gaussian) -> float:
    """The trace of the root of the covariances' product is a sum of singular values."""
    cross = first.root @ second.root.T
    cross = cross if len(cross) <= cross.shape[1] else cross.T
    return _distance(first, second, np.sqrt(np.linalg.eigvalsh(cross @ cross.T).clip(0)))


def _distance(first: Gaussian, second: Gaussian, singular: np.ndarray) -> float:
    spread = sum(np.linalg.norm(gaussian.root) ** 2 for gaussian in (first, second))
    shapes = spread - 2 * singular.sum()
    resolved = shapes > 1e-12 * spread + 1e-180
    return float(np.sum((first.mean - second.mean) ** 2) + (shapes if resolved else 0))


def with_noise(x: np.ndarray, y: np.ndarray, seed: int) -> tuple[Estimate, float]:
    """The distance, and the part of its variance that is of second order.

    The error comes from each row's influence, through the optimal map between the Gaussians.
    """
    x, y = sorted((x, y), key=len)
    first, second = side_by_side(Gaussian.of, (x, y))
    cross = first.root @ second.root.T
    squares, left = np.linalg.eigh(cross @ cross.T)
    value = _distance(first, second, np.sqrt(squares.clip(0)))
    kept = squares > max(1e-14 * squares[-1], 1e-250)
    singular, left = np.sqrt(squares[kept]), left[:, kept]
    # Each Gaussian's rows are measured along the other's share of the singular vectors.
    theirs = (left.T @ cross / singular[:, None]) @ second.root, left.T @ first.root
    rng = np.random.default_rng([seed, 2])
    chosen = [np.sort(rng.permutation(len(features))[:ERROR_ROWS]) for features in (x, y)]

    def variance(side: int) -> float:
        features, own, other = ((x, first, second), (y, second, first))[side]
        centred = features[chosen[side]] - own.mean
        influence = (
            centred @ (2 * (own.mean - other.mean))
            + np.vecdot(centred, centred)
            - (centred @ theirs[side].T) ** 2 @ (1 / singular)
        )
        return float(influence.var(ddof=1)) / len(features)

    linear = sum(side_by_side(variance, (0, 1)))
    # Influences count the noise of second order twice. It is all the noise when the sets agree.
    harmonic = np.outer(singular, singular) / np.add.outer(singular, singular)
    quadratic = (1 / len(x) + 1 / len(y)) ** 2 * (2 * singular @ singular + np.sum(harmonic**2))
    quadratic = min(quadratic, linear / 2)
    return Estimate(value, math.sqrt(linear - quadratic)), quadratic
