"""Which rows a score is fitted and judged on, and how much it would move with other rows."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from estimand.estimate import Estimate
from estimand.metrics.vectors import side_by_side

PART_ROWS, MOST_PARTS, DEGREES_OF_FREEDOM = 1500, 8, 6


def split(rows: np.ndarray) -> list[np.ndarray]:
    """Two thirds to fit on, and a third to judge on."""
    return np.split(rows, [2 * len(rows) // 3])


def numbered(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def with_errors(
    score: Callable[[np.ndarray], Mapping[str, Any]], count: int, seed: int
) -> dict[str, Any]:
    """`score(rows)` on all `count` rows, with each float made an `Estimate`.

    Its error is its spread between disjoint parts of the rows, scaled to the whole. A bootstrap
    would put copies of a row on both sides of a split, and cost ten times as much.
    """
    parts, rng = int(np.clip(count // PART_ROWS, 2, MOST_PARTS)), np.random.default_rng(seed)
    rounds = math.ceil(DEGREES_OF_FREEDOM / (parts - 1))
    chosen = [
        np.sort(x) for _ in range(rounds) for x in np.array_split(rng.permutation(count), parts)
    ]
    whole, *found = side_by_side(score, [np.arange(count), *chosen])

    def estimate(name: str) -> Estimate:
        values = np.reshape([part[name] for part in found], (rounds, parts))
        return Estimate(float(whole[name]), math.sqrt(values.var(axis=1, ddof=1).mean() / parts))

    return {name: estimate(name) if np.ndim(whole[name]) == 0 else whole[name] for name in whole}
