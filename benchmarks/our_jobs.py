"""The rows of whole_jobs.py that have no command. Usage: our_jobs.py NAME SIZE."""

import sys

import numpy as np
from job_inputs import count_regression, take_gradients

import estimand as es


def train_alone(n):
    options = {"test": f"{n}-test.npz", "likelihood": "bernoulli", "epochs": 20}
    es.train(f"{n}.npz", evaluate=False, **options)


def train_gan(n):
    es.train(f"{n}.npz", "gan", epochs=2, evaluate=False)


def compare_policies(n):
    es.policy.compare("lqr", ["trpo"], steps=5 * n, seeds=3)


def fit(n):
    assert es.fit(*count_regression(n)).reliable


def program(g, rates):
    def one(g, rate):
        g.cost("error", (g.sample("z", es.distributions.Poisson(rate)) - 2) ** 2)

    g.map("each", one, rates)


def gradients(n):
    take_gradients(es.expectation(program), n)


def compare_estimators(n):
    es.compare_estimators(program, np.ones(n // 300, "f"))


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
