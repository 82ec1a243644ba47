"""Every unbiased estimator, against enumeration or a closed form. A new one joins a list."""

import math
from functools import cache, partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import pytest
from jax.scipy.stats import norm

import estimand as es
from estimand.distributions import Bernoulli, Normal, OneHotCategorical
from estimand.gradients.estimators import (
    ControlVariate,
    DisARM,
    Enumerate,
    LearntBaseline,
    LeaveOneOut,
    MeasureValued,
    MovingAverage,
    Pathwise,
    Relax,
    Score,
)

THETA = jnp.array([0.0, 0.3, -0.6])  # The first logit is exactly 0.
ESTIMATORS = {
    "default": None,
    "score": Score(),
    "fixed baseline": Score(0.7),
    "moving average": Score(MovingAverage()),
    "learnt baseline": Score(
        LearntBaseline(eqx.nn.Linear(2, 1, key=jax.random.key(0)), jnp.ones(2))
    ),
    "control variate": Score(ControlVariate(lambda z: jnp.sin(z))),
    "leave one out": LeaveOneOut(2),
    "enumerate": Enumerate(),
    "measure valued": MeasureValued(),
    "disarm": DisARM(),
    "rebar": Relax(width=0),
    "relax": Relax(width=4, learning_rate=0.1),
}


def vector(g, theta, estimator):
    """NumPyro's own class, with a cost that joins the elements and depends on theta directly."""
    z = g.sample("z", numpyro.Bernoulli(logits=theta).to_event(1), estimator)
    g.cost("joint", (z.sum() - 0.8) ** 2 + theta[1] * z[0])


def delayed(g, theta, estimator):
    """Each cost comes one step after its draw."""

    def step(g, previous, logit):
        g.cost("late", 2 * previous - 0.5)
        return g.sample("z", Bernoulli(logits=logit), estimator), None

    g.scan("steps", step, 0.0, theta)


def chain(g, theta, estimator):
    def step(g, state, _):
        state = g.sample("z", Bernoulli(logits=theta[0] + (2 + theta[1]) * state), estimator)
        g.cost("visit", state)
        return state, None

    last, _ = g.scan("steps", step, 0.0, length=3)
    g.cost("last", theta[2] * last)


def map_in_scan(g, theta, estimator):
    """The carry swaps the elements, so that each one's cost comes from the other's draw."""

    def step(g, states, _):
        def element(g, inputs):
            logit, state, price = inputs
            g.cost("held", price * state)
            return g.sample("z", Bernoulli(logits=logit + state), estimator)

        return g.map("pair", element, (theta[:2], states, jnp.array([3.0, -1.0])))[::-1], None

    g.scan("steps", step, jnp.zeros(2), length=3)


def scan_in_map(g, theta, estimator):
    def episode(g, logit):
        def step(g, total, _):
            z = g.sample("z", Bernoulli(logits=logit - total), estimator)
            g.cost("own", z * logit)
            return total + z, None

        return g.scan("steps", step, 0.0, length=2)[0]

    g.cost("joint", g.map("episodes", episode, theta[:2]).prod())


def branches(g, theta, estimator):
    """A cost that depends on the first draw only by being in its branch."""

    def heads(g):
        g.cost("fee", 2.0)
        return g.sample("again", Bernoulli(logits=theta[1]), estimator)

    first = g.sample("first", Bernoulli(logits=theta[0]), estimator)
    g.cost("result", g.cond("toss", first, heads, lambda g: theta[2]) ** 2)


def separate(g, theta, estimator):
    def element(g, logit):
        q = Bernoulli(logits=logit)
        z = g.sample("z", q, estimator)
        g.cost("elbo", q.log_prob(z) + 5 * (z - 0.1) ** 2)

    g.map("each", element, theta)


PROGRAMS = [vector, delayed, chain, map_in_scan, scan_in_map, branches, separate]


