"""The kernel distance (Binkowski et al., 2018): an unbiased squared MMD with a cubic kernel."""

import math

import numpy as np
from numpy.typing import ArrayLike

from estimand.estimate import Estimate
from estimand.metrics.pairs import KernelSums, Pairs, survey_pairs
from estimand.metrics.vectors import checked_pair


def kernel_distance(real: ArrayLike, generated: ArrayLike) -> Estimate:
    """Over all pairs, which has the mean of the usual random subsets and less noise.

    It is unbiased, so for like sets it is as often negative as positive.
    """
    return from_pairs(survey_pairs(*checked_pair(real, generated), seed=0))


def from_pairs(pairs: Pairs) -> Estimate:
    real, generated, cross = pairs.kernel
    n, m = len(cross.rows), len(cross.columns)
    # How much nearer each point is to its own set than to the other.
    pulls = real.rows / (n - 1) - cross.rows / m, generated.rows / (m - 1) - cross.columns / n
    linear = sum(4 * pull.var(ddof=1) / len(pull) for pull in pulls)
    quadratic = (
        2 * _interaction(real, n - 1, n - 1) / (n * (n - 1))
        + 2 * _interaction(generated, m - 1, m - 1) / (m * (m - 1))
        + 4 * _interaction(cross, m, n) / (n * m)
    )
    # The spread of the pulls holds the noise of second order twice over.
    error = math.sqrt(max(linear - quadratic, quadratic))
    return Estimate(float(sum(map(np.mean, pulls))), error).scaled(pairs.cubic.unit, "")


def _interaction(sums: KernelSums, in_a_row: int, in_a_column: int) -> float:
    """The variance of the kernel that neither of its two points explains alone."""
    rows, columns = sums.rows / in_a_row, sums.columns / in_a_column
    whole = sums.squares / (len(rows) * in_a_row) - rows.mean() ** 2
    return max(0.0, whole - rows.var() - columns.var())
