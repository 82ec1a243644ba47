import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import estimand as es
from estimand.distributions import Bernoulli, Normal
from estimand.gradients.estimators import LeaveOneOut, Pathwise


def draws(function, theta, count=40_000):
    keys = jax.random.split(jax.random.key(0), count)
    return np.asarray(jax.jit(jax.vmap(function, (None, 0)))(theta, keys))


def coin(distribution, estimator=None):
    def program(g, theta):
        z = g.sample("z", distribution(theta), estimator)
        g.cost("loss", (z - 0.2) ** 2)

    return es.expectation(program)


def exact_coin(theta):
    return 0.04 + 0.6 * jax.nn.sigmoid(theta)


@pytest.mark.parametrize("theta", [0.0, 0.3])
@pytest.mark.parametrize(
    "distribution",
    [
        lambda theta: Bernoulli(logits=theta),
        lambda theta: Bernoulli(probs=jax.nn.sigmoid(theta)),
        lambda theta: numpyro.Bernoulli(logits=theta),
        lambda theta: numpyro.Bernoulli(logits=theta[None]).to_event(1),
        lambda theta: numpyro.Binomial(1, logits=theta),
        lambda theta: numpyro.Categorical(logits=jnp.stack([0.0, theta])),
    ],
)
def test_discrete_gradients_match_enumeration(distribution, theta, agrees):
    loss = coin(distribution)
    assert agrees(draws(jax.grad(loss), theta), jax.grad(exact_coin)(theta))


@pytest.mark.parametrize("theta", [0.0, 1.0])
def test_value_and_second_derivative_match_enumeration(theta, agrees):
    loss = coin(lambda theta: numpyro.Bernoulli(logits=theta), LeaveOneOut(2))
    assert agrees(draws(loss, theta), exact_coin(theta))
    assert agrees(draws(jax.hessian(loss), theta), jax.hessian(exact_coin)(theta))


def test_the_check_catches_a_five_percent_bias(agrees):
    gradients = draws(jax.grad(coin(lambda theta: Bernoulli(logits=theta))), 0.3)
    assert not agrees(1.05 * gradients, jax.grad(exact_coin)(0.3))


def test_pathwise_matches_the_closed_form_with_pytree_parameters(agrees):
    def program(g, theta, target):
        z = g.sample("z", Normal(theta["mean"], theta["scale"]), Pathwise())
        g.cost("loss", (z - target) ** 2)

    def gradient(theta, key):
        found = jax.grad(es.expectation(program))(theta, key, 2.0)
        return jnp.stack([found["mean"], found["scale"]])

    assert agrees(draws(gradient, {"mean": 0.5, "scale": 1.5}), [-3.0, 3.0])


def test_the_default_is_right_through_a_comparison(agrees):
    def program(g, mean):
        g.cost("step", g.sample("x", Normal(mean, 1.0)) > 0)

    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), norm.pdf(0.3))


def test_a_pathwise_draw_may_set_a_discrete_one(agrees):
    def program(g, mean):
        x = g.sample("x", Normal(mean, 1.0), Pathwise())
        g.cost("loss", x * g.sample("z", Bernoulli(logits=x)))

    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    exact = jax.grad(lambda mean: weights @ jax.nn.silu(mean + nodes) / weights.sum())(0.3)
    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), exact)


@settings(max_examples=2)
@given(st.integers(0, 10_000))
def test_draws_before_in_and_after_a_map_match_enumeration(agrees, seed):
    rng = np.random.default_rng(seed)
    theta, table = rng.normal(size=4).astype("f"), jnp.asarray(rng.normal(size=(2, 2, 2, 2)))

    def program(g, theta):
        first = g.sample("first", Bernoulli(logits=theta[0]))

        def element(g, logit):
            z = g.sample("z", Bernoulli(logits=logit + first))
            g.cost("own", logit * z)
            return z

        pair = g.map("pair", element, theta[1:3])
        last = g.sample("last", Bernoulli(logits=theta[3] * pair[0]))
        g.cost("joint", table[first, pair[0], pair[1], last])

    def exact(theta):
        z = jnp.array(list(itertools.product((0, 1), repeat=4))).T
        logits = jnp.stack([theta[0] + 0 * z[0], theta[1] + z[0], theta[2] + z[0], theta[3] * z[1]])
        chances = jax.nn.sigmoid((2 * z - 1) * logits).prod(axis=0)
        return chances @ (theta[1] * z[1] + theta[2] * z[2] + table[*z])

    loss = es.expectation(program)
    assert agrees(draws(jax.grad(loss), theta), jax.grad(exact)(theta))
    assert agrees(draws(jax.hessian(loss), theta), jax.hessian(exact)(theta))


