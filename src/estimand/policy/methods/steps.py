"""How far to go along a slope."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.acting.primitives import Primitive
from estimand.policy.fisher import fisher_product, flattened, mean_kl, shifted, solve
from estimand.policy.methods.ascent import Slope, Step
from estimand.policy.methods.base import Update
from estimand.training.descent import zero_moments

ADAM = optax.scale_by_adam(b2=0.99)
FISHER_ROWS = 1000  # Past twice as many, the Fisher matrix comes from a share of the states.
SHRINKING, SHORTEST = 0.8, 0.15


@dataclass(frozen=True)
class Plain(Step):
    """The gradient times `learning_rate`, which must suit the size of the rewards."""

    learning_rate: float = 0.01

    def take(
        self, agent: Agent, actor: Actor, memory: Any, slope: Slope, rows: Batch, progress: Array
    ) -> Update:
        return Update(
            optax.tree.add_scale(actor.weights, self.learning_rate, slope.direction), None
        )


@dataclass(frozen=True)
class Adam(Step):
    """Adam on the gradient's direction, at a rate that falls to zero over the second half."""

    learning_rate: float = 0.05

    def start(self, weights: Weights) -> Any:
        return zero_moments(ADAM, weights)

    def take(
        self, agent: Agent, actor: Actor, memory: Any, slope: Slope, rows: Batch, progress: Array
    ) -> Update:
        # One steep batch, as from an unstable controller, would stall Adam for long after.
        unit = optax.tree.scale(1 / (optax.tree.norm(slope.direction) + 1e-30), slope.direction)
        change, memory = ADAM.update(unit, memory)
        rate = self.learning_rate * jnp.minimum(1, 2 * (1 - progress))
        return Update(optax.tree.add_scale(actor.weights, rate, change), memory)


@dataclass(frozen=True)
class Natural(Step):
    """Along the natural gradient (Kakade, 2001), by a KL divergence of about `max_kl`.

    The length falls to nothing over the second half, so that the last policy has settled.
    """

    max_kl: float | None = None
    damping: float = 0.3
    solver_steps: int = 10

    def settled(self, agent: Agent) -> Self:
        # A primitive's spring undoes most of any change in its actions, so it can go further.
        return replace(
            self, max_kl=self.max_kl or (1.0 if isinstance(agent.form, Primitive) else 0.05)
        )

    def take(
        self, agent: Agent, actor: Actor, memory: Any, slope: Slope, rows: Batch, progress: Array
    ) -> Update:
        weights = shifted(actor, self._change(agent, actor, slope, rows, self._bound(progress)))
        return Update(
            weights, None, kl=mean_kl(agent, actor, actor._replace(weights=weights), rows)
        )

    def _bound(self, progress: Array) -> Array:
        assert self.max_kl is not None
        return self.max_kl * jnp.minimum(1, 2 * (1 - progress))

    def _change(self, agent: Agent, actor: Actor, slope: Slope, rows: Batch, kl: Array) -> Array:
        stride = max(1, len(rows.live) // FISHER_ROWS)
        stride = 1 if slope.natural else stride - 1 + stride % 2
        product = fisher_product(agent, actor, Batch(*(part[::stride] for part in rows)))
        direction = pushed = flattened(slope.direction)
        if slope.natural:
            pushed = product(direction)
        else:
            direction = solve(product, pushed, self.damping, self.solver_steps)
        curvature = jnp.sum(direction * pushed)
        return jnp.where(curvature == 0, 0, jnp.sqrt(2 * kl / curvature)) * direction


@dataclass(frozen=True)
class TrustRegion(Natural):
    """The natural step, shortened until it gains and keeps within `max_kl` (Schulman et al., 2015).

    If no length does both, the step is rejected.
    """

    def take(
        self, agent: Agent, actor: Actor, memory: Any, slope: Slope, rows: Batch, progress: Array
    ) -> Update:
        change = self._change(agent, actor, slope, rows, bound := self._bound(progress))

        def attempt(search: Any) -> Any:
            weights = shifted(actor, (length := SHRINKING * search[0]) * change)
            kl = mean_kl(agent, actor, actor._replace(weights=weights), rows)
            return length, (kl <= bound) & (slope.gain(weights) >= 0 if slope.gain else True), kl

        first = jnp.float32(1 / SHRINKING), jnp.array(False), jnp.float32(0)
        length, good, kl = jax.lax.while_loop(lambda x: ~x[1] & (x[0] > SHORTEST), attempt, first)
        # A change that is not finite stays so, for the loop to count.
        return Update(shifted(actor, good * length * change), None, ~good, jnp.where(good, kl, 0))
