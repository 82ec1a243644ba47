import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import pytest

import estimand as es
from estimand.distributions import Bernoulli, Normal
from estimand.gradients.estimators import (
    DisARM,
    Draw,
    Enumerate,
    Estimator,
    GumbelSoftmax,
    LeaveOneOut,
    MeasureValued,
    MovingAverage,
    Pathwise,
    Relax,
    Score,
    StraightThrough,
    Vimco,
)

KEY = jax.random.key(0)


def test_pytree_parameters_and_further_arguments(draws, agrees):
    def program(g, theta, target, *, power):
        z = g.sample("z", Normal(theta["mean"], theta["scale"]))
        g.cost("loss", (z - target) ** power)

    def gradient(theta, key):
        found = jax.grad(es.expectation(program))(theta, key, 2.0, power=2)
        return jnp.stack([found["mean"], found["scale"]])

    assert agrees(draws(gradient, {"mean": 0.5, "scale": 1.5}), [-3.0, 3.0])


def test_a_pathwise_draw_may_set_a_discrete_one(draws, agrees):
    def program(g, mean):
        x = g.sample("x", Normal(mean, 1.0))
        g.cost("loss", x * g.sample("z", Bernoulli(logits=x)))

    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    exact = jax.grad(lambda mean: weights @ jax.nn.silu(mean + nodes) / weights.sum())(0.3)
    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), exact)


def coin(g, theta, estimator=None, constant=0.0):
    z = g.sample("z", Bernoulli(logits=theta), estimator)
    g.cost("loss", z + constant)
    return {"z": z, "note": "text"}


def test_the_third_derivative(draws, agrees):
    def third(f):
        return jax.grad(jax.grad(jax.grad(f)))

    loss = es.expectation(lambda g, theta: coin(g, theta, LeaveOneOut()))
    assert agrees(draws(third(loss), 0.0), third(jax.nn.sigmoid)(0.0))


def test_the_baseline_takes_out_a_constant_cost(draws):
    hessian = jax.hessian(es.expectation(coin))
    plain, shifted = (
        draws(lambda t, k, c=c: hessian(t, k, LeaveOneOut(), c), 0.3, 50) for c in (0.0, 100.0)
    )
    np.testing.assert_allclose(shifted, plain, atol=1e-4)


@pytest.mark.parametrize("estimator", [LeaveOneOut(), Enumerate(), DisARM()])
def test_auxiliary_output_is_from_a_true_draw_and_jit_is_not_needed(estimator):
    loss = es.expectation(coin, has_aux=True)
    gradient, aux = jax.grad(loss, has_aux=True)(90.0, jax.random.PRNGKey(1), estimator)
    assert aux == {"z": 1, "note": "text"}
    assert gradient == pytest.approx(0)


def test_outside_jit_python_may_look_at_constants():
    def program(g, theta):
        steps = int(jnp.ceil(0.5))
        g.scan("steps", lambda g, _, x: (coin(g, theta)["z"], None), 0.0, length=steps)

    assert jax.grad(es.expectation(program))(3.0, KEY) == pytest.approx(0.0451767, rel=1e-4)


def test_under_vmap_each_theta_gets_what_it_would_alone():
    gradient = jax.jit(jax.grad(es.expectation(lambda g, theta: coin(g, theta, DisARM()))))
    thetas = jnp.array([-1.0, 0.5])
    alone = [gradient(theta, KEY) for theta in thetas]
    np.testing.assert_allclose(jax.vmap(gradient, (0, None))(thetas, KEY), alone, rtol=1e-6)


def test_sites_elements_steps_and_keys_all_have_independent_noise():
    def program(g, _):
        def element(g, _):
            return jnp.stack([g.sample(name, Normal()) for name in "ab"])

        return g.scan(
            "steps", lambda g, *_: (None, g.map("m", element, jnp.ones(3))), None, length=2
        )[1]

    def noise(seed):  # Keys from neighbouring seeds differ in one bit.
        return es.expectation(program, has_aux=True)(0.0, jax.random.key(seed))[1].ravel()

    values = np.asarray(jax.jit(jax.vmap(noise))(jnp.arange(40_000))).reshape(20_000, -1)
    assert np.abs(np.corrcoef(values.T) - np.eye(24)).max() < 4.5 / np.sqrt(20_000)


def test_a_scan_is_traced_the_same_at_any_length():
    def size(steps):
        def program(g, theta):
            g.scan(
                "s",
                lambda g, z, _: (coin(g, theta + z, LeaveOneOut())["z"], None),
                0.0,
                length=steps,
            )

        return str(jax.make_jaxpr(jax.grad(es.expectation(program)))(0.3, KEY)).count(" = ")

    assert size(10) == size(1000)


def test_loops_may_be_empty():
    def program(g, theta):
        g.map("none", lambda g, t: coin(g, t)["z"], jnp.zeros(0))
        g.scan("never", lambda g, z, _: (coin(g, z)["z"], None), theta, length=0)
        g.cost("only", 2 * theta)

    assert jax.grad(es.expectation(program))(0.3, KEY) == 2


def test_a_branch_that_is_not_taken_cannot_spoil_the_gradient(draws, agrees):
    def program(g, theta):
        z = g.sample("z", Bernoulli(logits=theta))
        g.cond("if", z, lambda g: g.cost("root", jnp.sqrt(z * theta - 0.1)), lambda g: None)

    exact = jax.grad(lambda theta: jax.nn.sigmoid(theta) * jnp.sqrt(theta - 0.1))(0.3)
    assert agrees(draws(jax.grad(es.expectation(program)), 0.3), exact)


