"""The engine against the same estimators written by hand, and its compile time as a scan grows.

python benchmarks/gradient_overhead.py MNIST_FOLDER
"""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from belief_networks import (
    PRIOR,
    SHIFT,
    belief_network,
    belief_problem,
    encode,
    image_cost,
    independent,
    independent_problem,
)
from common import describe_machine, header, in_fresh_process, row
from jax.lax import stop_gradient

import estimand as es
from estimand.distributions import Bernoulli, Normal
from estimand.gradients.estimators import DisARM, LeaveOneOut, Score

ROUNDS, EPISODES = 31, 64


def leave_one_out(costs, log_q):
    advantages = stop_gradient(costs - costs.mean(axis=0)) * len(costs) / (len(costs) - 1)
    return (costs + advantages * log_q).mean(axis=0).sum()


def independent_by_hand(theta, key, data):
    q = Bernoulli(logits=theta["logits"])
    z = q.sample(key, (4,))
    joint = Bernoulli(PRIOR).log_prob(z) + Normal(SHIFT * z, 1.0).log_prob(data)
    return leave_one_out(q.log_prob(z) - joint, q.log_prob(z))


image_costs = jax.vmap(image_cost, (None, 0, 0, 0))


def belief_by_hand(theta, key, images):
    q = Bernoulli(logits=encode(theta, images))
    z = q.sample(key, (4,))
    costs = jax.vmap(image_costs, (None, None, 0, None))(theta, q.logits, z, images)
    return leave_one_out(costs, q.log_prob(z).sum(axis=-1))


def disarm_by_hand(theta, key, images):
    logits = encode(theta, images)
    noise, probs = jax.random.uniform(key, logits.shape), jax.nn.sigmoid(logits)
    z, opposite = 1.0 * (noise < probs), 1.0 * (1 - noise < probs)
    costs = image_costs(theta, logits, z, images)
    gap = costs - image_costs(theta, logits, opposite, images)
    slopes = gap[:, None] * (z - opposite) * jax.nn.sigmoid(jnp.abs(logits)) / 2
    return costs.sum() + jnp.sum(stop_gradient(slopes) * logits)


def policy(theta, state):
    return Normal(jnp.tanh(state @ theta["hidden"]) @ theta["output"], 0.3, validate_args=False)


def move(state, action):
    state = 0.9 * state + 0.1 * jnp.tanh(jnp.concatenate([state[..., 2:], action], axis=-1))
    return state, jnp.sum(state**2, axis=-1)


def control(g, theta, starts, estimator=None, steps=100):
    def step(g, state, _):
        state, cost = move(state, g.sample("action", policy(theta, state), estimator))
        g.cost("distance", cost)
        return state, None

    g.map("episodes", lambda g, start: g.scan("steps", step, start, length=steps), starts)


def control_by_hand(theta, key, starts, pathwise):
    def step(state, key):
        q = policy(theta, state)
        action = q.sample(key) if pathwise else stop_gradient(q.sample(key))
        state, cost = move(state, action)
        return state, (cost, q.log_prob(action).sum(axis=-1))

    costs, log_probs = jax.lax.scan(step, starts, jax.random.split(key, 100))[1]
    return costs.sum() if pathwise else jnp.sum(jax.lax.cumsum(costs, reverse=True) * log_probs)


def control_problem():
    rng = np.random.default_rng(0)
    theta = {"hidden": rng.normal(0, 0.5, (4, 64)), "output": rng.normal(0, 0.1, (64, 2))}
    return jax.tree.map(np.float32, (theta, rng.normal(size=(EPISODES, 4))))


def step_seconds(losses, theta, data):
    """Whole steps of gradient descent in a compiled loop, so that no call overhead hides a gap."""

    def descend(loss, theta, data, count):
        def step(number, theta):
            gradient = jax.grad(loss)(theta, jax.random.fold_in(jax.random.key(0), number), data)
            return jax.tree.map(lambda value, slope: value - 1e-9 * slope, theta, gradient)

        return jax.lax.fori_loop(0, count, step, theta)

    def seconds(run, count):
        began = time.perf_counter()
        jax.block_until_ready(run(theta, data, count))
        return (time.perf_counter() - began) / count

    theta, data = jax.device_put((theta, data))
    runs = [jax.jit(partial(descend, loss)) for loss in losses]
    count = max(5, int(0.05 / min(seconds(run, 5) for run in runs * 2)))
    return np.median([[seconds(run, count) for run in runs] for _ in range(ROUNDS)], axis=0)


def compile_seconds(estimator, steps):
    theta, starts = control_problem()
    gradient = jax.jit(jax.grad(es.expectation(partial(control, estimator=estimator, steps=steps))))
    key, began = jax.random.key(0), time.perf_counter()
    gradient.lower(theta, key, starts).compile()
    return time.perf_counter() - began


if __name__ == "__main__":
    describe_machine()
    theta, batches = belief_problem(sys.argv[1], 0)
    toy, belief, robot = independent_problem(), (theta, batches[0]), control_problem()
    header("Program", "Estimator", "Engine, ms", "By hand, ms", "Ratio")
    for title, program, estimator, by_hand, problem in (
        ("100 latents", independent, LeaveOneOut(4), independent_by_hand, toy),
        ("Belief network", belief_network, LeaveOneOut(4), belief_by_hand, belief),
        ("Belief network", belief_network, DisARM(), disarm_by_hand, belief),
        ("Control", control, Score(), partial(control_by_hand, pathwise=False), robot),
        ("Control", control, None, partial(control_by_hand, pathwise=True), robot),
    ):
        loss = es.expectation(partial(program, estimator=estimator))
        engine, hand = 1e3 * step_seconds([loss, by_hand], *problem)
        name = type(estimator).__name__ if estimator else "Pathwise, by default"
        row(title, name, f"{engine:.3g}", f"{hand:.3g}", f"{engine / hand:.2f}")

    print("\nSeconds to trace and compile the control program's gradient\n")
    header("Estimator", *(f"{steps:,} steps" for steps in (10, 100, 1000)))
    for estimator in (None, Score(), LeaveOneOut()):
        times = [
            min(in_fresh_process(compile_seconds, estimator, steps) for _ in range(2))
            for steps in (10, 100, 1000)
        ]
        row(type(estimator).__name__ if estimator else "Pathwise", *(f"{t:.2f}" for t in times))
