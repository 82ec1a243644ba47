"""Likelihood figures against a model whose likelihood is known exactly."""

import equinox as eqx
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from estimand.models.latent import LatentModel
from estimand.models.likelihoods import Gaussian
from estimand.models.priors import StandardNormal
from estimand.networks.layers import Linear, Reshape, Stack
from estimand.runs.settings import Effort
from estimand.runs.vae.likelihood import likelihood_figures

NOISE, CENTRE = 0.04, 0.5


def linear(weight, bias):
    blank = Linear(np.random.default_rng(0), *weight.shape)
    return eqx.tree_at(lambda m: (m.weight, m.bias), blank, (np.float32(weight), np.float32(bias)))


def model_and_data(widening):
    """Probabilistic PCA, whose encoder is the true posterior with its scales multiplied."""
    rng = np.random.default_rng(0)
    lengths = np.array([0.2, 0.15, 0.1])
    loadings = np.linalg.qr(rng.normal(size=(12, 3)))[0] * lengths
    variances = 1 / (1 + (lengths / NOISE) ** 2)
    to_mean = loadings * variances / NOISE**2
    log_scales = 8 * np.arctanh(np.log(widening * np.sqrt(variances)) / 8)
    encoder = linear(
        np.hstack([to_mean, 0 * to_mean]), np.hstack([-CENTRE * to_mean.sum(0), log_scales])
    )
    vae = LatentModel(
        Stack([Reshape((-1,)), encoder]),
        Stack([linear(loadings.T, np.zeros(12)), Reshape((1, 12))]),
        StandardNormal(3),
        Gaussian(np.float32([[CENTRE]]), np.float32([[2 * NOISE]])),
        (3, 4, 1),
    )
    covariance = 255**2 * (loadings @ loadings.T + NOISE**2 * np.eye(12))
    exact = multivariate_normal(np.full(12, 255 * CENTRE), covariance)
    pixels = exact.rvs(2000, random_state=rng).round().clip(0, 255)
    # Spreading each value over its level adds a variance of 1/12.
    nll = -exact.logpdf(pixels).mean() + np.trace(np.linalg.inv(covariance)) / 24
    return vae, np.uint8(pixels).reshape(-1, 3, 4, 1), nll


def test_with_the_true_posterior_both_bounds_are_exact():
    vae, pixels, exact = model_and_data(widening=1)
    figures, _ = likelihood_figures(vae, pixels, Effort(), seed=0, progress=False)
    assert figures["nll"].value == pytest.approx(exact, abs=0.01)
    assert figures["negative_elbo"].value == pytest.approx(exact, abs=0.01)
    assert figures["bits_per_dim"].value == pytest.approx(exact / 12 / np.log(2), abs=0.002)
    assert figures["active_units"].value == 3


def test_importance_sampling_closes_the_gap_of_a_wrong_posterior():
    vae, pixels, exact = model_and_data(widening=2)
    figures, _ = likelihood_figures(vae, pixels, Effort(), seed=0, progress=False)
    gap = 3 * (1.5 - np.log(2))  # The divergence of N(0, 4) from N(0, 1), for each latent.
    assert figures["nll"].value == pytest.approx(exact, abs=0.015)
    assert figures["negative_elbo"].value == pytest.approx(exact + gap, abs=0.02)


def test_annealing_finds_the_likelihood_and_blames_the_encoder():
    vae, pixels, exact = model_and_data(widening=2)
    figures, _ = likelihood_figures(
        vae, pixels, Effort(ais=True, ais_images=600), seed=0, progress=False
    )
    assert figures["nll_ais"].value == pytest.approx(exact, abs=0.1)
    assert figures["amortisation_gap"].value == pytest.approx(3 * (1.5 - np.log(2)), abs=0.1)
    assert figures["approximation_gap"].value == pytest.approx(0, abs=0.05)
    assert figures["ais_gap"].value == pytest.approx(0, abs=0.02)
