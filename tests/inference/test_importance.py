import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from estimand.inference.fits import Pool
from estimand.inference.gaussians import Gaussian
from estimand.inference.importance import Weights
from estimand.inference.mixtures import Mixture


@given(st.floats(0.2, 3), st.integers(0, 100))
def test_smoothing_matches_arviz(spread, seed):
    logs = spread * np.random.default_rng(seed).standard_t(8, 4000)
    smoothed, k_hat = array_stats.psislw(-logs)  # It negates its input.
    assert Weights(logs).k_hat == pytest.approx(k_hat, abs=0.03)
    assert np.abs(Weights(logs).smoothed - np.exp(smoothed)).sum() < 0.03


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_k_hat_recovers_a_pareto_tail(shape, rng):
    logs = np.log(stats.genpareto.rvs(shape, size=200_000, random_state=rng))
    assert Weights(logs).k_hat == pytest.approx(shape, abs=0.15)


def test_weights_that_are_all_zero_or_all_equal():
    assert not Weights(np.full(300, -np.inf)).sufficient
    assert Weights(np.zeros(300)).efficiency == pytest.approx(1)


@given(st.integers(0, 100), st.integers(1, 500))
def test_resampling_gives_each_point_its_share_to_within_one(seed, count):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(7))
    found = np.bincount(Pool({"x": np.arange(7)}, weights)(count, rng)["x"], minlength=7)
    assert np.abs(found - count * weights).max() < 1


def test_a_mixture_draws_what_it_scores_and_scores_as_scipy_does(rng, agrees):
    parts = [
        Gaussian(rng.normal(size=3), np.eye(3) + 0.3 * rng.normal(size=(3, 3))) for _ in range(2)
    ]
    mixture = Mixture(parts, np.array([0.3, 0.7]), 5)
    points = mixture.sample(rng, 20_000)
    densities = [stats.multivariate_t(p.mean, p.root @ p.root.T, 5).pdf(points) for p in parts]
    np.testing.assert_allclose(np.exp(mixture.log_prob(points)), mixture.shares @ densities)
    assert agrees(densities[0] / np.exp(mixture.log_prob(points)), 1)
