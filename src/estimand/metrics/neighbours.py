"""Precision and recall (Kynkaanniemi et al., 2019), density and coverage (Naeem et al., 2020).

Each draws a ball round every point of one set, out to its third or fifth neighbour, and asks
which points of the other set fall inside.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimand.estimate import Estimate
from estimand.metrics.pairs import (
    NEIGHBOURS,
    Balls,
    Hits,
    Pairs,
    Points,
    distances_between,
    survey_pairs,
)
from estimand.metrics.vectors import checked_labels, checked_pair, side_by_side

NAMES = ("precision", "recall", "density", "coverage")
HALVINGS, HALVED_ROWS, FEW_ROWS, LISTED = 32, 1200, 128, 32


def neighbour_metrics(
    real: ArrayLike, generated: ArrayLike, labels: ArrayLike | None = None, *, seed: int = 0
) -> dict[str, Estimate]:
    """The four by name, and with the real set's `labels`, "coverage[label]" for each class.

    Precision and density judge the generated points by the real balls: are they realistic?
    Recall and coverage judge how much of the real set they reach.
    """
    real, generated = checked_pair(real, generated)
    labels = checked_labels(labels, len(real))
    return from_pairs(survey_pairs(real, generated, seed), labels, seed)


def from_pairs(pairs: Pairs, labels: np.ndarray | None, seed: int) -> dict[str, Estimate]:
    scores = _scores(pairs.hits, pairs.nearest[0].shape[1])
    effects = _design_effects(pairs, np.random.default_rng([seed, 1]))
    figures = dict(zip(NAMES, map(_mean, scores, effects), strict=True))
    if labels is not None:
        labels = labels[pairs.real.order]
        for label in np.unique(labels[labels != ""]):
            figures[f"coverage[{label}]"] = _mean(scores[-1][labels == label], effects[-1])
    return figures


def perfect_coverage(real_count: int, generated_count: int) -> float:
    """The mean coverage of two sets of these sizes from one continuous distribution."""
    steps = np.arange(1, min(NEIGHBOURS, real_count - 1) + 1)
    return float(1 - np.prod((real_count - steps) / (real_count + generated_count - steps)))


def _scores(hits: Hits, neighbours: int) -> list[np.ndarray]:
    """For each metric, the values of which it is the mean."""
    return [hits.precise > 0, hits.recalled > 0, hits.dense / neighbours, hits.covered > 0]


def _mean(scores: np.ndarray, effect: float) -> Estimate:
    return Estimate(float(scores.mean()), math.sqrt(effect * _independent_variance(scores)))


def _independent_variance(scores: np.ndarray) -> float:
    """Of their mean. With one more 0 and 1, so that a share of none or all is not certain."""
    return float(np.append(scores, [0, 1]).var()) / len(scores)


class _Neighbourhood(NamedTuple):
    """Enough of each point's neighbours to find its ball within any random half of the set."""

    points: Points
    rows: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, points: Points) -> "_Neighbourhood":
        distances = distances_between(points, points)
        np.fill_diagonal(distances, np.inf)
        listed = min(LISTED, len(distances) - 1)
        rows = np.argpartition(distances, listed - 1, axis=1)[:, :listed]
        return cls(points, rows, np.take_along_axis(distances, rows, axis=1))

    def balls(self, half: np.ndarray) -> Balls:
        distances = self.distances[half]
        present = np.where(half[self.rows[half]], distances, distances.max(axis=1, keepdims=True))
        nearest = np.sort(present, axis=1)[:, : min(NEIGHBOURS, len(present) - 1)]
        return self.points.take(half).balls(nearest)


def _design_effects(pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
    """How many times more each metric varies than a mean of independent values would.

    The balls are random too, and one large ball can hold many points. Two disjoint halves of
    both sets are independent draws, so their difference shows all of that. Large sets lend a part.
    """
    counts = np.array([len(pairs.real.order), len(pairs.generated.order)])
    if counts.min() < 4:
        return np.ones(len(NAMES))
    used = np.minimum(counts, np.maximum(FEW_ROWS, counts * HALVED_ROWS // counts.max()))
    x, y = pairs.real.take(slice(used[0])), pairs.generated.take(slice(used[1]))
    real, generated = side_by_side(_Neighbourhood.of, (x, y))
    distances = distances_between(x, y)

    def scores(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        block = distances[rows].compress(columns, axis=1)
        hits = Hits.among(block, real.balls(rows), generated.balls(columns))
        return _scores(hits, min(NEIGHBOURS, len(block) - 1))

    def halving(masks: Any) -> list[tuple[float, float]]:
        """For each metric: how far the halves differ, and how far independence would have it."""
        return [
            ((a.mean() - b.mean()) ** 2, _independent_variance(a) + _independent_variance(b))
            for a, b in zip(scores(*masks), scores(~masks[0], ~masks[1]), strict=True)
        ]

    halves = [[rng.permutation(count) < count // 2 for count in used] for _ in range(HALVINGS)]
    seen, expected = np.sum(list(side_by_side(halving, halves)), axis=0).T
    # The balls' part of the variance shrinks with their number, and the rest with the points'.
    real_share, generated_share = used / counts
    tilt = np.tile([real_share / generated_share, generated_share / real_share], 2)
    return 1 + np.maximum(0, seen / expected - 1) * tilt
