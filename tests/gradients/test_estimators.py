"""What is particular to each estimator. `test_contract` checks that they are unbiased."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import pytest

import estimand as es
from estimand.distributions import Bernoulli, Normal, OneHotCategorical
from estimand.gradients.estimators import (
    ControlVariate,
    DisARM,
    Enumerate,
    GumbelSoftmax,
    LearntBaseline,
    LeaveOneOut,
    MeasureValued,
    MovingAverage,
    ReinMax,
    Relax,
    Score,
    StraightThrough,
    Vimco,
)

KEY = jax.random.key(0)
THETA, TABLE = jnp.array([0.0, 0.3, -0.6]), jnp.array([0.5, -1.0, 3.0])


def one_site(distribution, estimator, cost):
    def program(g, theta):
        g.cost("cost", cost(g.sample("z", distribution(logits=theta), estimator)))

    return es.expectation(program)


def quadratic(z):
    return (z @ TABLE - 0.4) ** 2


@pytest.mark.parametrize("distribution", [Bernoulli, OneHotCategorical])
@pytest.mark.parametrize(
    ("estimator", "cost", "unbiased"),
    [
        (StraightThrough(), lambda z: z @ TABLE, True),
        (StraightThrough(), quadratic, False),
        (ReinMax(), quadratic, True),
        (ReinMax(), lambda z: jnp.exp(z @ TABLE), False),
        (GumbelSoftmax(), lambda z: z @ TABLE, False),
        (GumbelSoftmax(0.02), lambda z: z @ TABLE, True),  # As near as this many draws can tell.
        (GumbelSoftmax(0.02, hard=True), lambda z: z @ TABLE, True),
    ],
)
def test_biased_estimators_are_right_where_theory_says(
    distribution, estimator, cost, unbiased, draws, agrees
):
    exact = jax.jit(jax.grad(one_site(distribution, Enumerate(), cost)))(THETA, KEY)
    gradients = draws(jax.grad(one_site(distribution, estimator, cost)), THETA)
    assert agrees(gradients, exact) == unbiased


ANY_CHOICE = [
    Score(),
    LeaveOneOut(),
    Enumerate(),
    Relax(),
    Relax(temperature=1e-30),
    GumbelSoftmax(1e-30),
    GumbelSoftmax(1e30, hard=True),
    StraightThrough(),
    ReinMax(1e-30),
]
EXTREMES = jnp.array([[0, 0], [1e4, -1e4], [3e38, 0], [-jnp.inf, 0], [jnp.inf, 100], [-90, -90]])


@pytest.mark.parametrize(
    ("distribution", "estimator"),
    [(Bernoulli, each) for each in [*ANY_CHOICE, DisARM(), MeasureValued()]]
    + [(OneHotCategorical, each) for each in ANY_CHOICE],
)
def test_extreme_logits_and_temperatures_give_no_nan(distribution, estimator, draws):
    def program(g, logits):
        q = distribution(logits=logits)
        g.cost("cost", (g.sample("z", q, estimator) * TABLE[:2]).sum() ** 2)

    gradient = jax.vmap(jax.grad(es.expectation(program)), (0, None))
    assert np.isfinite(draws(gradient, EXTREMES, 200)).all()


@pytest.mark.parametrize("estimator", [LeaveOneOut(), Enumerate()])
@pytest.mark.parametrize(
    "distribution",
    [
        lambda t: numpyro.Categorical(logits=jnp.array([0, -jnp.inf, 0]) + t * TABLE),
        lambda t: numpyro.Categorical(jnp.array([1, 0, 0]) * (1 - t) + jnp.array([0, 0, 1]) * t),
    ],
)
def test_an_impossible_outcome_counts_for_nothing(distribution, estimator, draws, agrees):
    def program(g, theta):
        g.cost("cost", jnp.array([1, jnp.inf, 2])[g.sample("k", distribution(theta), estimator)])

    exact = jax.jit(jax.grad(lambda theta: distribution(theta).probs[2]))(0.3)
    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), exact)


def test_a_temperature_may_be_annealed_or_learnt():
    def loss(temperature):
        return one_site(Bernoulli, GumbelSoftmax(temperature), quadratic)(THETA, KEY)

    slopes = jax.jit(jax.vmap(jax.grad(loss)))(jnp.array([0.0, 1e-30, 1.0]))
    assert np.isfinite(slopes).all()
    assert slopes[2] != 0


def test_a_control_variate_that_is_the_cost_leaves_no_variance(draws):
    def program(g, mean):
        x = g.sample("x", Normal(mean, 1.0), Score(ControlVariate(jnp.square, mean**2 + 1)))
        g.cost("cost", x**2)

    np.testing.assert_allclose(draws(jax.grad(es.expectation(program)), 0.3, 20), 0.6, atol=1e-5)


def variance(program, theta, estimator=None):
    return es.compare_estimators(program, theta, {"": estimator}, exact=theta)[""].variance.value


def test_a_learnt_baseline_removes_what_its_features_predict():
    features, network = jnp.linspace(-1, 1, 20)[:, None], eqx.nn.Linear(1, 1, key=KEY)

    def with_baseline(baseline):
        def element(g, inputs):
            z = g.sample("z", Bernoulli(logits=inputs[0]), Score(baseline(inputs[1])))
            g.cost("cost", 1e4 * (z + 30 * inputs[1] + 50))

        return variance(lambda g, theta: g.map("each", element, (theta, features)), jnp.zeros(20))

    learnt = with_baseline(lambda x: LearntBaseline(network, x))
    assert learnt < with_baseline(lambda x: MovingAverage()) / 100


@pytest.mark.parametrize("width", [0, 16])
def test_relax_learns_to_lower_its_variance(width):
    def program(g, theta):
        g.cost("cost", (g.sample("z", Bernoulli(logits=theta)) - 0.45) ** 2)

    untuned = variance(program, 0.3, Relax(width=width, learning_rate=1e-12))
    assert variance(program, 0.3, Relax(width=width, learning_rate=0.02)) < untuned / (
        5 if width else 1.5
    )


@pytest.mark.parametrize(
    "cost", [lambda z: jnp.where(z > 0.5, 3.0, 1.0), numpyro.Bernoulli(0.9).log_prob]
)
def test_relax_is_right_where_the_cost_cannot_be_relaxed(cost, draws, agrees):
    exact = (cost(jnp.ones(())) - cost(jnp.zeros(()))) * jax.grad(jax.nn.sigmoid)(0.3)
    assert agrees(draws(jax.grad(one_site(Bernoulli, Relax(), cost)), 0.3), exact)


def test_relax_survives_a_cost_that_is_infinitely_steep_at_an_outcome(draws):
    loss = one_site(Bernoulli, Relax(), lambda z: jnp.sqrt(1 - z) + jnp.sqrt(z))
    assert np.isfinite(draws(jax.grad(loss), jnp.array([5.0, -50.0]), 1000)).all()


def test_a_replay_passes_no_gradient_to_parameters_in_a_closure(draws, agrees):
    def loss(price, key):
        return one_site(Bernoulli, Relax(), lambda z: price * z)(0.3, key)

    assert agrees(draws(jax.grad(loss), 2.0), jax.nn.sigmoid(0.3))


def bound(estimator):
    def program(g, theta):
        def log_weight(g):
            q = Bernoulli(logits=theta[:2])
            z = g.sample("z", q, estimator)
            return -q.log_prob(z).sum() - 3 * (z @ TABLE[:2] - theta[2]) ** 2 - 20

        g.bound("bound", log_weight, 3)

    return program


@pytest.mark.parametrize("estimator", [Vimco(), LeaveOneOut(2), DisARM(), Relax(), Enumerate()])
def test_a_bound_over_several_samples_matches_enumeration(estimator, enumerated, draws, agrees):
    gradients = draws(jax.grad(es.expectation(bound(estimator))), THETA, 400_000)
    exact = jax.jit(jax.grad(enumerated(bound(None))))(THETA)
    assert agrees(gradients, exact)
    assert not agrees(1.05 * gradients, exact)


def test_vimco_is_the_default_in_a_bound_and_right_to_second_order(enumerated, draws, agrees):
    loss = es.expectation(bound(None))
    assert loss.estimators(THETA) == {"bound/z": Vimco()}
    exact = jax.jit(jax.hessian(enumerated(bound(None))))(THETA)
    assert agrees(draws(jax.hessian(loss), THETA), exact)
    plain = draws(jax.grad(es.expectation(bound(Score()))), THETA, 2000)
    assert draws(jax.grad(loss), THETA, 2000)[:, 0].var() < plain[:, 0].var() / 100
