"""Annealed importance sampling on VAEs trained for two minutes. Usage: annealing.py MNIST"""

import sys
import time

from common import describe_machine, header, row

import estimand as es

NAMES = ("negative_elbo", "nll", "nll_ais", "ais_gap", "amortisation_gap", "approximation_gap")

if __name__ == "__main__":
    describe_machine()
    header("Likelihood", *NAMES, "Seconds")
    for likelihood in ("bernoulli", "logistic"):
        run = es.train(
            sys.argv[1], likelihood=likelihood, minutes=2, evaluate=False, progress=False
        )
        started = time.perf_counter()
        results = run.evaluate(ais=True)
        seconds = f"{time.perf_counter() - started:.0f}"
        row(likelihood, *(results[name].digits for name in NAMES), seconds)
