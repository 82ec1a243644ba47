"""For a regulator: fit the dynamics by least squares, and solve the fitted model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.networks import Linear
from estimand.errors import InputError
from estimand.policy.environments import Lqr
from estimand.policy.methods.base import Experience, Method, Update, episodes_an_update
from estimand.policy.task import Task
from estimand.policy.worlds import World


@dataclass(frozen=True)
class FitModel(Method):
    """It is told the costs Q and R, but not the dynamics A and B."""

    episodes: int | None = None
    traceable: ClassVar[bool] = False

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        plain = isinstance(agent.form, Linear) and not agent.form.normalise
        if not isinstance(task.environment, Lqr) or not plain:
            raise InputError(
                "fit-model needs an Lqr and a linear policy without normalising; got "
                f"{task.name} and {agent.form}. Try trpo."
            )
        return replace(self, episodes=self.episodes or episodes_an_update(task, steps, 1, 1000))

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> np.ndarray:
        """The triangular factor of every row of (state, action, next state) so far."""
        return np.zeros((2 * agent.observations.size + agent.actions.size,) * 2)

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        assert self.episodes is not None
        return lanes, Experience(world.episodes(actor, key, self.episodes))

    def learn(
        self, world: World, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> Update:
        rows, regulator = experience.batch.rows(), world.task.environment
        assert isinstance(regulator, Lqr)
        states = len(regulator.A)
        table = np.hstack([rows.observations, rows.draws, rows.reached]).astype(float)
        # A row's rounding grows with its size, so those of a runaway state count for less.
        table = table[np.isfinite(table).all(axis=1)]
        table /= np.maximum(1, 1e-4 * np.abs(table).max(axis=1, keepdims=True))
        memory = np.linalg.qr(np.vstack([memory, table]), mode="r")
        fitted = np.linalg.lstsq(memory[:, :-states], memory[:, -states:])[0].T
        try:
            gain = replace(regulator, A=fitted[:, :states], B=fitted[:, states:]).optimal_gain()
        except (np.linalg.LinAlgError, ValueError):  # No gain would steady the fitted model.
            return Update(actor.weights, memory, rejected=True)
        return Update(actor.weights | {"weight": np.float32(-gain.T)}, memory)
