import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from estimand.models.levels import log_level_probability
from estimand.models.likelihoods import (
    MAX_LOG_SCALE,
    MIN_LOG_SCALE,
    Bernoulli,
    Gaussian,
    LogisticMixture,
)
from estimand.models.priors import GaussianMixture, StandardNormal

LEVELS = np.arange(256, dtype=np.float32) / 255
log_prob = jax.jit(lambda likelihood, outputs, images: likelihood.log_prob(outputs[None], images))


def make(kind, channels=1, pixels=1, **options):
    return kind(*(np.full((channels, pixels), x, np.float32) for x in (0.4, 0.2)), **options)


def outputs_for(likelihood, seed, size):
    shape = likelihood.offset.shape
    return size * np.random.default_rng(seed).standard_normal(shape, np.float32)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.3, 3.0, 30.0]), st.integers(1, 3))
def test_the_logistic_mixture_sums_to_one_over_the_grey_levels(seed, size, components):
    likelihood = make(LogisticMixture, components=components)
    found = log_prob(likelihood, outputs_for(likelihood, seed, size), LEVELS[:, None, None])
    assert logsumexp(np.float64(found)) == pytest.approx(0, abs=2e-3)


def test_the_coupled_logistic_mixture_sums_to_one_over_all_colours():
    likelihood = make(LogisticMixture, channels=3, components=2)
    outputs = outputs_for(likelihood, 0, 0.4)
    rest = np.stack(np.meshgrid(LEVELS, LEVELS), -1).reshape(-1, 2)
    by_red = [
        logsumexp(np.float64(log_prob(likelihood, outputs, np.insert(rest, 0, red, 1)[..., None])))
        for red in LEVELS
    ]
    assert logsumexp(by_red) == pytest.approx(0, abs=1e-4)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0, 50.0]))
def test_bernoulli_sums_to_one_over_all_images(seed, size):
    likelihood = make(Bernoulli, channels=2, pixels=3)
    images = np.float32(list(itertools.product((0, 1), repeat=6))).reshape(-1, 2, 3)
    found = log_prob(likelihood, outputs_for(likelihood, seed, size), images)
    assert logsumexp(np.float64(found)) == pytest.approx(0, abs=1e-5)


def test_the_gaussian_integrates_to_one_in_grey_levels():
    likelihood, grid = make(Gaussian), np.linspace(-600, 800, 5601, dtype=np.float32)
    density = np.exp(
        log_prob(likelihood, outputs_for(likelihood, 0, 0.2), grid[:, None, None] / 255)
    )
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-4)


def test_logistic_levels_are_differences_of_scipys_cdf():
    likelihood = make(LogisticMixture)
    edges = np.concatenate([[-np.inf], LEVELS[1:] - 0.5 / 255, [np.inf]])
    found = np.exp(log_prob(likelihood, np.zeros((2, 1), "f"), LEVELS[:, None, None]))
    np.testing.assert_allclose(found, np.diff(stats.logistic.cdf(edges, 0.4, 0.05)), rtol=1e-3)


def test_logistic_draws_and_mean_follow_its_probabilities(agrees):
    likelihood = make(LogisticMixture, components=2)
    outputs = np.float32([[-0.3], [0.4], [0.5], [1.0], [0.3]])
    chances = np.exp(log_prob(likelihood, outputs, LEVELS[:, None, None]))
    drawn = np.asarray(
        likelihood.sample(jax.random.key(0), jnp.tile(outputs, (50_000, 1, 1)))
    ).ravel()
    assert agrees(np.stack([drawn, drawn == 0], 1), [chances @ LEVELS, chances[0]])
    assert likelihood.mean(outputs).item() == pytest.approx(chances @ LEVELS, abs=1e-3)


def test_colour_draws_follow_the_coupled_probabilities(agrees):
    """Draws from the right distribution have a score of mean zero."""
    likelihood, outputs = make(LogisticMixture, channels=3), jnp.zeros((6, 1))
    drawn = likelihood.sample(jax.random.key(0), jnp.tile(outputs, (20_000, 1, 1)))
    scores = jax.vmap(jax.grad(likelihood.log_prob), (None, 0))(outputs, drawn)
    assert agrees(scores, 0)


@pytest.mark.parametrize("size", [0.0, 1e3])
def test_logistic_gradients_are_finite_at_the_extremes(size):
    likelihood = make(LogisticMixture, channels=3, pixels=4, components=2)
    image = np.tile(np.float32([0, 1, 0.4, 1 / 255]), (3, 1))
    gradient = jax.grad(likelihood.log_prob)(outputs_for(likelihood, 0, size), image)
    assert np.isfinite(gradient).all()


def test_binarising_is_certain_at_the_ends_and_fair_between(agrees):
    pixels = np.tile(np.uint8([0, 1, 128, 254, 255]), (200_001, 1))
    drawn = np.asarray(make(Bernoulli).observe(jax.random.key(0), pixels))
    assert not drawn[:, 0].any()
    assert drawn[:, 4].all()
    assert agrees(drawn, pixels[0] / 255)


def test_the_priors_match_scipy_and_draw_from_themselves(rng, agrees):
    mixture = jax.tree.map(
        lambda a: jnp.float32(rng.normal(size=a.shape) / 2), GaussianMixture(rng, 3, 4)
    )
    codes = rng.standard_normal((5, 3), np.float32)
    weights = np.asarray(jax.nn.softmax(mixture.logits))
    each = stats.norm.logpdf(codes[:, None], mixture.means, np.exp(mixture.log_scales)).sum(-1)
    np.testing.assert_allclose(mixture.log_prob(codes), logsumexp(each, 1, weights), rtol=1e-5)
    np.testing.assert_allclose(
        StandardNormal(3).log_prob(codes), stats.norm.logpdf(codes).sum(1), rtol=1e-5
    )
    drawn = np.asarray(mixture.sample(jax.random.key(0), 50_000))
    assert agrees(drawn, weights @ mixture.means)
    assert agrees(drawn**2, weights @ (mixture.means**2 + np.exp(2 * mixture.log_scales)))


@given(st.integers(0, 255), st.floats(-0.5, 1.5), st.floats(MIN_LOG_SCALE, MAX_LOG_SCALE))
@example(51, 0.2 + 0.5 / 255, -3.0)  # On an edge, where the formula changes sides.
def test_a_levels_log_chance_and_two_derivatives_match_the_plain_formula(level, location, scale):
    def plain(at):
        edges = ((level + jnp.array([-0.5, 0.5])) / 255 - at[0]) * jnp.exp(-at[1])
        tails = jax.nn.log_sigmoid(edges * jnp.array([-1, 1]))
        between = tails.sum() + jnp.log(-jnp.expm1(edges[0] - edges[1]))
        return {0: tails[1], 255: tails[0]}.get(level, between)

    found = level_and_derivatives(np.float32(level / 255), at := np.float32([location, scale]))
    with jax.enable_x64():
        at = np.float64(at)
        expected = plain(at), jax.jacfwd(plain)(at), jax.jacfwd(jax.jacfwd(plain))(at)
    for order, (own, truth) in enumerate(zip(found, map(np.asarray, expected), strict=True)):
        units = np.float64([np.exp(scale), 1])  # A location counts in scales.
        units = [1, units, np.outer(units, units)][order]
        np.testing.assert_allclose(own * units, truth * units, rtol=2e-3, atol=2e-3)


@jax.jit
def level_and_derivatives(value, at):
    def own(at):
        return log_level_probability(value, at[0], at[1])

    return own(at), jax.grad(own)(at), jax.hessian(own)(at)
