"""Rollouts in JAX, which compile into the update that uses them."""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.policy.task import Task, observe
from estimand.training.brief import BRIEF_OPTIONS, brief
from estimand.training.compiling import seeded_key


class Lane(NamedTuple):
    """An episode under way."""

    state: Any
    age: Array
    total: Array


class Simulated:
    """A world in JAX. `Stepped` offers the same rollouts in Gymnasium."""

    def __init__(self, task: Task, agent: Agent) -> None:
        assert task.environment is not None
        self.task, self.agent, self.environment = task, agent, task.environment

        def scores(count: int, actor: Actor, key: Array) -> tuple[Array, Array]:
            return self.episodes(actor, key, count, explore=False).totals()

        self._scores = cache(lambda count: brief(partial(scores, count), BRIEF_OPTIONS))

    def start(self, lanes: int) -> Lane:
        """Lanes whose episodes have yet to begin."""
        shapes = jax.eval_shape(self.begin, seeded_key(0))
        blank = jax.tree.map(lambda x: np.zeros((lanes, *x.shape), x.dtype), shapes)
        return blank._replace(age=blank.age - 1)

    def segments(
        self, actor: Actor, lanes: Lane, key: Array, count: int, length: int
    ) -> tuple[Lane, Batch]:
        """`length` more steps of each of `count` lanes, which start again whenever they end."""
        return self.trunks(actor, lanes, key, count, length)[:2]

    def trunks(
        self, actor: Actor, lanes: Lane, key: Array, count: int, length: int
    ) -> tuple[Lane, Batch, Lane]:
        """`segments`, and where each lane stood before each step."""
        keys = _counted_off(key, count, 2 * length + 1)
        firsts = jax.vmap(jax.vmap(self.begin))(keys[:, ::2])

        def one(lane: Lane, noise: Array, keys: Array, firsts: Lane) -> tuple[Lane, Batch, Lane]:
            lane = optax.tree.where(lane.age < 0, jax.tree.map(lambda x: x[0], firsts), lane)
            return self.unroll(actor, lane, noise, keys, jax.tree.map(lambda x: x[1:], firsts))

        return jax.vmap(one)(lanes, self.noise(key, count, length), keys[:, 1::2], firsts)

    @partial(jax.jit, static_argnames=("self", "count", "explore", "sharing"))
    def episodes(
        self, actor: Actor, key: Array, count: int, explore: bool = True, sharing: int = 0
    ) -> Batch:
        """Whole episodes. With `sharing`, each has its own weights, and groups of that many
        neighbours meet the same chance events."""
        keys = _counted_off(key, count // (sharing or 1), self.task.horizon + 1)
        noise = self.noise(key, count, self.task.horizon) if explore else None
        keys = jnp.repeat(keys, sharing, axis=0) if sharing else keys
        unroll = jax.vmap(self.unroll, (Actor(0 if sharing else None, None), 0, 0, 0))  # type: ignore[arg-type]
        return unroll(actor, jax.vmap(self.begin)(keys[:, 0]), noise, keys[:, 1:])[1]

    def scores(self, actor: Actor, key: Array, count: int) -> tuple[Any, Any]:
        """The returns and lengths of episodes without exploring."""
        return self._scores(count)(actor, key)

    def unroll(
        self, actor: Actor, lane: Lane, noise: Array | None, keys: Array, fresh: Lane | None = None
    ) -> tuple[Lane, Batch, Lane]:
        """A step for each key. An ended episode gives way to one of `fresh`, or else to padding."""

        def step(carry: tuple[Lane, Array], inputs: Any) -> Any:
            (lane, live), (noise, key, fresh) = carry, inputs
            seen = observe(self.environment, lane.state)
            draw = self.agent.draw(actor, seen, noise)
            after, record = self.move(lane, live, seen, draw, key)
            if fresh is None:
                return (after, live & ~record.ended), (record, lane)
            return (optax.tree.where(record.ended, fresh, after), live), (record, lane)

        (lane, _), (batch, stood) = jax.lax.scan(
            step, (lane, jnp.array(True)), (noise, keys, fresh)
        )
        return lane, batch, stood

    def move(
        self, lane: Lane, live: Array, seen: Array, draw: Array, key: Array
    ) -> tuple[Lane, Batch]:
        state, reward, terminated = self.environment.step(lane.state, self.agent.action(draw), key)
        reward = jnp.where(live, jnp.reshape(jnp.float32(reward), ()), 0)
        terminated = live & jnp.reshape(jnp.bool(terminated), ())
        ended = terminated | (live & (lane.age + 1 >= self.task.horizon))
        after = Lane(state, lane.age + 1, lane.total + reward)
        after = jax.tree.map(
            lambda new, old: jnp.where(live, new, old).astype(old.dtype), after, lane
        )
        outcome = reward, observe(self.environment, after.state), terminated, ended
        return after, Batch(
            seen, draw, *outcome, jnp.float32(live), jnp.where(ended, after.total, 0)
        )

    def begin(self, key: Array) -> Lane:
        state = jax.tree.map(jnp.asarray, self.environment.reset(key))
        # Whatever types a step gives them: a first state of 0 may go on as a float.
        draw = jnp.int32(0) if self.agent.discrete else jnp.zeros(self.task.actions.size)
        later = jax.eval_shape(self.environment.step, state, self.agent.action(draw), key)[0]
        state = jax.tree.map(lambda x, y: x.astype(jnp.result_type(x, y.dtype)), state, later)
        return Lane(state, jnp.zeros((), jnp.int32), jnp.zeros((), jnp.float32))

    def noise(self, key: Array, *shape: int) -> Array:
        draw = jax.random.gumbel if self.agent.discrete else jax.random.normal
        return draw(key, (*shape, self.task.actions.size), jnp.float32)


def _counted_off(key: Array, *shape: int) -> Array:
    """Other keys. Threefry is a cipher, so they need no hash, which is slow to compile.

    This counts in the first word, and the updates count in the second.
    """
    counts = 1 + jnp.arange(math.prod(shape), dtype=jnp.uint32)
    words = jax.random.key_data(key)[None] + jnp.stack([counts, jnp.zeros_like(counts)], axis=1)
    return jax.random.wrap_key_data(words.reshape(*shape, 2), impl="threefry2x32")
