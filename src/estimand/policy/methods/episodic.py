"""Signals from whole episodes, with no critic."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.policy.gradients import episode_gradient, scores
from estimand.policy.methods.ascent import Signal, Slope
from estimand.policy.methods.base import Experience, episodes_an_update
from estimand.policy.task import Task
from estimand.policy.worlds import World


@dataclass(frozen=True)
class Episodic(Signal):
    """`episodes` make one update. Their aim is the return within the horizon."""

    episodes: int | None = None
    discount: float = 1.0

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        return replace(self, episodes=self.episodes or episodes_an_update(task, steps, 8, 64))

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        assert self.episodes is not None
        return lanes, Experience(world.episodes(actor, key, self.episodes))

    def _discounts(self, batch: Batch) -> Array:
        return batch.live * self.discount ** jnp.arange(batch.live.shape[1])[None]


@dataclass(frozen=True)
class Reinforce(Episodic):
    """Each action is credited with its whole episode's return (Williams, 1992). Unbiased."""

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        batch = experience.batch
        returns = jnp.sum(self._discounts(batch) * batch.rewards, axis=1, keepdims=True)
        squares = jnp.sum(scores(agent, actor, batch, batch.live) ** 2, axis=1, keepdims=True)
        baselines = batch.live * optimal_baselines(squares, returns)
        return Slope(episode_gradient(agent, actor, batch, batch.ended * returns, baselines)), None


@dataclass(frozen=True)
class Gpomdp(Episodic):
    """Each action is credited with the rewards after it (Baxter and Bartlett, 2001). Unbiased."""

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        def squares_at(now: Batch) -> Array:
            return jnp.sum(scores(agent, actor, now, now.live) ** 2, axis=1)

        batch = experience.batch
        rewards = self._discounts(batch) * batch.rewards
        # A time at a time, since a score for every step at once may not fit in memory.
        squares = jax.lax.map(squares_at, Batch(*(x.swapaxes(0, 1)[:, :, None] for x in batch))).T
        baselines = batch.live * optimal_baselines(
            squares, jax.lax.cumsum(rewards, 1, reverse=True)
        )
        return Slope(episode_gradient(agent, actor, batch, rewards, baselines)), None


@dataclass(frozen=True)
class Enac(Episodic):
    """The episodic natural actor-critic (Peters and Schaal, 2008).

    Regressing returns on each episode's summed scores gives the natural gradient. With fewer
    episodes than weights, it gives the shortest direction that fits them.
    """

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        return replace(self, episodes=self.episodes or episodes_an_update(task, steps, 16, 256))

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        batch, discounts = experience.batch, self._discounts(experience.batch)
        features = scores(agent, actor, batch, discounts)
        features -= features.mean(axis=0, keepdims=True)  # Centring stands in for the intercept.
        returns = jnp.sum(discounts * batch.rewards, axis=1)
        # Scaled first, so that the ridge holds back no weight more than another.
        sizes = jnp.linalg.norm(features, axis=0, keepdims=True) + 1e-20
        left, values, right = jnp.linalg.svd(features / sizes, full_matrices=False)
        ridge = 0.1 * features.shape[1] / len(features)
        fitted = (values / (values**2 + ridge) * ((returns - returns.mean()) @ left)) @ right
        return Slope(ravel_pytree(actor.weights)[1](fitted / sizes[0]), natural=True), None


def optimal_baselines(squares: Array, returns: Array) -> Array:
    """The mean of `returns` weighted by squared scores, which gives the least variance.

    Each episode gets that of the others, since its own would bias the gradient.
    """

    def of_others(x: Array) -> Array:  # Not as a difference, which one huge term would swamp.
        zero = jnp.zeros_like(x[:1])
        before, after = jnp.cumsum(x[:-1], axis=0), jax.lax.cumsum(x[1:], reverse=True)
        return jnp.concatenate([zero, before]) + jnp.concatenate([after, zero])

    return of_others(squares * returns) / (of_others(squares) + 1e-30)
