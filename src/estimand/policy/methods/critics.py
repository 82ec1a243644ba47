"""Signals from stretches of episodes, with a critic to value what comes after."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.policy.critic import Critic
from estimand.policy.fisher import flattened, gram_product, shifted, solve
from estimand.policy.gradients import log_probs, visit_gradient
from estimand.policy.methods.ascent import Signal, Slope
from estimand.policy.methods.base import Experience
from estimand.policy.task import Task
from estimand.policy.worlds import World


@dataclass(frozen=True)
class Gae(Signal):
    """Single paths, with generalised advantage estimates.

    Attributes:
        discount: By default it looks as far ahead as the horizon, from 20 to 1,000 steps.
        smoothing: Lambda. At 1 the critic adds no bias, and at 0 the least noise.
        lanes: How many episodes run side by side, and `length`, how many steps of each make an
            update. By default the batch grows as the root of the budget.
    """

    discount: float | None = None
    smoothing: float = 0.92
    lanes: int | None = None
    length: int | None = None
    form: ClassVar[str] = "neural"

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        updates = max(1, round(math.sqrt(steps) / 5))
        fixed = task.hosted.lanes if task.hosted else None
        lanes = fixed or self.lanes or min(steps, 2 * max(1, steps // updates // 500), 64)
        if task.hosted:
            task.hosted.check_lanes(lanes)
        return replace(
            self,
            discount=self.discount or 1 - 1 / min(max(task.horizon, 20), 1000),
            lanes=lanes,
            length=self.length or max(1, steps // updates // lanes),
        )

    def lane_count(self) -> int:
        assert self.lanes is not None
        return self.lanes

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Any:
        return Critic.start(rng, agent.observations.size)

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        lanes, batch = world.segments(actor, lanes, key, self.lanes, self.length)  # type: ignore[arg-type]
        return lanes, Experience(batch)

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        found, critic = self._judged(memory, experience.batch)
        return advantage_slope(agent, actor, experience.batch.rows(), found), critic

    def _judged(self, critic: Critic, batch: Batch) -> tuple[Array, Critic]:
        """Standardised advantages, from the critic as it was before it saw `batch`."""
        rows = batch.rows()
        found, targets = critic.judge(batch, self.discount, self.smoothing)
        critic = critic.fitted(rows, targets.ravel())
        found = found.ravel() - jnp.average(found.ravel(), weights=rows.live)
        return standardised(found, rows.live), critic


@dataclass(frozen=True)
class Compatible(Gae):
    """An actor-critic whose advantages are linear in the policy's own scores.

    Such a critic, once fitted, gives the true gradient (Sutton et al., 1999). It is refitted to
    each batch, but held near the last fit by `inertia`, so that it averages over several.
    """

    inertia: float = 0.1
    solver_steps: int = 10
    form: ClassVar[str] = "linear"

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Any:
        blank = np.zeros(actor.size, np.float32)
        return {"values": super().start(agent, actor, rng), "advantages": blank}

    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        rows = experience.batch.rows()
        found, values = self._judged(memory["values"], experience.batch)
        critic, fitted = self.fit(agent, actor, rows, found, memory["advantages"])
        return advantage_slope(agent, actor, rows, fitted), {"values": values, "advantages": critic}

    def fit(
        self, agent: Agent, actor: Actor, rows: Batch, targets: Array, last: Array
    ) -> tuple[Array, Array]:
        """The critic's weights by least squares, and its value for each row."""

        def logs(weights: Weights) -> Array:
            return log_probs(agent, actor._replace(weights=weights), rows)

        shares = rows.live / rows.live.sum()
        product = gram_product(lambda weights: jnp.sqrt(shares) * logs(weights), actor.weights)
        pull = flattened(visit_gradient(agent, actor, rows, shares * targets)) + self.inertia * last
        critic = solve(product, pull, self.inertia, self.solver_steps)
        return critic, jax.jvp(lambda x: logs(shifted(actor, x)), (0 * critic,), (critic,))[1]


def standardised(advantages: Array, live: Array) -> Array:
    return advantages / (jnp.sqrt(jnp.average(advantages**2, weights=live)) + 1e-30)


def advantage_slope(agent: Agent, actor: Actor, rows: Batch, advantages: Array) -> Slope:
    weighted = advantages * rows.live / rows.live.sum()
    before = log_probs(agent, actor, rows)

    def gain(weights: Weights) -> Array:
        return weighted @ jnp.expm1(
            log_probs(agent, actor._replace(weights=weights), rows) - before
        )

    return Slope(visit_gradient(agent, actor, rows, weighted), gain=gain)