def test_an_element_of_a_map_is_not_credited_with_the_others_costs():
    def program(g, theta):
        g.map("each", lambda g, t: g.cost("c", g.sample("z", Bernoulli(logits=t))), theta)

    gradient = jax.grad(es.expectation(program))
    alone, among_many = (draws(gradient, jnp.zeros(n), 4000)[:, 0].var() for n in (1, 50))
    assert among_many == pytest.approx(alone, rel=0.15)


def test_the_baseline_takes_out_a_constant_cost():
    def program(g, theta, constant):
        g.cost("loss", g.sample("z", Bernoulli(logits=theta)) + constant)

    gradient = jax.grad(es.expectation(program))
    plain, shifted = (draws(lambda t, k, c=c: gradient(t, k, c), 0.3, 50) for c in (0.0, 100.0))
    np.testing.assert_allclose(shifted, plain, atol=1e-4)


def test_auxiliary_output_and_running_without_jit():
    def program(g, theta):
        z = g.sample("z", Bernoulli(logits=theta))
        g.cost("loss", z)
        return {"z": z}

    gradient, aux = jax.grad(es.expectation(program, has_aux=True), has_aux=True)(
        90.0, jax.random.key(1)
    )
    assert aux == {"z": 1}
    assert gradient == pytest.approx(0)


def shifted(distribution, by):
    return numpyro.TransformedDistribution(
        distribution, numpyro.transforms.AffineTransform(by, 1.0)
    )


def sampled(g, theta):
    return g.sample("z", Normal(theta, 1.0))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda g, t: (sampled(g, t), sampled(g, t)), "'z' is used twice"),
        (lambda g, t: jax.vmap(lambda x: sampled(g, x))(t * jnp.ones(2)), "Use g.map"),
        (lambda g, t: jax.lax.map(lambda _: sampled(g, t), jnp.ones(2)), "Use g.map"),
        (lambda g, t: g.map("m", lambda _, x: sampled(g, x), jnp.ones(2)), "outer graph"),
        (lambda g, t: g.map("m", sampled, t), "first axis"),
        (lambda g, t: g.sample("z", Bernoulli(logits=t), Pathwise()), "site 'z'.*LeaveOneOut"),
        (lambda g, t: g.sample("u", numpyro.Uniform(0, t)), "site 'u'.*support moves"),
        (lambda g, t: g.sample("e", shifted(numpyro.Exponential(1.0), t)), "support moves"),
        (lambda g, t: g.sample("l", shifted(numpyro.LogNormal(), t).expand([2])), "support moves"),
        (lambda g, t: g.sample("m", Normal(t, 1.0).mask(False)), "masked"),
        (lambda g, t: g.sample("d", numpyro.Delta(t)), "site 'd'.*support moves"),
        (
            lambda g, t: g.sample("z", Normal(t, 1), Pathwise),
            "needs a distribution and an estimator",
        ),
        (lambda g, t: g.sample("z", Normal(t, 1), LeaveOneOut(1)), "at least 2"),
    ],
)
def test_programs_that_would_be_wrong_are_refused(program, message):
    with pytest.raises(es.GradientError, match=message):
        jax.jit(jax.grad(es.expectation(program)))(0.3, jax.random.key(0))


def test_fixed_bounds_are_not_taken_for_moving_ones(agrees):
    def program(g, theta):
        g.cost("loss", theta * g.sample("u", numpyro.Uniform(0.0, 2.0)))
        g.cost("shifted", g.sample("n", shifted(Normal(), theta)))

    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), 2.0)
