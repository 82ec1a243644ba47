import jax
import numpy as np
import pytest
from scipy.stats import norm

import estimand as es
from estimand.models.priors import StandardNormal
from estimand.models.regularisers import discrepancy
from estimand.models.structured_priors import Layered
from estimand.runs.scoring import score_images

QUICK = {"evaluate": False, "progress": False}


@pytest.mark.parametrize("model", ["mmd-vae", "hierarchical-vae", "sequential-vae"])
@pytest.mark.slow
def test_a_variant_learns_a_true_bound_and_reopens(bars, model, tmp_path):
    es.train(bars, model, epochs=30, out=tmp_path / "run", **QUICK)
    run = es.load(tmp_path / "run")
    test = run.held_out.images
    assert np.abs(run.decode(run.encode(test)) - test.pixels.astype(int)).mean() < 12
    scores = score_images(run.model, test.pixels, 20, seed=0)
    # The noise alone takes 3.5 nats a pixel, so a lower figure would not be a bound.
    assert 64 * 3.5 < scores.nll.mean() < scores.negative_elbo.mean()


def test_a_layered_prior_has_its_marginal_density_on_average(rng, agrees):
    """The code is 2u + noise, for a standard u, and the posterior of u is off."""

    def up(z):
        return z @ np.float32([[0.3, 0]]) - np.float32([[0, 0.3]])

    prior = Layered(up, lambda u: u @ np.float32([[2, 0]]), StandardNormal(1), 1, 1)
    whole = np.stack([np.full(20_000, 1.5), rng.normal(size=20_000)], axis=1, dtype=np.float32)
    assert agrees(np.exp(prior.log_prob(whole)), norm.pdf(1.5, 0, 5**0.5))
    assert agrees(prior.sample(jax.random.key(0), 20_000) ** 2, 5)


def test_the_discrepancy_is_zero_on_average_only_between_like_sets(rng, agrees):
    codes, drawn = rng.normal(size=(2, 300, 32, 3)).astype(np.float32)
    assert agrees(jax.vmap(discrepancy)(codes, drawn), 0)
    assert not agrees(jax.vmap(discrepancy)(1.3 * codes, drawn), 0)


@pytest.mark.slow
def test_a_conditional_vae_draws_the_asked_class_though_labels_are_missing(bars):
    labels = np.where(np.arange(600) % 3, np.where(bars.labels < 8, "row", "column"), "")
    run = es.train(bars, labels=labels, conditional=True, epochs=40, **QUICK)
    for label, axis in (("Row", 2), ("column", 1)):
        samples = run.sample(100, label=label)[..., 0]
        assert np.mean(samples.mean(axis).std(1) > samples.mean(3 - axis).std(1)) > 0.85


def test_editing_and_interpolating_follow_the_codes(trained, bars):
    row, column = (bars.pixels[bars.labels == kind][0] for kind in (2, 12))
    edited = trained.edit(row, trained.direction(12, away_from=2))[0]
    assert np.abs(edited - column.astype(int)).mean() < 15 < np.abs(row - column.astype(int)).mean()
    path = trained.interpolate(row, column[..., 0], steps=5)
    np.testing.assert_allclose(path[[0, -1]], trained.decode(trained.encode([row, column])), atol=1)
    assert (np.diff(path[:, 2, 0, 0].astype(int)) <= 3).all()
    for mistake, message in (
        (lambda: trained.interpolate(bars[:2], row), "got 2 and 1"),
        (lambda: trained.direction(1, examples=bars.pixels), "two or more labels"),
        (lambda: trained.sample(1, label=1), "--conditional"),
    ):
        with pytest.raises(es.InputError, match=message):
            mistake()


@pytest.mark.parametrize(
    "model",
    ["factor-vae", *(pytest.param(x, marks=pytest.mark.slow) for x in ("beta-tc-vae", "dip-vae"))],
)
def test_a_penalised_vae_learns_uncorrelated_latents_and_keeps_its_factors(model, rng, tmp_path):
    shades = rng.uniform(30, 220, (1500, 2))
    pixels = np.uint8(shades.repeat(8, axis=1) + rng.normal(0, 4, (1500, 16))).reshape(-1, 4, 4, 1)
    factors = {"top": shades[:, 0], "bottom": shades[:, 1]}
    es.train(pixels, model, factors=factors, latents=3, epochs=60, out=tmp_path / "run", **QUICK)
    run = es.load(tmp_path / "run")
    test = run.held_out.images
    np.testing.assert_allclose(test.pixels[:, :2].mean((1, 2, 3)), test.factors["top"], atol=7)
    assert np.abs(run.decode(run.encode(test)) - test.pixels.astype(int)).mean() < 10
    codes = run.encode(pixels)
    assert np.abs(np.triu(np.cov(codes.T), 1)).max() < 0.15
    with pytest.raises(es.InputError, match="9 rows of factors for 1,500 images"):
        es.train(pixels, model, factors=shades[:9], **QUICK)