def test_the_state_is_passed_in_and_returned_with_the_auxiliary_output():
    loss, estimator = es.expectation(coin, has_aux=True), Score(MovingAverage())
    step = eqx.filter_jit(loss.with_state)
    _, (state, aux) = step(jnp.array(90.0), KEY, loss.init(90.0, estimator), estimator, 4.0)
    assert aux["z"] == 1
    assert state["z"].mean == pytest.approx(5)
    with pytest.raises(es.GradientError, match=r"sites \['z'\]; got \[\]"):
        loss.with_state(0.3, KEY, {}, estimator)


def sampled(g, theta, estimator=None):
    return g.sample("z", Normal(theta, 1.0), estimator)


def flip(g, theta, estimator=None):
    return g.sample("z", Bernoulli(logits=theta), estimator)


class Unsummed(Estimator):
    def draw(self, key, distribution):
        return Draw(value := distribution.sample(key), distribution.log_prob(value))


TWO = jnp.ones(2)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda g, t: (sampled(g, t), sampled(g, t)), "'z' is used twice"),
        (lambda g, t: jax.vmap(lambda x: sampled(g, x))(t * TWO), "'z' is inside.*Use g.map"),
        (lambda g, t: jax.lax.map(lambda _: flip(g, t), TWO), "'z' is inside.*g.scan"),
        (lambda g, t: jax.lax.cond(True, *[lambda: flip(g, t)] * 2), "'z' is inside.*g.cond"),
        (lambda g, t: g.map("m", lambda g, x: jax.jit(lambda: flip(g, x))(), TWO), "is inside"),
        (lambda g, t: g.map("m", lambda _, x: sampled(g, x), TWO), "outer graph"),
        (lambda g, t: g.map("m", sampled, t), "first axis"),
        (lambda g, t: g.scan("s", lambda g, c, x: (c, x), t), "first axis"),
        (lambda g, t: g.scan("s", lambda g, c, x: c, t, TWO), r"must return \(carry, y\)"),
        (lambda g, t: g.cond("c", TWO, sampled, sampled, t), "one truth value"),
        (lambda g, t: g.cond("c", True, flip, lambda g, t: TWO, t), "the same shapes"),
        (lambda g, t: g.bound("b", lambda g: t * TWO, 3), "one log weight"),
        (lambda g, t: 1 if flip(g, t) else 0, "Use g.cond"),
        (lambda g, t: g.sample(Normal(), Score()), "must be a name"),
        (lambda g, t: sampled(g, t, Pathwise), "needs a distribution and an estimator"),
        (lambda g, t: flip(g, t, Pathwise()), "site 'z'.*LeaveOneOut"),
        (lambda g, t: sampled(g, t, DisARM()), "site 'z'.*needs a Bernoulli"),
        (lambda g, t: sampled(g, t, Enumerate()), "finitely many"),
        (lambda g, t: flip(g, t, Vimco()), "inside g.bound"),
        (lambda g, t: flip(g, t * jnp.ones(100), Enumerate()), "site 'z'.*at most 65,536"),
        (lambda g, t: flip(g, t * jnp.ones(5000), MeasureValued()), "at most 4,096"),
        (lambda g, t: flip(g, t, Score(MovingAverage())), "site 'z'.*with_state"),
        (lambda g, t: flip(g, t, Score(TWO)), "must be one number"),
        (lambda g, t: flip(g, t, Score("mean")), "A baseline is a number"),
        (lambda g, t: flip(g, t, LeaveOneOut(1)), "at least 2"),
        (lambda g, t: flip(g, t, GumbelSoftmax(0.0)), "temperature.*above 0"),
        (lambda g, t: flip(g, t, Relax(width=-1)), "whole width"),
        (lambda g, t: flip(g, t * TWO, Unsummed()), "scalar log_weight"),
        (lambda g, t: g.sample("m", Bernoulli(logits=t).mask(False)), "masked"),
        (
            lambda g, t: g.sample("c", numpyro.LeftCensoredDistribution(Normal(t), True), Score()),
            "censored",
        ),
        (lambda g, t: g.sample("z", Normal(t), value=TWO), "the distribution's shape"),
        (lambda g, t: g.sample("z", Normal(t), LeaveOneOut(), value=1.0), r"needs Score\(\)"),
        (lambda g, t: g.sample("k", numpyro.Categorical(TWO / 2), GumbelSoftmax()), "OneHot"),
        (lambda g, t: g.cost("c", flip(g, t, StraightThrough()) > 0.5), "only by comparisons"),
        (
            lambda g, t: g.cost("c", numpyro.Bernoulli(0.2).log_prob(flip(g, t, GumbelSoftmax()))),
            "gives -inf",
        ),
    ],
)
def test_programs_that_would_be_wrong_are_refused(program, message):
    with pytest.raises(es.GradientError, match=message):
        jax.jit(jax.grad(es.expectation(program)))(0.3, KEY)


@pytest.mark.parametrize("key", [0, jax.random.split(KEY)])
def test_anything_but_one_key_is_refused(key):
    with pytest.raises(es.GradientError, match="one random key"):
        es.expectation(coin)(0.3, key)
