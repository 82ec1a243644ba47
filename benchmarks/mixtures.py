"""Made-up points whose number of clusters is known."""

import numpy as np
from scipy.stats import special_ortho_group


def separated_mixture(rng):
    """2 to 12 Gaussians in 2 to 32 dimensions, of unequal sizes, spreads and shapes.

    Along the line between any two means, those lie at least six standard deviations apart.
    """
    count, width = rng.integers(2, 13), rng.choice([2, 3, 5, 10, 20, 32])
    sizes = (rng.choice([40, 100, 300]) * rng.uniform(0.5, 1.5, count)).astype(int)
    shapes = [
        special_ortho_group.rvs(width, random_state=rng) * rng.uniform(0.5, 1.5, width) * spread
        for spread in rng.uniform(0.7, 1.4, count)
    ]
    means, reach = [], 1.0
    while len(means) < count:
        mean, reach = rng.normal(size=width) * reach, 1.02 * reach
        own = shapes[len(means)]
        if all(
            _apart(mean - other, own, shape) for other, shape in zip(means, shapes, strict=False)
        ):
            means.append(mean)
    parts = zip(means, shapes, sizes, strict=True)
    points = np.vstack([m + rng.normal(size=(n, width)) @ shape.T for m, shape, n in parts])
    return rng.permutation(points), count


def _apart(gap, *shapes):
    return gap @ gap >= 3 * sum(np.linalg.norm(gap @ shape) for shape in shapes)


def noise(rng, kind):
    """Round or stretched, in 1 to 32 dimensions."""
    shape = rng.choice([100, 300, 1000, 3000]), rng.choice([1, 2, 3, 5, 10, 32])
    points = rng.normal(size=shape) if kind == "Gaussian" else rng.uniform(size=shape)
    return points * rng.uniform(rng.choice([0.2, 1]), 1, shape[1]), 1
