"""The vine (Schulman et al., 2015): from one state, try several actions under the same chances."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.policy.critic import Critic
from estimand.policy.methods.ascent import Slope
from estimand.policy.methods.base import Experience
from estimand.policy.methods.critics import Gae, advantage_slope, standardised
from estimand.policy.rollouts import Lane, Simulated
from estimand.policy.task import Task


@dataclass(frozen=True)
class Vine(Gae):
    """At `branches` of the visited states, it tries every discrete action or two opposite draws.

    Each try goes on for `depth` steps, which count against the budget, and the critic values the
    rest.
    """

    branches: int | None = None
    depth: int = 8

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        task.in_jax("vine")
        trunk = super().settled(task, agent, max(1, steps // 3))
        assert trunk.lanes and trunk.length
        depth, visits = min(self.depth, task.horizon), trunk.lanes * trunk.length
        affordable = max(1, 2 * visits // (depth * (agent.actions.size if agent.discrete else 2)))
        return replace(trunk, depth=depth, branches=min(self.branches or affordable, visits))

    def gather(
        self, world: Any, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        assert self.lanes and self.length and self.branches
        keys = jax.random.split(key, self.branches + 2)
        lanes, trunk, stood = world.trunks(actor, lanes, keys[0], self.lanes, self.length)
        spacing = self.lanes * self.length / self.branches
        chosen = (spacing * (jnp.arange(self.branches) + jax.random.uniform(keys[1]))).astype(int)
        roots = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[chosen], stood)
        tries = jax.vmap(partial(self.branch, world, actor))(roots, keys[2:])
        return lanes, Experience(trunk, tries, tries.live.sum())

    def branch(self, world: Simulated, actor: Actor, root: Lane, key: Array) -> Batch:
        keys = jax.random.split(key, self.depth + 1)
        noise = world.noise(keys[0], self.depth)
        # Noise this large forces a discrete choice.
        forced = 1e9 * jnp.eye(world.agent.actions.size)
        firsts = forced if world.agent.discrete else jnp.stack([noise[0], -noise[0]])
        root = root._replace(age=jnp.zeros_like(root.age))
        return jax.vmap(lambda x: world.unroll(actor, root, noise.at[0].set(x), keys[1:])[1])(
            firsts
        )

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        critic = self._judged(memory, experience.batch)[1]
        rows, found = self.compared(agent, actor, critic, experience.notes)
        return advantage_slope(agent, actor, rows, standardised(found, rows.live)), critic

    def compared(
        self, agent: Agent, actor: Actor, critic: Critic, tries: Batch
    ) -> tuple[Batch, Array]:
        """The first step of each try, weighted by its chance, and its lead over its fellows."""
        firsts = Batch(*(part[:, :, 0] for part in tries))
        values = critic.judge(tries.rows(), self.discount, self.smoothing)[1][:, 0]
        values, chances = values.reshape(firsts.live.shape), firsts.live / 2
        if agent.discrete:
            chances = jax.nn.softmax(
                jax.vmap(partial(agent.output, actor))(firsts.observations[:, 0])
            )
        found = values - jnp.sum(chances * values, axis=1, keepdims=True)
        return firsts._replace(live=chances).rows(), found.ravel()
