"""A mixture with a discrete assignment for each point. They are summed out, and then drawn.

python examples/mixture_model.py
"""

import numpy as np
from numpyro import plate, sample
from numpyro.distributions import (
    Categorical,
    Dirichlet,
    HalfNormal,
    Normal,
    TransformedDistribution,
)
from numpyro.distributions.transforms import OrderedTransform

import estimand as es


def mixture(y):
    shares = sample("shares", Dirichlet(np.ones(3)))
    # In order, or else each way of swapping the labels would be a mode of its own.
    means = sample("means", TransformedDistribution(Normal(0, 5).expand([3]), OrderedTransform()))
    spread = sample("spread", HalfNormal(2))
    with plate("points", len(y)):
        sample("y", Normal(means[sample("cluster", Categorical(shares))], spread), obs=y)


def main():
    rng = np.random.default_rng(0)
    clusters = rng.choice(3, 300, p=[0.5, 0.3, 0.2])
    posterior = es.fit(mixture, {"y": np.array([-4.0, 0, 5])[clusters] + rng.normal(size=300)})
    print(posterior, posterior.summary(["shares", "means", "spread"]).round(2), sep="\n")
    right = np.mean(posterior.sample()["cluster"] == clusters)
    print(f"A draw puts {right:.0%} of the points in their true cluster.")
    return posterior, right


if __name__ == "__main__":
    main()