@pytest.fixture(scope="module")
def truth(enumerated):
    @cache
    def of(program):
        exact = enumerated(partial(program, estimator=None))
        return jax.jit(lambda t: (exact(t), jax.grad(exact)(t), jax.hessian(exact)(t)))(THETA)

    return of


def loss_of(program, estimator, theta):
    """(theta, key) -> estimate, from a state that has had a call to learn from."""
    loss = es.expectation(lambda g, theta: program(g, theta, estimator))
    if not (state := loss.init(theta)):
        return loss
    rng = np.random.default_rng(0)  # Any state at all must leave the gradient unbiased.
    state = jax.tree.map(lambda a: (a + rng.uniform(0.2, 0.5, a.shape)).astype(a.dtype), state)
    return lambda theta, key: loss.with_state(theta, key, state)[0]


def value_and_gradient(loss):
    return lambda theta, key: jnp.hstack(jax.value_and_grad(loss)(theta, key))


def check(agrees, estimates, exact):
    assert agrees(estimates, exact)
    assert not agrees(1.05 * estimates[:, 1:], exact[1:]), "A 5% bias would have gone unseen."


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_bernoulli_programs_match_enumeration(name, program, truth, draws, agrees):
    estimates = draws(value_and_gradient(loss_of(program, ESTIMATORS[name], THETA)), THETA, 150_000)
    check(agrees, estimates, np.hstack(truth(program)[:2]))


@pytest.mark.parametrize("program", [vector, chain, map_in_scan, branches])
@pytest.mark.parametrize("name", [n for n, e in ESTIMATORS.items() if not e or e.order > 1])
def test_second_derivatives_match_enumeration(name, program, truth, draws, agrees):
    hessians = draws(jax.hessian(loss_of(program, ESTIMATORS[name], THETA)), THETA)
    assert agrees(hessians, truth(program)[2])
    assert not agrees(1.2 * hessians, truth(program)[2])


@pytest.mark.parametrize("name", [n for n, e in ESTIMATORS.items() if e and e.order == 1])
def test_first_order_estimators_refuse_a_second_derivative(name):
    loss = loss_of(vector, ESTIMATORS[name], THETA)
    with pytest.raises(es.GradientError, match=r"site 'z'.*up to order 1"):
        jax.eval_shape(jax.hessian(loss), THETA, jax.random.key(0))


class FivePercentOff(Score):
    def draw(self, key, distribution):
        draw = super().draw(key, distribution)
        return draw._replace(log_weight=1.05 * draw.log_weight)


@pytest.mark.parametrize("program", [vector, delayed, chain, map_in_scan])
def test_an_estimator_with_a_planted_bias_fails(program, truth, draws, agrees):
    gradients = draws(jax.grad(loss_of(program, FivePercentOff(), THETA)), THETA, 400_000)
    assert not agrees(gradients, truth(program)[1])


def one_site(distribution, cost):
    return lambda g, theta, estimator: g.cost(
        "cost", cost(g.sample("x", distribution(theta), estimator))
    )


