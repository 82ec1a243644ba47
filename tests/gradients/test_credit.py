"""A draw is credited with the costs that it can reach, and no others."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import estimand as es
from estimand.distributions import Bernoulli
from estimand.gradients.estimators import Enumerate, MovingAverage, Score

KEY = jax.random.key(0)
PRICES = jnp.array([1.0, 10.0, 100.0])


def credit(program, shape):
    """The cost that each draw is credited with. At a logit of 0, a score is 1/2 or -1/2."""
    return 2 * np.abs(jax.jit(jax.grad(es.expectation(program)))(jnp.zeros(shape), KEY))


def flip(g, logit, name="z"):
    """Always 1, though it depends on the draw."""
    return 1 + 0.0 * g.sample(name, Bernoulli(logits=logit), Score())


def test_by_data_flow():
    def program(g, theta):
        first, second, _ = (flip(g, theta[at], str(at)) for at in range(3))
        g.cost("of the first", first)
        g.cost("of the second", jax.jit(lambda a, b: (a, b))(first, 10 * second)[1])
        g.cost("of both", 100 * first * second)
        g.cost("of neither", 1000.0)

    np.testing.assert_allclose(credit(program, 3), [101, 110, 0])


def test_by_element():
    def program(g, theta):
        def element(g, inputs):
            z = flip(g, inputs[0])
            g.cost("own", inputs[1] * z)
            return z

        g.cost("joint", 1000 * g.map("each", element, (theta, PRICES)).prod())

    np.testing.assert_allclose(credit(program, 3), [1001, 1010, 1100])


@pytest.mark.parametrize(("carried", "expected"), [(True, [111, 110, 100]), (False, [1, 10, 100])])
def test_by_time_step(carried, expected):
    def program(g, theta):
        def step(g, carry, inputs):
            z = flip(g, inputs[0])
            g.cost("now", inputs[1] * z * carry[0])
            return (z, z) if carried else (carry[0], z), None

        g.scan("steps", step, (1.0, 1.0), (theta, PRICES))

    np.testing.assert_allclose(credit(program, 3), expected)


def test_episodes_in_a_map_keep_their_own_costs_to_go():
    def program(g, theta):
        def step(g, carry, inputs):
            g.cost("late", inputs[1] * carry)
            return flip(g, inputs[0]), None

        g.map(
            "episodes",
            lambda g, xs: g.scan("steps", step, 1.0, xs),
            (theta, jnp.stack([PRICES, 2 * PRICES])),
        )

    np.testing.assert_allclose(credit(program, (2, 3)), [[110, 100, 0], [220, 200, 0]])


def test_a_value_drawn_elsewhere_is_credited_with_all_that_follows():
    """The rewards are data, so nothing in the program shows that the actions caused them."""
    actions, rewards = jnp.array([[1, 0, 1], [0, 0, 1]]), jnp.stack([PRICES, 2 * PRICES])

    def program(g, theta):
        def step(g, _, inputs):
            logit, action, reward = inputs
            g.sample("action", Bernoulli(logits=logit), Score(50.0), value=action)
            g.cost("loss", reward)
            return None, None

        g.cost("before", 5000.0)
        g.map("episodes", lambda g, xs: g.scan("steps", step, None, xs), (theta, actions, rewards))
        g.cost("after", 1000.0)

    to_go = rewards[:, ::-1].cumsum(axis=1)[:, ::-1] + 1000
    gradient = jax.grad(es.expectation(program))(jnp.zeros((2, 3)), KEY)
    np.testing.assert_allclose(gradient, (actions - 0.5) * (to_go - 50))


def test_a_moving_average_follows_each_step_and_skips_branches_not_taken():
    def program(g, theta):
        def step(g, carry, price):
            z = 1 + 0.0 * g.sample("z", Bernoulli(logits=theta), Score(MovingAverage()))
            g.cost("now", price * z * carry)
            return z, None

        def episode(g, taken):
            g.cond("if", taken, lambda g: g.scan("steps", step, 1.0, PRICES)[0], lambda g: 0.0)

        g.map("episodes", episode, jnp.array([True, False]))

    loss = es.expectation(program)
    _, state = jax.jit(loss.with_state)(0.0, KEY, loss.init(0.0))
    np.testing.assert_allclose(state["episodes/if/true/steps/z"].mean, [111, 110, 100])
    assert jax.jit(jax.grad(loss.with_state, has_aux=True))(0.0, KEY, state)[0] == pytest.approx(0)


def test_enumerated_draws_that_share_no_cost_do_not_multiply():
    def element(g, logit):
        zs = [g.sample(str(at), Bernoulli(logits=logit), Enumerate()) for at in range(20)]
        for at in range(19):
            g.cost(f"neighbours {at}", zs[at] * zs[at + 1])

    theta, loss = jnp.linspace(-1, 1, 100), es.expectation(lambda g, t: g.map("each", element, t))
    exact = jax.grad(lambda theta: 19 * (jax.nn.sigmoid(theta) ** 2).sum())(theta)
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(theta, KEY), exact, rtol=1e-4)
