"""Fits by stochastic gradients, against closed forms."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.distributions import constraints
from scipy import stats

import estimand as es

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 2)) + np.array([[0, 3]])
Y = X @ [40.0, -2] + rng.normal(size=len(X))
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2) / 100**2)
MEAN, SD = COVARIANCE @ X.T @ Y, np.sqrt(np.diag(COVARIANCE))


@pytest.mark.slow
def test_a_numpy_function_with_a_jump(tight):
    def log_density(values):
        assert values["w"].dtype == np.float64
        step = np.log(3) if values["w"][0] > 500 else 0
        return stats.norm.logpdf(values["w"], [500, 0], [20, 0.01]).sum() + step

    posterior = es.fit(log_density, init={"w": np.zeros(2)})
    shift = 20 * (2 / np.pi) ** 0.5 / 2
    assert tight(
        posterior.sample(10_000)["w"], [500 + shift, 0], np.array([(400 - shift**2) ** 0.5, 0.01])
    )
    assert posterior.log_evidence.value == pytest.approx(np.log(2), abs=0.05)
    assert posterior.reliable


def test_minibatches_of_a_plain_density_are_scaled_by_the_data(tight):
    def log_likelihood(w, x, y):
        return dist.Normal(x @ w).log_prob(y)

    def log_prior(w):
        return dist.Normal(0, 100).log_prob(w).sum()

    options = {"log_likelihood": log_likelihood, "batch_size": 100, "stochastic": True}
    posterior = es.fit(log_prior, {"x": X, "y": Y}, init=np.zeros(2), **options)
    assert tight(posterior.sample(10_000)["x"], MEAN, SD)
    assert posterior.reliable


@pytest.mark.parametrize("stochastic", [False, True])
def test_a_subsampled_plate(stochastic, tight):
    def model(x, y):
        w = sample("w", dist.Normal(0, 100).expand([2]))
        with plate("rows", len(y), subsample_size=100):
            sample("y", dist.Normal(numpyro.subsample(x, 1) @ w), obs=numpyro.subsample(y, 0))

    posterior = es.fit(model, {"x": X, "y": Y}, stochastic=stochastic)
    assert tight(posterior.sample(10_000)["w"], MEAN, SD)
    assert (posterior.results.recipe["steps"] > 0) == stochastic


@pytest.mark.filterwarnings("ignore::estimand.UnreliableFitWarning")
def test_local_latents_follow_their_rows_into_a_minibatch(tight):
    y = np.linspace(-5, 5, 40)

    def model(y):
        with plate("rows", len(y), subsample_size=10) as rows:
            sample("y", dist.Normal(sample("each", dist.Normal())), obs=y[rows])

    posterior = es.fit(model, {"y": jnp.asarray(y)}, stochastic=True, family="mean-field")
    assert tight(posterior.sample(10_000)["each"], y / 2, 0.5**0.5)


def counts():
    sample("counts", dist.Poisson(sample("rate", dist.Gamma(2.0, 1.0))), obs=np.array([3, 0, 5, 2]))


@pytest.mark.parametrize("estimator", [None, es.estimators.LeaveOneOut(4)])
def test_a_guide_of_ones_own_finds_the_conjugate_posterior(estimator):
    guide = es.Guide(lambda logs: {"rate": dist.Gamma(*jnp.exp(logs))}, np.zeros(2))
    posterior = es.fit(counts, family=guide, estimator=estimator)
    np.testing.assert_allclose(np.exp(posterior.guide_parameters), [12, 5], rtol=0.03)
    assert posterior.elbo.value == pytest.approx(posterior.log_evidence.value, abs=0.01)
    assert posterior.reliable


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: {"scale": dist.Normal(p)}, r"for each of \['rate'\]"),
        (lambda p: {"rate": dist.LogNormal(p * jnp.ones(2))}, r"the shape \(\); got \(2,\)"),
    ],
)
def test_a_guide_that_does_not_suit_the_model_is_refused(function, message):
    with pytest.raises(es.InputError, match=message):
        es.fit(counts, family=es.Guide(function, 0.0))


def test_a_point_estimate_in_a_plain_density():
    def log_density(values):
        prior = dist.Normal(0, values["spread"]).log_prob(values["z"])
        return prior + dist.Normal(values["z"]).log_prob(3.0)

    options = {"constraints": {"spread": constraints.positive}, "point_estimates": ["spread"]}
    posterior = es.fit(log_density, init={"z": 0.0, "spread": 1.0}, **options)
    assert posterior.params["spread"] == pytest.approx(8**0.5, rel=0.03)
    assert list(posterior.sample(2)) == ["z"]


@pytest.mark.slow
def test_the_example_networks_band_holds_the_curve_and_widens_away_from_the_data(tmp_path):
    main = runpy.run_path(f"{Path(__file__).parents[2]}/examples/bayesian_neural_network.py")[
        "main"
    ]
    with pytest.warns(es.UnreliableFitWarning):
        grid, low, middle, high = main(tmp_path / "band.png")
    seen = (np.abs(grid) > 0.8) & (np.abs(grid) < 1.9)
    assert np.abs(middle - np.cos(2 * grid))[seen].mean() < 0.12
    assert (high - low)[np.abs(grid) > 3].mean() > 1.5 * (high - low)[seen].mean()
