"""Methods without gradients: try other weights for an episode each, and move towards the best."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from estimand.acting.agent import Actor, Agent
from estimand.policy.fisher import shifted
from estimand.policy.methods.base import Experience, Method, Update, episodes_an_update
from estimand.policy.task import Task
from estimand.policy.worlds import World


@dataclass(frozen=True)
class Search(Method):
    explores: ClassVar[bool] = False

    def _tried(
        self, world: World, actor: Actor, shifts: Array, key: Array, sharing: int
    ) -> Experience:
        """An episode for each row of `shifts`. Groups of `sharing` meet the same chance events."""
        centre, unravel = ravel_pytree(actor.weights)
        players = actor._replace(weights=jax.vmap(unravel)(centre[None] + shifts))
        return Experience(world.episodes(players, key, len(shifts), False, sharing), shifts)


@dataclass(frozen=True)
class RandomSearch(Search):
    """Finite differences along random directions, in units of the returns' spread.

    Attributes:
        kept: How many of the `directions` are used, the best first. Keeping half, on normalised
            observations, makes it augmented random search (Mania et al., 2018).
        spread: The standard deviation of a change in each weight.
    """

    learning_rate: float = 0.05
    spread: float = 0.1
    directions: int | None = None
    kept: int | None = None
    normalises: ClassVar[bool] = False

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        directions = self.directions or episodes_an_update(task, steps // 2, 4, 32)
        kept = self.kept or -(-directions // (2 if self.normalises else 1))
        return replace(self, directions=directions, kept=min(kept, directions))

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        assert self.directions is not None
        own, key = jax.random.split(key)
        shifts = self.spread * jax.random.normal(own, (self.directions, actor.size))
        both = jnp.stack([shifts, -shifts], axis=1).reshape(2 * self.directions, -1)
        return lanes, self._tried(world, actor, both, key, sharing=2)

    def learn(
        self, world: World, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> Update:
        assert self.kept is not None
        pairs = returns_of(experience).reshape(-1, 2)
        best = jax.lax.top_k(pairs.max(axis=1), self.kept)[1]
        pairs, directions = pairs[best], experience.notes[::2][best] / self.spread
        slope = (pairs[:, 0] - pairs[:, 1]) @ directions / (self.kept * (pairs.std() + 1e-20))
        rate = self.learning_rate * jnp.minimum(1, 2 * (1 - progress))
        return Update(shifted(actor, rate * slope), None)


@dataclass(frozen=True)
class Ars(RandomSearch):
    normalises: ClassVar[bool] = True


@dataclass(frozen=True)
class CrossEntropy(Search):
    """A Gaussian over weights, refitted to the best quarter of each generation.

    Added noise, which fades with the budget, delays its settling (Szita and Lorincz, 2006).
    """

    spread: float = 0.5
    population: int | None = None

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        return replace(self, population=self.population or episodes_an_update(task, steps, 16, 128))

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Any:
        return np.full(actor.size, self.spread, np.float32)

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        assert self.population is not None
        own, key = jax.random.split(key)
        shifts = memory[None] * jax.random.normal(own, (self.population, len(memory)))
        return lanes, self._tried(world, actor, shifts, key, sharing=self.population)

    def learn(
        self, world: World, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> Update:
        returns = returns_of(experience)
        elite = experience.notes[jax.lax.top_k(returns, -(-len(returns) // 4))[1]]
        added = 0.2 * self.spread * (1 - progress) ** 2
        return Update(shifted(actor, elite.mean(axis=0)), jnp.sqrt(elite.var(axis=0) + added**2))


def returns_of(experience: Experience) -> Array:
    """An episode that is not finite is the worst there can be."""
    returns = jnp.sum(experience.batch.returns, axis=1)
    return jnp.where(jnp.isfinite(returns), returns, -jnp.inf)
