"""Every figure that two arrays of features give, from one pass over their pairs."""

from operator import call

import numpy as np
from numpy.typing import ArrayLike

from estimand.estimate import Estimate
from estimand.metrics import kernel, neighbours
from estimand.metrics.bias import LEAST_ROWS, frechet_figures, split_sizes
from estimand.metrics.frechet import frechet_distance
from estimand.metrics.pairs import survey_pairs
from estimand.metrics.vectors import checked_labels, checked_pair, side_by_side
from estimand.parallel import cores

Figures = dict[str, Estimate]


def compare_features(
    real: ArrayLike,
    generated: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
) -> Figures:
    """Figures by name. "name_floor" is what real images score against real images.

    `labels` are the real set's. `quick` leaves out the floors, and the Frechet distance's error
    and extrapolation; so, but for the error, does a set of under 16 rows.
    """
    real, generated = checked_pair(real, generated)
    labels = checked_labels(labels, len(real))

    def by_moments() -> Figures:
        if quick:
            return {"frechet": frechet_distance(real, generated, error=False)}
        return frechet_figures(real, generated, seed)

    def by_pairs() -> Figures:
        figures = _by_pairs(real, generated, labels, seed)
        if quick or min(len(real), len(generated)) < LEAST_ROWS:
            return figures
        return figures | _floors(real, len(generated), seed)

    # An eigendecomposition keeps few cores busy, so where there are few the pairs fill the gaps.
    jobs = by_moments, by_pairs
    moments, pairs = side_by_side(call, jobs) if cores() <= 4 else map(call, jobs)
    return moments | pairs


def _floors(real: np.ndarray, generated_count: int, seed: int) -> Figures:
    first = split_sizes(len(real), generated_count)[0]
    parts = np.split(np.random.default_rng([seed, 4]).permutation(len(real)), [first])
    floors = _by_pairs(real[parts[0]], real[parts[1]], None, seed)
    # Coverage depends on the ratio of the sizes, which two parts of one set cannot always have.
    floors["coverage"] = Estimate(neighbours.perfect_coverage(len(real), generated_count))
    if generated_count > 3 * len(parts[1]):  # Balls round so many more points are much smaller.
        del floors["recall"]
    return {f"{name}_floor": floor for name, floor in floors.items()}


def _by_pairs(
    real: np.ndarray, generated: np.ndarray, labels: np.ndarray | None, seed: int
) -> Figures:
    pairs = survey_pairs(real, generated, seed)
    return {"kernel": kernel.from_pairs(pairs), **neighbours.from_pairs(pairs, labels, seed)}
