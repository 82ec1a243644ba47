"""Small random programs, with another estimator at each site, against enumeration."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import estimand as es
from estimand.distributions import Bernoulli
from estimand.gradients.estimators import (
    DisARM,
    Enumerate,
    LeaveOneOut,
    MeasureValued,
    Relax,
    Score,
)

ANY_ORDER = [None, Score(), Score(0.5), LeaveOneOut(2), Enumerate()]
EVERY = [*ANY_ORDER, DisARM(), MeasureValued(), Relax()]
THETA = jnp.array([0.0, 0.4, -0.7])


def block(rng, estimators, budget, depth=0):
    """A function of (g, theta, a pair of numbers) to another pair, with at most `budget` draws.

    Each statement reads one of the pair and writes one, so that data flow is worth tracking.
    """
    statements = []
    while budget > 0:
        kind = rng.choice(["sample", "map", "scan", "cond", "bound"], p=[0.3, 0.2, 0.3, 0.1, 0.1])
        spent = (
            1
            if kind == "sample" or budget < 2 or depth == 2
            else 2 * rng.integers(1, budget // 2 + 1)
        )
        statements.append(
            statement(rng, estimators, "sample" if spent == 1 else kind, spent, depth)
        )
        budget -= spent
    statements.insert(rng.integers(len(statements) + 1), statement(rng, estimators, "cost", 0, 0))

    def run(g, theta, pair):
        for number, each in enumerate(statements):
            pair = each(g, str(number), theta, pair)
        return pair

    return run


def statement(rng, estimators, kind, budget, depth):
    read, write, swap, parameter = *rng.integers(2, size=3), rng.integers(3)
    slope, estimator = float(rng.normal()), estimators[rng.integers(len(estimators))]
    inner = [block(rng, estimators, budget // 2, depth + 1) for _ in range(2 * (budget > 1))]

    def run(g, name, theta, pair):
        def written(value):
            return (pair[0], value) if write else (value, pair[1])

        def step(g, carry, _):
            return inner[0](g, theta, carry)[:: -1 if swap else 1], None

        match kind:
            case "cost":
                g.cost(name, jnp.cos(2 * pair[read] + theta[parameter]))
                return pair
            case "sample":
                logit = theta[parameter] + slope * pair[read]
                return written(1.0 * g.sample(name, Bernoulli(logits=logit), estimator))
            case "map":
                starts = jnp.stack([pair[read], 1 - pair[read]])
                ends = g.map(name, lambda g, x: inner[0](g, theta, written(x))[swap], starts)
                return written(ends[0] * ends[1] - ends[1])
            case "bound":
                return written(g.bound(name, lambda g: inner[0](g, theta, pair)[swap], 2)[0])
            case "scan":
                return g.scan(name, step, pair, length=2)[0]
        return g.cond(name, pair[read] > 0.5, *inner, theta, pair)

    return run


def random_program(seed, estimators):
    body = block(np.random.default_rng(seed), estimators, budget=7)
    return lambda g, theta: g.cost("end", body(g, theta, (jnp.zeros(()), jnp.ones(())))[0] ** 2)


few = settings(max_examples=8, phases=[Phase.generate])


@few
@given(st.integers(0, 10_000))
def test_gradients(enumerated, draws, agrees, seed):
    program = random_program(seed, EVERY)
    exact = jax.jit(jax.grad(enumerated(program)))(THETA)
    assert agrees(draws(jax.grad(es.expectation(program)), THETA, 10_000), exact)


@settings(few, max_examples=3)
@given(st.integers(0, 10_000))
def test_second_derivatives(enumerated, draws, agrees, seed):
    program = random_program(seed, ANY_ORDER)
    exact = jax.jit(jax.hessian(enumerated(program)))(THETA)
    assert agrees(draws(jax.hessian(es.expectation(program)), THETA, 10_000), exact)


@few
@given(st.integers(0, 10_000))
def test_enumeration_is_exact(enumerated, seed):
    """With no noise to hide in, this finds any cost that a draw was not credited with."""
    program = random_program(seed, [Enumerate()])
    found = jax.jit(jax.value_and_grad(es.expectation(program)))(THETA, jax.random.key(0))
    exact = jax.jit(jax.value_and_grad(enumerated(program)))(THETA)
    np.testing.assert_allclose(np.hstack(found), np.hstack(exact), atol=2e-5)
