"""A gradient method is a signal, which says which way is up, and a step, which goes there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.errors import InputError
from estimand.policy.methods.base import Experience, Gathering, Method, Part, Update
from estimand.policy.task import Task
from estimand.policy.worlds import World


class Slope(NamedTuple):
    """
    Attributes:
        natural: Whether `direction` has been through the inverse Fisher matrix already.
        gain: What other weights are expected to add to the return, by the same data.
    """

    direction: Weights
    natural: bool = False
    gain: Callable[[Weights], Array] | None = None


@dataclass(frozen=True)
class Signal(Gathering):
    def slope(
        self, agent: Agent, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> tuple[Slope, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class Step(Part):
    def settled(self, agent: Agent) -> Self:
        return self

    def start(self, weights: Weights) -> Any:
        return None

    def take(
        self, agent: Agent, actor: Actor, memory: Any, slope: Slope, rows: Batch, progress: Array
    ) -> Update:
        raise NotImplementedError


@dataclass(frozen=True)
class Ascent(Method):
    """Any signal goes with any step."""

    signal: Signal
    step: Step

    def __post_init__(self) -> None:
        if not isinstance(self.signal, Signal) or not isinstance(self.step, Step):
            raise InputError(
                "Ascent needs a signal and a step, as in Ascent(Gpomdp(), Adam()); got "
                f"{self.signal!r} and {self.step!r}."
            )

    @property
    def form(self) -> str:  # type: ignore[override]
        return self.signal.form

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        signal = self.signal.settled(task, agent, steps)
        return replace(self, signal=signal, step=self.step.settled(agent))

    def lane_count(self) -> int:
        return self.signal.lane_count()

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Any:
        return {
            "signal": self.signal.start(agent, actor, rng),
            "step": self.step.start(actor.weights),
        }

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        return self.signal.gather(world, actor, memory["signal"], lanes, key)

    def learn(
        self, world: World, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> Update:
        agent, rows = world.agent, experience.batch.rows()
        slope, learnt = self.signal.slope(agent, actor, memory["signal"], experience, progress)
        update = self.step.take(agent, actor, memory["step"], slope, rows, progress)
        return update._replace(memory={"signal": learnt, "step": update.memory})
