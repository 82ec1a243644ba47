"""What a method of fitting hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from estimand.estimate import Estimate
from estimand.inference.importance import EXACT_ENOUGH, Weights
from estimand.inference.model import Point

Draw = Callable[[int, np.random.Generator], Point]
Report = Callable[[float, str], None]
USELESS_DRAWS = 200  # With fewer effective draws, weighting adds more noise than it removes bias.


@dataclass(frozen=True, eq=False)
class Pool:
    """Points with weights that sum to 1."""

    points: Point
    weights: np.ndarray

    def __call__(self, count: int, rng: np.random.Generator) -> Point:
        """Systematic resampling, which repeats a point no more often than its weight demands."""
        marks = (np.arange(count) + rng.random()) / count
        rows = np.searchsorted(np.cumsum(self.weights), marks).clip(max=len(self.weights) - 1)
        rows = rng.permutation(rows)
        return jax.tree.map(lambda column: column[rows], self.points)


@dataclass(frozen=True)
class Fit:
    """
    Attributes:
        draw: Gives points of the posterior.
        weights: Of draws from the fitted family, against the model on all its data.
        modes: The share of the mass in each mode that was found. None if none were looked for.
        guide: The fitted parameters of the user's own guide.
    """

    family: str
    draw: Draw
    weights: Weights
    elbo: Estimate
    settled: bool
    modes: list[float] | None
    params: Any = field(default_factory=dict)
    guide: Any = None
    steps: int = 0


def corrected(points: Point, weights: Weights, fresh: Draw) -> Draw:
    """Weighted draws, unless the weights are too even to matter or too uneven to help."""
    if weights.efficiency >= EXACT_ENOUGH or weights.effective_draws < USELESS_DRAWS:
        return fresh
    return Pool(points, weights.smoothed)