TABLE = jnp.array([0.5, -1.0, 3.0])
SCORES = ["default", "score", "moving average", "leave one out"]
# A distribution, a cost, its expectation, and the estimators that apply.
CLOSED_FORMS = {
    "normal": (
        lambda t: Normal(t[1:], jnp.exp(t[0])),
        lambda x: x[0] ** 2 + 2 * x[1],
        lambda t: t[1] ** 2 + jnp.exp(2 * t[0]) + 2 * t[2],
        [*SCORES, "control variate", "measure valued", "pathwise"],
    ),
    "comparison": (
        lambda t: Normal(t[1], jnp.exp(t[0])),
        lambda x: x > 0,
        lambda t: norm.cdf(t[1] / jnp.exp(t[0])),
        [*SCORES, "measure valued"],
    ),
    "poisson": (
        lambda t: numpyro.Poisson(jnp.exp(t[:2])),
        lambda n: n[0] * n[1] + 3 * n[0] - 5,
        lambda t: jnp.exp(t[0] + t[1]) + 3 * jnp.exp(t[0]) - 5,
        [*SCORES, "measure valued"],
    ),
    "index": (
        lambda t: numpyro.Categorical(logits=t),
        lambda k: TABLE[k],
        lambda t: jax.nn.softmax(t) @ TABLE,
        [*SCORES, "enumerate", "relax"],
    ),
    "one hot": (
        lambda t: OneHotCategorical(logits=jnp.stack([t, t / 2])),
        lambda z: (z[0] @ TABLE) * (z[1] @ TABLE + 2),
        lambda t: (jax.nn.softmax(t) @ TABLE) * (jax.nn.softmax(t / 2) @ TABLE + 2),
        ["leave one out", "enumerate", "rebar", "relax"],
    ),
    "binomial": (
        lambda t: numpyro.Binomial(3, logits=t[0]),
        lambda n: n,
        lambda t: 3 * jax.nn.sigmoid(t[0]),
        ["default", "enumerate"],
    ),
    "expanded probs": (
        lambda t: numpyro.Bernoulli(probs=0.5 + t[1]).expand([2]),
        lambda z: z[0] * z[1],
        lambda t: (0.5 + t[1]) ** 2,
        ["leave one out", "enumerate", "measure valued", "disarm", "rebar"],
    ),
    "gamma": (
        lambda t: numpyro.Gamma(2 + t[0], 1 + t[1]),
        jnp.log,
        lambda t: jax.scipy.special.digamma(2 + t[0]) - jnp.log(1 + t[1]),
        ["default", "pathwise", "leave one out"],
    ),
    "beta": (
        lambda t: numpyro.Beta(2 + t[0], 2 + t[1]),
        lambda x: x,
        lambda t: (2 + t[0]) / (4 + t[0] + t[1]),
        ["pathwise", "leave one out"],
    ),
    "dirichlet": (
        lambda t: numpyro.Dirichlet(2 + t),
        lambda x: x @ TABLE,
        lambda t: (2 + t) @ TABLE / (2 + t).sum(),
        ["pathwise"],
    ),
    "student": (
        lambda t: numpyro.StudentT(10 + 10 * t[0], t[1], 1.0),
        lambda x: (x + 1) ** 2,
        lambda t: (t[1] + 1) ** 2 + (10 + 10 * t[0]) / (8 + 10 * t[0]),
        ["pathwise"],
    ),
    "moving support": (
        lambda t: numpyro.Uniform(t[2], t[1]),
        jnp.square,
        lambda t: (t[1] ** 2 + t[1] * t[2] + t[2] ** 2) / 3,
        ["default", "pathwise"],
    ),
}


@pytest.mark.parametrize(
    ("case", "name"), [(case, name) for case, row in CLOSED_FORMS.items() for name in row[3]]
)
def test_single_sites_match_their_closed_forms(case, name, draws, agrees):
    distribution, cost, exact, _ = CLOSED_FORMS[case]
    loss = loss_of(one_site(distribution, cost), ESTIMATORS.get(name, Pathwise()), THETA)
    estimates = draws(value_and_gradient(loss), THETA, 100_000)
    check(agrees, estimates, np.hstack(jax.value_and_grad(exact)(THETA)))


@pytest.mark.parametrize("name", ["moving average", "learnt baseline", "relax"])
def test_a_gradient_is_unbiased_while_its_state_learns(name, agrees):
    """A baseline that took in the current cost would shrink the gradient by a tenth."""
    loss = es.expectation(
        partial(one_site(lambda t: Bernoulli(logits=t), lambda z: z), estimator=ESTIMATORS[name])
    )

    def step(state, key):
        return jax.grad(loss.with_state, has_aux=True)(0.3, key, state)[::-1]

    keys = jax.random.split(jax.random.key(0), 20_000)
    gradients = np.asarray(jax.lax.scan(step, loss.init(0.3), keys)[1])
    exact = math.exp(-0.3) / (1 + math.exp(-0.3)) ** 2
    assert agrees(gradients, exact)
    assert not agrees(1.05 * gradients, exact)
