"""The variance of a gradient as the dimension grows: the score function against pathwise.

    python examples/score_against_pathwise.py [picture.png]

The cost is the squared length of a Normal draw, and the gradient is that of its mean. Each element
of a score-function gradient carries the noise of the whole cost. A pathwise one carries its own.
"""

import sys

import jax.numpy as jnp
from matplotlib.figure import Figure

import estimand as es

ESTIMATORS = {
    "Score": es.estimators.Score(),
    "Score, moving average": es.estimators.Score(es.estimators.MovingAverage()),
    "Pathwise": es.estimators.Pathwise(),
}


def program(g, mean):
    g.cost("squared length", g.sample("x", es.distributions.Normal(mean, 1.0)) ** 2)


def main(picture="score_against_pathwise.png", dimensions=(1, 10, 100, 1000)):
    variances = {name: [] for name in ESTIMATORS}
    for size in dimensions:
        mean = jnp.ones(size)
        found = es.compare_estimators(program, mean, ESTIMATORS, exact=2 * mean, draws=20_000)
        print(f"\nDimension {size}\n{found}")
        for name, row in found.items():
            variances[name].append(row.variance.value / size)

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, values in variances.items():
        axes.loglog(dimensions, values, marker="o", label=name)
    axes.set(xlabel="Dimension", ylabel="Variance of one element of the gradient")
    axes.legend()
    figure.savefig(picture, dpi=110)
    return variances


if __name__ == "__main__":
    main(*sys.argv[1:])
