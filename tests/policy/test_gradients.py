"""Each signal against the exact gradient, by dynamic programming or in closed form."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import estimand as es
from estimand.acting.agent import Agent
from estimand.acting.batch import Batch
from estimand.acting.observations import Numbers
from estimand.policy import Discrete, Linear, Lqr, Neural, methods
from estimand.policy.critic import advantages
from estimand.policy.fisher import fisher_product, flattened, mean_kl, shifted, solve
from estimand.policy.gradients import episode_gradient, log_probs
from estimand.policy.methods.ascent import Slope
from estimand.policy.methods.critics import advantage_slope
from estimand.policy.rollouts import Simulated
from estimand.policy.task import open_task

_rng = np.random.default_rng(0)
MOVES = _rng.dirichlet(np.ones(4), (4, 3)).astype(np.float32)
REWARDS = _rng.normal(2, 1, (4, 3)).astype(np.float32)
FEATURES = _rng.normal(size=(4, 2)).astype(np.float32)  # Fewer than the states.
ONGOING = np.array([1, 1, 1, 0], np.float32)
REGULATOR = Lqr(horizon=4, noise=0.01, spread=0.1)


class Table(es.policy.Environment):
    actions, horizon = Discrete(3), 4

    def reset(self, key):
        return jnp.int32(0)

    def step(self, state, action, key):
        after = jnp.sum(jax.random.uniform(key) > jnp.cumsum(jnp.array(MOVES)[state, action])[:-1])
        return after, jnp.array(REWARDS)[state, action], after == 3

    def observe(self, state):
        return jnp.array(FEATURES)[state]


def solve_table(weights):
    """The return, how often each action is taken in each state at each time, and its value."""
    policy = jax.nn.softmax(FEATURES @ weights["weight"])
    values, worths, visits, here = jnp.zeros(4), [], [], jnp.eye(4)[0]
    for _ in range(Table.horizon):
        worths.insert(0, REWARDS + MOVES @ (ONGOING * values))
        values = jnp.sum(policy * worths[0], axis=1)
        visits.append(here[:, None] * policy)
        here = ONGOING * jnp.einsum("sa,sat->t", visits[-1], MOVES)
    return values[0], jnp.stack(visits), jnp.stack(worths)


def solve_regulator(weights):
    """The return with noise in the actions, and the Fisher matrix of a whole episode."""
    A, B, Q, R, noise = (np.array(getattr(REGULATOR, x)) for x in ("A", "B", "Q", "R", "noise"))
    gain, variance = weights["weight"].T, (0.5 * jnp.exp(weights["log_noise"][0])) ** 2
    second, total = np.outer(REGULATOR.start, REGULATOR.start) + REGULATOR.spread, 0
    fisher = jnp.zeros((3, 3))
    for _ in range(REGULATOR.horizon):
        total -= jnp.vdot(Q + gain.T @ R @ gain, second) + R[0, 0] * variance
        fisher += jax.scipy.linalg.block_diag(2.0, second / variance)
        second = (A + B @ gain) @ second @ (A + B @ gain).T + variance * B @ B.T + noise
    return total, fisher


def setting(environment):
    tabular = isinstance(environment, Table)
    with open_task(environment) as task:
        form = Linear(noise=0.5, learn_noise=True, normalise=False)
        world = Simulated(task, Agent(form, task.observations, task.actions))
    actor = world.agent.start(np.random.default_rng(0))
    actor.weights["weight"] += [[0.3, -0.5, 0.1], [0.2, 0.4, -0.6]] if tabular else [[-0.2], [-0.7]]
    exact = jax.grad(lambda x: (solve_table if tabular else solve_regulator)(x)[0])(actor.weights)
    return world, actor, np.asarray(flattened(exact))


def estimates(signal, world, actor, count):
    def one(key):
        experience = signal.gather(world, actor, None, None, key)[1]
        return flattened(signal.slope(world.agent, actor, None, experience, 0.0)[0].direction)

    return np.asarray(jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), count)))


@pytest.mark.parametrize("environment", [Table(), REGULATOR], ids=["table", "lqr"])
def test_unbiased_signals_match_the_exact_gradient_in_order_of_noise(environment, agrees):
    world, actor, exact = setting(environment)
    kinds = [methods.Reinforce, methods.Gpomdp] + [methods.Pathwise] * (environment is REGULATOR)
    variances = []
    for kind in kinds:
        found = estimates(kind(episodes=8), world, actor, 8000)
        assert agrees(found, exact)
        assert not agrees(found, 1.2 * exact)
        variances.append(found.var(axis=0).sum())
    assert variances == sorted(variances, reverse=True)


def test_optimal_baselines_take_out_most_of_the_variance():
    world, actor, _ = setting(Table())

    def bare(key):
        batch = world.episodes(actor, key, 8)
        return flattened(episode_gradient(world.agent, actor, batch, batch.rewards, 0 * batch.live))

    without = jax.jit(jax.vmap(bare))(jax.random.split(jax.random.key(0), 2000))
    found = estimates(methods.Gpomdp(episodes=8), world, actor, 2000)
    assert found.var(axis=0).sum() < 0.4 * without.var(axis=0).sum()


def test_the_compatible_critic_gives_the_exact_gradient_though_it_is_not_exact_itself():
    world, actor, exact = setting(Table())
    _, visits, worths = solve_table(actor.weights)
    _, states, actions = np.array(list(itertools.product(range(4), range(4), range(3)))).T
    rows = Batch(FEATURES[states], actions, *[None] * 4, visits.ravel(), None)
    signal = methods.Compatible(inertia=1e-9)
    _, fitted = signal.fit(world.agent, actor, rows, worths.ravel(), np.zeros(6, np.float32))
    found = advantage_slope(world.agent, actor, rows, fitted).direction
    np.testing.assert_allclose(flattened(found) * visits.sum(), exact, atol=1e-4)
    shares = visits / (visits.sum(axis=2, keepdims=True) + 1e-30)
    true = (worths - jnp.sum(shares * worths, axis=2, keepdims=True)).ravel()
    assert np.average((fitted - true) ** 2, weights=rows.live) > 0.01


def test_enac_converges_to_the_inverse_fisher_gradient(agrees):
    world, actor, exact = setting(REGULATOR)
    natural = np.linalg.solve(solve_regulator(actor.weights)[1], exact)
    few, many = (estimates(methods.Enac(n), world, actor, 50) for n in (100, 10_000))
    assert agrees(many, natural)
    errors = [np.linalg.norm(found - natural, axis=1).mean() for found in (few, many)]
    assert errors[1] < errors[0] / 6 and errors[1] < 0.1 * np.linalg.norm(natural)


def test_the_vine_finds_exact_advantages_where_it_looks_to_the_end(agrees):
    world, actor, _ = setting(Table())
    vine, worths = methods.Vine(1.0, 1.0, depth=4), solve_table(actor.weights)[2][0, 0]
    critic = vine.start(world.agent, actor, np.random.default_rng(0))  # It values all at 0.

    def tried(keys):
        tries = jax.vmap(lambda key: vine.branch(world, actor, world.begin(key), key))(keys)
        return vine.compared(world.agent, actor, critic, tries)[1].reshape(-1, 3)

    chances = jax.nn.softmax(FEATURES[0] @ actor.weights["weight"])
    found = jax.jit(tried)(jax.random.split(jax.random.key(0), 20_000))
    assert agrees(found, worths - chances @ worths)


def some_rows(rng, actions):
    agent = Agent(Neural(4, noise=0.5, learn_noise=True), Numbers((3,)), actions)
    actor = agent.start(rng)
    actor = actor._replace(
        weights=shifted(actor, rng.normal(0, 0.5, len(flattened(actor.weights))))
    )
    seen = rng.normal(size=(20, 3)).astype(np.float32)
    draws = jax.vmap(lambda x: agent.draw(actor, x, 0.3))(seen)
    return agent, actor, Batch(seen, draws, *[np.zeros(20)] * 4, np.arange(20.0) % 2, np.zeros(20))


@pytest.mark.parametrize("actions", [Discrete(3), es.policy.Box((2,))])
def test_fisher_products_are_the_curvature_of_the_kl(actions, rng):
    agent, actor, rows = some_rows(rng, actions)
    vector = rng.normal(size=len(flattened(actor.weights))).astype(np.float32)

    @jax.jit
    def both():
        product = fisher_product(agent, actor, rows)
        kl = lambda x: mean_kl(agent, actor, actor._replace(weights=shifted(actor, x)), rows)  # noqa: E731
        return jax.hessian(kl)(0 * vector), product(vector), solve(product, vector, 0.5, 100)

    matrix, pushed, solved = both()
    np.testing.assert_allclose(pushed, matrix @ vector, atol=1e-3)
    np.testing.assert_allclose(matrix @ solved + 0.5 * solved, vector, atol=1e-3)


def test_a_trust_region_step_keeps_the_bound_or_is_rejected(rng):
    agent, actor, rows = some_rows(rng, Discrete(3))

    @jax.jit
    def step(sign):
        slope = advantage_slope(agent, actor, rows, rng.normal(size=20))
        slope = Slope(slope.direction, gain=lambda weights, own=slope.gain: sign * own(weights))
        return methods.TrustRegion(max_kl=0.2).take(agent, actor, None, slope, rows, 0.0)

    taken, refused = step(1.0), step(-1.0)
    moved = actor._replace(weights=taken.weights)
    assert not taken.rejected and 0.05 < mean_kl(agent, actor, moved, rows) <= 0.2
    assert refused.rejected
    same = actor._replace(weights=refused.weights)
    np.testing.assert_array_equal(log_probs(agent, same, rows), log_probs(agent, actor, rows))


def test_only_a_truncation_is_bootstrapped():
    ended, terminated = np.array([[0, 1, 0]] * 2, bool), np.array([[0, 1, 0], [0, 0, 0]], bool)
    ones = np.ones((2, 3), np.float32)
    batch = Batch(None, None, ones, None, terminated, ended, ones, None)
    found = advantages(batch, 0 * ones, 10 * ones, 0.5, 1.0)
    np.testing.assert_allclose(found, [[6 + 0.5, 1, 6], [6 + 3, 6, 6]])
