"""Policy gradients, as programs for the engine. Each climbs, so its costs are rewards."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, Normal

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.distributions import OneHotCategorical
from estimand.gradients import Graph, expectation
from estimand.gradients.estimators import Score
from estimand.training.compiling import seeded_key


def distribution(agent: Agent, actor: Actor, seen: Array) -> Distribution:
    output = agent.output(actor, seen)
    if agent.discrete:
        return OneHotCategorical(logits=output, validate_args=False)
    return Normal(output, agent.deviation(actor), validate_args=False)


def log_probs(agent: Agent, actor: Actor, rows: Batch) -> Array:
    def one(seen: Array, draw: Array) -> Array:
        return distribution(agent, actor, seen).log_prob(_value(agent, draw)).sum()

    return jax.vmap(one)(rows.observations, rows.draws)


def episode_gradient(
    agent: Agent, actor: Actor, batch: Batch, rewards: Array, baselines: Array
) -> Weights:
    """Of the mean sum of `rewards`. The engine credits each action with those that follow it."""

    def program(g: Graph, actor: Actor) -> None:
        def step(g: Graph, _: None, now: tuple[Array, ...]) -> tuple[None, None]:
            seen, draw, reward, baseline = now
            policy = distribution(agent, actor, seen)
            g.sample("action", policy, Score(baseline), value=_value(agent, draw))
            g.cost("reward", reward)
            return None, None

        steps = batch.observations, batch.draws, rewards / len(rewards), baselines / len(rewards)
        g.map("episodes", lambda g, episode: g.scan("steps", step, None, episode), steps)

    return _gradient(program, actor)


def visit_gradient(agent: Agent, actor: Actor, rows: Batch, advantages: Array) -> Weights:
    """The sum over `rows` of each action's score times its advantage."""

    def program(g: Graph, actor: Actor) -> None:
        def visit(g: Graph, now: tuple[Array, ...]) -> None:
            seen, draw, advantage = now
            g.sample("action", distribution(agent, actor, seen), value=_value(agent, draw))
            g.cost("advantage", advantage)

        g.map("visits", visit, (rows.observations, rows.draws, advantages))

    return _gradient(program, actor)


def scores(agent: Agent, actor: Actor, batch: Batch, weights: Array) -> Array:
    """For each lane, the weighted sum of its actions' scores, as a row."""
    sums = jax.vmap(lambda lane, own: visit_gradient(agent, actor, lane, own))(batch, weights)
    return jnp.concatenate([part.reshape(len(part), -1) for part in jax.tree.leaves(sums)], axis=1)


def _gradient(program: Any, actor: Actor) -> Weights:
    def gain(weights: Weights) -> Array:  # Every draw is given, so the key goes unused.
        return expectation(program)(actor._replace(weights=weights), seeded_key(0))

    return jax.grad(gain)(actor.weights)


def _value(agent: Agent, draw: Array) -> Array:
    return jax.nn.one_hot(draw, agent.actions.size) if agent.discrete else draw
