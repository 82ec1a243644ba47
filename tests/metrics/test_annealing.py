import numpy as np
import pytest
from scipy.stats import multivariate_normal

import estimand as es


def test_both_bounds_and_both_gaps_match_a_linear_gaussian_model(rng):
    weights = (rng.normal(size=(5, 12)) + rng.normal(size=(1, 12))).astype(np.float32)
    codes, noise = rng.normal(size=(100, 5)), 0.4
    data = (codes @ weights + noise * rng.normal(size=(100, 12))).astype(np.float32)
    exact = multivariate_normal(cov=weights.T @ weights + noise**2 * np.eye(12)).logpdf(data)

    def log_joint(z, x):
        squares = (z**2).sum(-1) + (((x[None] - z @ weights) / noise) ** 2).sum(-1)
        return -squares / 2 - float(12 * np.log(noise) + 17 / 2 * np.log(2 * np.pi))

    found = es.metrics.annealed_likelihood(log_joint, data, np.zeros((100, 5)), exact=codes)
    assert np.abs(found.lower - exact).mean() < 0.1 and np.abs(found.upper - exact).mean() < 0.1
    precision = np.eye(5) + weights @ weights.T / noise**2
    unreachable = (np.log(precision.diagonal()).sum() - np.linalg.slogdet(precision)[1]) / 2
    assert unreachable > 0.5
    assert np.mean(exact - found.fitted_elbo) == pytest.approx(unreachable, abs=0.1)
    assert np.mean(found.fitted_elbo - found.start_elbo) > 100

    hasty = es.metrics.annealed_likelihood(
        log_joint, data, np.zeros((100, 5)), exact=codes, steps=25, chains=1
    )
    assert hasty.lower.mean() < exact.mean() < hasty.upper.mean()


def test_a_log_joint_of_the_wrong_shape_is_refused():
    with pytest.raises(es.InputError, match="Sum the log densities"):
        es.metrics.annealed_likelihood(lambda z, _: -(z**2), None, np.zeros((3, 2)))
