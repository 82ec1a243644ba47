"""How often each rule finds the number of clusters in made-up points."""

import numpy as np
from common import describe_machine, header, row
from mixtures import noise, separated_mixture

import estimand as es

RULES = ("", "_by_stability", "_by_capacity", "_by_gap", "_by_silhouette")
SETS = {
    "Separated mixtures": (50, separated_mixture),
    "Gaussian noise": (15, lambda rng: noise(rng, "Gaussian")),
    "Uniform noise": (15, lambda rng: noise(rng, "uniform")),
}

if __name__ == "__main__":
    describe_machine()
    header("Points", "Sets", *(f"clusters{rule}" for rule in RULES))
    rng = np.random.default_rng(0)
    for name, (count, make) in SETS.items():
        hits = []
        for points, truth in (make(rng) for _ in range(count)):
            results = es.latents(points)
            hits.append([results[f"clusters{rule}"].value == truth for rule in RULES])
        row(name, count, *np.sum(hits, axis=0))
