"""A deep Bayesian neural network in five lines, after Duvenaud and Adams (2015).

    python examples/bayesian_neural_network.py [picture.png]

The fit warns that it is not reliable. A network's posterior has a mode for every way of swapping
its units, and no variational family covers them. The band is still a useful, if narrow, guide.
"""

import sys

import jax
import numpy as np
from matplotlib.figure import Figure
from numpyro import deterministic, sample
from numpyro.distributions import Normal

import estimand as es


def network(x, y=None):
    for layer, shape in enumerate([(1, 20), (20, 20), (20, 1)]):
        weights = sample(
            f"layer {layer}", Normal(0, (2 / shape[0]) ** 0.5).expand([shape[0] + 1, shape[1]])
        )
        x = (jax.nn.silu(x) if layer else x) @ weights[1:] + weights[:1]
    sample("y", Normal(deterministic("curve", x[:, 0]), 0.1), obs=y)


def main(picture="bayesian_neural_network.png"):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-2, -0.7, 40), rng.uniform(0.7, 2, 40)])[:, None]
    y = np.cos(2 * x[:, 0]) + 0.1 * rng.normal(size=len(x))
    posterior = es.fit(network, {"x": x, "y": y}, family="low-rank")

    grid = np.linspace(-4, 4, 200)
    low, middle, high = np.percentile(
        posterior.predict({"x": grid[:, None]})["curve"], [5, 50, 95], 0
    )
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(grid, low, high, alpha=0.3, label="90% of the posterior")
    axes.plot(grid, middle)
    axes.plot(x, y, "k.", label="Data")
    axes.legend()
    figure.savefig(picture, dpi=110)
    return grid, low, middle, high


if __name__ == "__main__":
    main(*sys.argv[1:])
