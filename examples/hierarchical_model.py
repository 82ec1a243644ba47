"""Rubin's eight schools, written the natural way: centred, so that its posterior is a funnel.

python examples/hierarchical_model.py [picture.png]
"""

import sys

import numpy as np
from numpyro import plate, sample
from numpyro.distributions import HalfCauchy, Normal

import estimand as es

DATA = {
    "effects": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "errors": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}


def schools(effects, errors):
    mean, spread = sample("mean", Normal(0, 5)), sample("spread", HalfCauchy(5))
    with plate("schools", len(errors)):
        sample("effects", Normal(sample("true effect", Normal(mean, spread)), errors), obs=effects)


def main(picture="hierarchical_model.png"):
    posterior = es.fit(schools, DATA)
    print(posterior, posterior.results, posterior.summary().round(2), sep="\n")
    posterior.plot(picture)
    return posterior


if __name__ == "__main__":
    main(*sys.argv[1:])
