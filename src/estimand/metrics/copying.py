"""Which samples are near-duplicates of training images.

A copy is much nearer to one training image than to the next few, and a fresh image is not
(Carlini et al., 2023). How much nearer counts as a copy is set on real images that are fresh.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimand.data.images import blocks, content_hashes
from estimand.errors import InputError
from estimand.estimate import Estimate
from estimand.metrics.features.resizing import area_weights
from estimand.metrics.pairs import smallest
from estimand.metrics.vectors import check_same_width, checked, checked_pair, side_by_side

THUMBNAIL, FAINT = 16, 2.0  # Its side; and the contrast, in grey levels, that is not enlarged.
NEIGHBOUR = 5
PLAIN_COPY = 0.4  # Of the usual ratio. Under this, a real image is not taken to be fresh.
ACCUSED, TOLERATED = 0.01, 0.02  # Of fresh images: the aim, and what 1 run in 100 may exceed.
FEW_TO_CALIBRATE, MANY_TO_CALIBRATE, LEAST_TO_TRAIN = 500, 3000, 10
QUERIES, CANDIDATES = 512, 4096


class Copies(NamedTuple):
    """With a row for each sample."""

    share: Estimate
    floor: Estimate  # The share of fresh images that would be accused.
    threshold: float
    ratios: np.ndarray  # The distance to the nearest training image, over that to the fifth.
    nearest: np.ndarray  # That training image's position.
    leaked: float  # The share of the real images that are near-duplicates of training images.

    def closest(self, count: int) -> np.ndarray:
        """The positions of the most suspect samples."""
        return np.argsort(self.ratios, kind="stable")[:count]


def copied_features(real: ArrayLike, generated: ArrayLike, train: ArrayLike) -> Copies:
    """By the distances between feature vectors."""
    real, generated = checked_pair(real, generated)
    check_same_width(real, "training", train := checked("training", train))
    centre = train[:: max(1, len(train) // 1000)].mean(axis=0, dtype=float)
    return _copies(real, generated, train, lambda rows: [(rows - centre).astype(np.float32)])


def copied_images(
    real: np.ndarray, generated: np.ndarray, train: np.ndarray, rows: np.ndarray | None = None
) -> Copies:
    """By thumbnails of uint8 images of one shape, mirrored or not, at any brightness and contrast.

    Only these `rows` of `train` count, if given.
    """
    height, width, channels = real.shape[1:]
    down, across = (area_weights(side, min(side, THUMBNAIL)) for side in (height, width))
    across = np.kron(across, np.eye(channels, dtype=np.float32)).T

    def views(pixels: np.ndarray) -> list[np.ndarray]:
        parts = [down @ block.reshape(len(block), height, -1) for block in blocks(pixels)]
        small = (np.concatenate(parts).reshape(-1, len(across)) @ across).reshape(len(pixels), -1)
        # Each channel apart, or a blank sample would copy any picture with its colour cast.
        by_channel = small.reshape(len(small), -1, channels)
        by_channel -= by_channel.mean(axis=1, keepdims=True)
        small /= np.sqrt(np.mean(small**2, axis=1, keepdims=True) + FAINT**2)
        mirrored = small.reshape(len(small), len(down), -1, channels)[:, :, ::-1]
        return [small, mirrored.reshape(small.shape)]

    return _copies(real, generated, train, views, rows)


def _copies(
    real: np.ndarray,
    generated: np.ndarray,
    train: np.ndarray,
    views: Callable[[np.ndarray], list[np.ndarray]],
    rows: np.ndarray | None = None,
) -> Copies:
    rows = np.arange(len(train)) if rows is None else rows
    rows = np.sort(rows[np.unique(content_hashes(train)[rows], return_index=True)[1]])
    if len(rows) < LEAST_TO_TRAIN:
        raise InputError(
            f"Looking for copies takes {LEAST_TO_TRAIN} or more different training images; got "
            f"{len(rows)}. Give the whole training set, or none."
        )
    # A training image is as good as a fresh one once it is not compared with itself.
    rng = np.random.default_rng(0)
    fresh = real[np.sort(rng.permutation(len(real))[:MANY_TO_CALIBRATE])]
    fresh = fresh[np.unique(content_hashes(fresh), return_index=True)[1]]
    lent = train[np.sort(rng.permutation(rows)[:FEW_TO_CALIBRATE])]
    distances, nearest = _search([fresh, lent, generated], train, rows, views)
    given, own, unknown = np.split(distances, np.cumsum([len(fresh), len(lent)]))
    # The floor on the divisor catches a copy of an image that has near-duplicates of its own.
    least = np.median(own[:, -1]) / 3 or 1.0
    real_ratios, own_ratios, ratios = (
        d[:, 0] / d[:, NEIGHBOUR - 1].clip(least) for d in (given, own[:, 1:], unknown)
    )
    # Near-duplicates among the calibrating images would pull the threshold under every copy.
    plain = PLAIN_COPY * np.median(own_ratios)
    calibration = real_ratios[real_ratios > plain]
    leaked = 1 - len(calibration) / len(fresh)
    if len(calibration) < FEW_TO_CALIBRATE:
        calibration = np.append(calibration, own_ratios[own_ratios >= plain])
    rank, count = _safe_rank(len(calibration)), len(calibration)
    threshold = float(np.sort(calibration)[rank - 1])
    accused = rank / (count + 1)
    floor = Estimate(accused, math.sqrt(accused * (1 - accused) / (count + 2)))
    share = float(np.mean((ratios < threshold) | (ratios == 0)))
    # The threshold is uncertain too, which moves the samples that are not copies.
    error = math.hypot(
        math.sqrt(share * (1 - share) / len(ratios)), (1 - share) * (floor.stderr or 0)
    )
    return Copies(Estimate(share, error), floor, threshold, ratios, nearest[-len(ratios) :], leaked)


def _safe_rank(count: int) -> int:
    """Which of `count` fresh images, from the most suspect on, sets the threshold."""
    from scipy.special import bdtr

    ranks = np.arange(1, max(1, int(ACCUSED * count)) + 1)
    return max(1, int(np.sum(bdtr(ranks - 1, count, TOLERATED) <= 0.01)))


def _search(
    queries: list[np.ndarray],
    train: np.ndarray,
    rows: np.ndarray,
    views: Callable[[np.ndarray], list[np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """The distances from each query to its nearest few of `train[rows]`, and which is nearest."""
    asked = [
        views(part[at : at + QUERIES]) for part in queries for at in range(0, len(part), QUERIES)
    ]
    keep, size = NEIGHBOUR + 1, min(CANDIDATES, max(256, len(rows) // 8))

    def among(start: int) -> tuple[np.ndarray, np.ndarray]:
        candidates = views(train[rows[start : start + size]])[0]
        half_norms, least, which = np.vecdot(candidates, candidates) / 2, [], []
        for block in asked:
            products = np.maximum.reduce([view @ candidates.T for view in block])
            distances = np.subtract(half_norms, products, out=products)
            least.append(smallest(distances, keep) + np.vecdot(block[0], block[0])[:, None] / 2)
            which.append(at := distances.argmin(axis=1))
            # The products round too coarsely to tell an exact copy from a close one.
            gaps = [np.sum((view - candidates[at]) ** 2, axis=1) / 2 for view in block]
            least[-1][:, 0] = np.minimum.reduce(gaps)
        return np.concatenate(least), rows[start + np.concatenate(which)]

    found = side_by_side(among, range(0, len(rows), size))
    best, nearest = next(found)
    for least, which in found:
        nearest = np.where(least[:, 0] < best[:, 0], which, nearest)
        best = smallest(np.hstack([best, least]), keep)
    distances = np.sqrt(best.clip(0))
    return np.where(distances > 1e-4 * np.median(distances[:, -1]), distances, 0), nearest
