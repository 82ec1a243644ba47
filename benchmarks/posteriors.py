"""Accuracy, verdict and first-call time on posteriordb, beside NumPyro's default NUTS.

python benchmarks/posteriors.py POSTERIORDB_FOLDER

Each fit runs in a fresh process. Its time takes in compilation and, for estimand, 10,000 draws.
"""

import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from common import describe_machine, header, in_fresh_process, row
from numpyro.distributions import Normal
from posteriordb import MODELS, centred_schools, errors, grade, problem

import estimand as es

SEEDS = (0, 1, 2)


def funnel():
    scale = jnp.exp(numpyro.sample("v", Normal(0, 3)) / 2)
    numpyro.deterministic("u", numpyro.sample("x", Normal(0, scale).expand([9])) / scale)


def load(folder, name):
    if name == "funnel":
        return (
            funnel,
            {},
            {"v": {"mean": 0, "sd": 3}} | {f"u[{at + 1}]": {"mean": 0, "sd": 1} for at in range(9)},
        )
    if name == "centred schools":
        return problem(folder, "eight_schools-eight_schools_noncentered", centred_schools)
    return problem(folder, name)


def ours(folder, name, seeds):
    warnings.simplefilter("ignore")
    model, data, reference = load(folder, name)
    results = []
    for seed in seeds:
        began = time.perf_counter()
        posterior = es.fit(model, data, seed=seed, progress=False)
        draws = posterior.sample(10_000)
        results.append(
            (
                time.perf_counter() - began,
                grade(errors(draws, reference)),
                posterior.reliable,
                posterior.family,
            )
        )
    return results


def nuts(folder, name):
    model, data, reference = load(folder, name)
    began = time.perf_counter()
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000, progress_bar=False
    )
    mcmc.run(jax.random.key(0), **data)
    draws = jax.device_get(mcmc.get_samples())
    return time.perf_counter() - began, grade(errors(draws, reference))


if __name__ == "__main__":
    describe_machine("numpyro")
    header("Posterior", "Family", "Three seeds", "Flagged", "s", "NUTS", "NUTS, s", "Ratio")
    ratios = []
    for name in [*MODELS, "centred schools", "funnel"]:
        times, grades, reliable, families = zip(
            *in_fresh_process(ours, sys.argv[1], name, SEEDS), strict=True
        )
        seconds, nuts_grade = in_fresh_process(nuts, sys.argv[1], name)
        ratios.append(seconds / times[0])
        figures = f"{times[0]:.1f}", nuts_grade, f"{seconds:.1f}", f"{ratios[-1]:.1f}"
        row(name.partition("-")[0], families[0], ", ".join(grades), reliable.count(False), *figures)
    print(f"\nMedian ratio over the twelve: {np.median(ratios[: len(MODELS)]):.1f}")
