"""Gradients through the dynamics themselves."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.errors import InputError
from estimand.gradients import Graph, estimators, expectation
from estimand.policy.gradients import distribution
from estimand.policy.methods.ascent import Slope
from estimand.policy.methods.base import Experience, episodes_an_update
from estimand.policy.methods.episodic import Episodic
from estimand.policy.rollouts import Lane, Simulated
from estimand.policy.task import Task, observe
from estimand.training.compiling import seeded_key


@dataclass(frozen=True)
class Pathwise(Episodic):
    """Unbiased, and far less noisy than a score function unless the dynamics are chaotic.

    The engine checks that no jump lies between the actions and the rewards.
    """

    form: ClassVar[str] = "linear"

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        task.in_jax("pathwise")
        ready = replace(self, episodes=self.episodes or episodes_an_update(task, steps, 2, 16))
        actor = agent.start(np.random.default_rng(0))
        program = expectation(partial(ready._program, Simulated(task, agent), actor))
        chosen = {} if agent.discrete else program.estimators(actor.weights, seeded_key(0))
        if not any(isinstance(each, estimators.Pathwise) for each in chosen.values()):
            raise InputError(
                f"pathwise needs Box actions, and rewards and endings that never jump with them; "
                f"{task.name} lacks that, so its gradient would be wrong. Try trpo, or wrap a "
                "function that only looks like a jump in es.smooth."
            )
        return ready

    def gather(
        self, world: Any, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        gain = expectation(partial(self._program, world, actor), has_aux=True)
        gradient, batch = jax.grad(gain, has_aux=True)(actor.weights, *jax.random.split(key))
        return lanes, Experience(batch, gradient)

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        return Slope(experience.notes), None

    def _program(
        self, world: Simulated, actor: Actor, g: Graph, weights: Weights, key: Array
    ) -> Batch:
        assert self.episodes is not None
        actor, episodes = actor._replace(weights=weights), self.episodes

        def step(g: Graph, carry: tuple[Lane, Array], key: Array) -> tuple[Any, Batch]:
            lane, live = carry
            seen = observe(world.environment, lane.state)
            draw = g.sample("action", distribution(world.agent, actor, seen))
            after, record = world.move(lane, live, seen, draw, key)
            g.cost("reward", self.discount**lane.age * record.rewards / episodes)
            return (after, live & ~record.ended), record

        def episode(g: Graph, keys: Array) -> Batch:
            return g.scan("steps", step, (world.begin(keys[0]), jnp.array(True)), keys[1:])[1]

        return g.map("episodes", episode, jax.random.split(key, (episodes, world.task.horizon + 1)))
