"""How often a figure lies within 1.96 of its standard errors of the truth, over fresh draws."""

import numpy as np
from common import describe_machine, header, row

import estimand as es

DRAWS = 100
NAMES = ("frechet", "kernel", "inception_score", "precision", "recall", "density", "coverage")


def gaussian(rng, count, width, unlike):
    scales = np.arange(1, width + 1) ** -0.5
    return rng.normal(0.15 * unlike, 1 + 0.1 * unlike, (count, width)) * scales


def clustered(rng, count, width, unlike):
    """Ten clusters of uneven spread, cut off at zero. An unlike set lacks three."""
    centres = gaussian(np.random.default_rng(1), 10, width, False)
    spread = gaussian(rng, count, width, False) * rng.lognormal(0, 0.2, (count, 1))
    return np.maximum(centres[rng.integers(10 - 3 * unlike, size=count)] + spread, 0)


def coverage(draw, n, m, width, unlike):
    """The truth is the mean over the draws, but for the extrapolation, whose truth is known."""
    rng, runs = np.random.default_rng(2), []
    for _ in range(DRAWS):
        x, y = draw(rng, n, width, False), draw(rng, m, width, unlike)
        figures = es.metrics.compare_features(x, y)
        figures["inception_score"] = es.metrics.inception_score(4 * y[:, :10])
        runs.append(
            [(figures[k].value, figures[k].stderr) for k in (*NAMES, "frechet_extrapolated")]
        )
    values, errors = np.transpose(runs, (2, 0, 1))
    endless = (draw(rng, 200_000, width, side) for side in (False, unlike))
    truth = [*values.mean(axis=0)[:-1], es.metrics.frechet_distance(*endless, error=False).value]
    return np.mean(np.abs(values - truth) <= 1.96 * errors, axis=0)


if __name__ == "__main__":
    describe_machine()
    header("Features", "Real, generated, width", "Sets", *NAMES, "extrapolated")
    for draw, *sizes in (
        (gaussian, 500, 500, 64),
        (gaussian, 100, 100, 128),
        (clustered, 1000, 250, 32),
        (clustered, 2500, 2500, 16),
    ):
        for unlike in (False, True):
            shares = (f"{share:.0%}" for share in coverage(draw, *sizes, unlike))
            row(draw.__name__, ", ".join(map(str, sizes)), "unlike" if unlike else "alike", *shares)
