"""One update of any method: gather, learn, and keep the result only if it is sound and paid for."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.policy.methods.base import Experience, Method
from estimand.policy.rollouts import Simulated
from estimand.policy.worlds import World
from estimand.training.brief import BRIEF_OPTIONS, brief
from estimand.training.compiling import CPU_OPTIONS, seeded_key

BRIEF_STEPS = 150_000
# Each has its own random numbers.
FIRST_WEIGHTS, FIRST_MEMORY, TRAINING, EVALUATION = range(4)


class Tally(NamedTuple):
    """Counts since the start.

    Attributes:
        cost: The steps of the last batch, which are taken to be those of the next.
        broken: The rejected updates that were not finite.
    """

    steps: Any = np.int32(0)
    cost: Any = np.int32(0)
    updates: Any = np.int32(0)
    rejected: Any = np.int32(0)
    broken: Any = np.int32(0)


class Recent(NamedTuple):
    """Since the last point of the learning curve: episodes ended, their total, the largest KL."""

    episodes: Any = np.float32(0)
    total: Any = np.float32(0)
    kl: Any = np.float32(0)


class State(NamedTuple):
    actor: Actor
    previous: Actor  # Before the last update.
    memory: Any
    lanes: Any
    tally: Tally
    recent: Recent
    key: Any  # As its two words, which can be stored.


class Updater:
    """In a JAX world, a traceable method's rollouts and updates are one compiled loop."""

    def __init__(self, world: World, method: Method, budget: int) -> None:
        self.world, self.method, self.budget = world, method, budget
        self.in_one_loop = method.traceable and isinstance(world, Simulated)
        self._learn = method.learner(world)
        jit: Any = partial(jax.jit, compiler_options=CPU_OPTIONS)
        alone = partial(brief, options=BRIEF_OPTIONS) if budget <= BRIEF_STEPS else jit
        self._digest_alone = alone(self._digest) if method.traceable else self._digest
        self._one = alone(self._loop)
        self._many = jit(jax.vmap(self._loop, (0, None)))

    def start(self, seed: int) -> State:
        actor, rng = (
            first_actor(self.world.agent, seed),
            np.random.default_rng([seed, FIRST_MEMORY]),
        )
        memory = self.method.start(self.world.agent, actor, rng)
        lanes = self.world.start(self.method.lane_count()) if self.method.lane_count() else None
        key = np.asarray(jax.random.key_data(seeded_key(seed, TRAINING)))
        return jax.device_get(State(actor, actor, memory, lanes, Tally(), Recent(), key))

    def has_room(self, state: State) -> Any:
        return state.tally.steps + state.tally.cost <= self.budget

    def advance(self, states: list[State], until: int) -> list[State]:
        """Update each until it has taken `until` steps, or has no room for another batch."""
        if not self.in_one_loop:
            return [jax.device_get(self._by_hand(state, until)) for state in states]
        if len(states) == 1:
            return [jax.device_get(self._one(states[0], np.int32(until)))]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
        stacked = jax.device_get(self._many(stacked, np.int32(until)))
        return [jax.tree.map(lambda x: x[at, ...], stacked) for at in range(len(states))]  # noqa: B023

    def _due(self, state: State, until: Any) -> Any:
        return self.has_room(state) & (state.tally.steps < until)

    def _loop(self, state: State, until: Array) -> State:
        return jax.lax.while_loop(
            lambda state: self._due(state, until),
            lambda state: self._digest(state, *self._gather(state)),
            state,
        )

    def _by_hand(self, state: State, until: int) -> State:
        while self._due(state, until):
            state = jax.device_get(self._digest_alone(state, *self._gather(state)))
        return state

    def _gather(self, state: State) -> tuple[Any, Experience]:
        words = state.key + np.array([0, 1], np.uint32) * state.tally.updates.astype(np.uint32)
        key = jax.random.wrap_key_data(jax.device_put(words), impl="threefry2x32")
        return self.method.gather(self.world, state.actor, state.memory, state.lanes, key)

    def _digest(self, state: State, lanes: Any, experience: Experience) -> State:
        actor, tally, rows = state.actor, state.tally, experience.batch.rows()
        update = self._learn(
            actor, state.memory, experience, jnp.float32(tally.steps) / self.budget
        )
        scaling = actor.scaling
        if self.world.agent.form.normalise:
            scaling = scaling.joined_by(rows.observations, rows.live)
        learnt = Actor(update.weights, scaling), update.memory
        floats = filter(eqx.is_inexact_array, jax.tree.leaves(learnt))
        finite = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in floats])).all()
        cost = jnp.count_nonzero(rows.live).astype(jnp.int32) + jnp.int32(experience.extra_steps)
        counted = rows.ended & jnp.isfinite(rows.returns)
        kept, memory = _either(finite, learnt, (actor, state.memory))
        after = State(
            kept,
            actor,
            memory,
            lanes,
            Tally(
                tally.steps + cost,
                cost,
                tally.updates + 1,
                tally.rejected + (update.rejected | ~finite),
                tally.broken + ~finite,
            ),
            Recent(
                state.recent.episodes + counted.sum(dtype=jnp.float32),
                state.recent.total + jnp.where(counted, rows.returns, 0).sum(),
                jnp.maximum(state.recent.kl, jnp.where(finite, jnp.float32(update.kl), 0)),
            ),
            state.key,
        )
        # A batch that overran the budget is dropped, so that no method learns from more steps.
        dropped = state._replace(tally=tally._replace(cost=cost))
        return _either(tally.steps + cost <= self.budget, after, dropped)


def first_actor(agent: Agent, seed: int) -> Actor:
    return agent.start(np.random.default_rng([seed, FIRST_WEIGHTS]))


def _either(choice: Any, first: Any, second: Any) -> Any:
    if isinstance(choice, jax.core.Tracer):
        return jax.lax.cond(
            choice, lambda: jax.tree.map(_as_type_of, first, second), lambda: second
        )
    return first if choice else second


def _as_type_of(new: Array, old: Array) -> Array:
    return jnp.asarray(new, old.dtype)
