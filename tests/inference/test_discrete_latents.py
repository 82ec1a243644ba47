"""Discrete latents, against a sum over every assignment."""

import itertools
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from scipy import optimize, special, stats

import estimand as es

Y = np.array([-1.2, 0.3, 2.5, 1.9, -0.4, 0.9, 2.2, 1.1, -2.0, 0.1, 3.0])
STATES = np.array(list(itertools.product((0, 1), repeat=len(Y))))
MOVES = np.array([[0.9, 0.1], [0.3, 0.7]])


def check(posterior, log_joint, tolerance=0.025):
    """`log_joint` has a value for each of STATES."""
    marginals = special.softmax(log_joint) @ STATES
    np.testing.assert_allclose(
        posterior.sample(10_000)["z"].mean(axis=0), marginals, atol=tolerance
    )
    assert posterior.log_evidence.value == pytest.approx(special.logsumexp(log_joint), abs=0.05)


def test_assignments_in_a_plate_are_summed_out():
    def model(y):
        share = sample("share", dist.Beta(1.0, 1.0))
        with plate("points", len(y)):
            sample("y", dist.Normal(2 * sample("z", dist.Bernoulli(share))), obs=y)

    posterior, on = es.fit(model, {"y": Y}), STATES.sum(axis=1)
    assert posterior.reliable
    check(
        posterior, special.betaln(1 + on, 1 + len(Y) - on) + stats.norm.logpdf(Y, 2 * STATES).sum(1)
    )


def test_a_hidden_markov_chain_is_summed_out_exactly():
    def model(y):
        def step(before, y):
            state = sample("z", dist.Categorical(jnp.asarray(MOVES)[before]))
            sample("y", dist.Normal(2 * state), obs=y)
            return state, None

        scan(step, 0, y)

    posterior = es.fit(model, {"y": Y})
    assert (posterior.family, posterior.reliable) == ("exact", True)
    before = np.pad(STATES, ((0, 0), (1, 0)))[:, :-1]
    check(posterior, (np.log(MOVES[before, STATES]) + stats.norm.logpdf(Y, 2 * STATES)).sum(axis=1))


def test_a_change_point_is_summed_out_beside_the_assignments():
    def model(y):
        change = sample("change", dist.DiscreteUniform(2, 5))
        with plate("points", len(y)):
            z = sample("z", dist.Bernoulli(0.4))
            sample("y", dist.Normal(jnp.where(np.arange(len(y)) < change, -z, 2 * z)), obs=y)

    means = [np.where(np.arange(len(Y)) < change, -STATES, 2 * STATES) for change in range(2, 6)]
    joint = (stats.norm.logpdf(Y, np.array(means)) + stats.bernoulli.logpmf(STATES, 0.4)[None]).sum(
        2
    ) - np.log(4)
    posterior = es.fit(model, {"y": Y})
    check(posterior, special.logsumexp(joint, axis=0))
    expected = special.softmax(special.logsumexp(joint, axis=1)) @ np.arange(2, 6)
    assert posterior.sample(10_000)["change"].mean() == pytest.approx(expected, abs=0.05)


def tangled(y):
    """The plate suggests that the elements are independent, and the sum says otherwise."""
    with plate("points", len(y)):
        z = sample("z", dist.Bernoulli(0.5))
        sample("y", dist.Normal(2 * z + 0.1 * z.sum()), obs=y)


@pytest.mark.parametrize(
    "options", [{}, {"estimator": es.estimators.Score(es.estimators.MovingAverage())}]
)
def test_assignments_that_touch_each_other_get_the_score_function(options):
    posterior = es.fit(tangled, {"y": Y}, **options)
    assert posterior.results.recipe["steps"] > 0
    check(
        posterior,
        stats.norm.logpdf(Y, 2 * STATES + 0.1 * STATES.sum(1, keepdims=True)).sum(1)
        - len(Y) * np.log(2),
    )


def test_point_estimates_of_a_mixture_are_those_of_maximum_likelihood():
    def model(y):
        means = numpyro.param("means", np.array([-1.0, 1.0]))
        with plate("points", len(y)):
            sample("y", dist.Normal(means[sample("z", dist.Bernoulli(0.5))]), obs=y)

    best = optimize.minimize(
        lambda m: -special.logsumexp(stats.norm.logpdf(Y[:, None], m), 1).sum(), [-1, 1]
    )
    np.testing.assert_allclose(es.fit(model, {"y": Y}).params["means"], best.x, atol=0.01)


def test_a_count_with_no_upper_limit(tight):
    def model():
        sample("seen", dist.Normal(sample("count", dist.Poisson(6.0)), 4.0), obs=11.0)

    counts = np.arange(60)
    chances = special.softmax(stats.poisson.logpmf(counts, 6) + stats.norm.logpdf(11, counts, 4))
    mean = chances @ counts
    assert tight(
        es.fit(model).sample(10_000)["count"], mean, (chances @ (counts - mean) ** 2) ** 0.5
    )


def test_the_mixture_example_recovers_its_clusters():
    posterior, right = runpy.run_path(f"{Path(__file__).parents[2]}/examples/mixture_model.py")[
        "main"
    ]()
    assert posterior.reliable
    assert right > 0.93
    np.testing.assert_allclose(posterior.sample()["means"].mean(axis=0), [-4, 0, 5], atol=0.4)
