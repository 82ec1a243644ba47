"""One step for each of two players whose losses oppose each other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from estimand.training.descent import Clock, Descent, DescentState, Figures


class DuelState(NamedTuple):
    model: DescentState
    critic: DescentState
    average: Any  # Of the model's weights, or None.


@dataclass(frozen=True)
class Duel:
    """The critic moves on every batch, and then the model on each `critic_steps`-th.

    The model's weights are averaged over about the last `averaging` share of the steps so far.
    With `clip`, the critic's are kept within it.
    """

    model: Descent
    critic: Descent
    critic_steps: int = 1
    averaging: float = 0.0
    clip: float | None = None

    def start(self, model: Any, critic: Any, memory: Any = None) -> DuelState:
        own = self.model.start(model)
        return DuelState(
            own, self.critic.start(critic, memory), own.weights if self.averaging else None
        )

    def weights(self, state: DuelState) -> Any:
        return state.average if self.averaging else state.model.weights

    def step(
        self,
        critic_loss: Callable[..., Any],
        model_loss: Callable[..., Any],
        state: DuelState,
        batch: Any,
        key: Array,
        clock: Clock,
    ) -> tuple[DuelState, Figures]:
        """Each loss is one that `Descent` takes, after a first argument: the other's state."""
        critic_key, key = jax.random.split(key)
        against = partial(critic_loss, state.model)
        critic, judged = self.critic.step(against, state.critic, batch, critic_key, clock)
        if (limit := self.clip) is not None:
            critic = critic._replace(
                weights=jax.tree.map(lambda w: w.clip(-limit, limit), critic.weights)
            )

        def move() -> tuple[DescentState, Figures]:
            return self.model.step(partial(model_loss, critic), state.model, batch, key, clock)

        if isinstance(self.critic_steps, int) and self.critic_steps == 1:
            model, figures = move()
        else:
            due = clock.step % self.critic_steps == 0
            rest = optax.tree.zeros_like(jax.eval_shape(move)[1])
            model, figures = jax.lax.cond(due, move, lambda: (state.model, rest))
            figures = optax.tree.scale(self.critic_steps, figures)  # So that their mean is right.
        average = state.average
        if self.averaging:
            share = 1 / (1 + self.averaging * clock.step)
            average = optax.incremental_update(model.weights, average, share)
        own = {f"critic_{name}": judged.pop(name) for name in ("loss", "gradient_norm")}
        return DuelState(model, critic, average), figures | judged | own
