"""What every method offers the loop."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from estimand.acting.agent import Actor, Agent
from estimand.acting.batch import Batch
from estimand.acting.networks import Weights
from estimand.errors import InputError, check_positive, check_whole
from estimand.policy.task import Task
from estimand.policy.worlds import World

WHOLE = {"episodes", "lanes", "length", "directions", "kept", "population", "branches", "depth"}
WHOLE |= {"solver_steps"}
SHARES = {"discount", "smoothing"}


class Experience(NamedTuple):
    """`notes` are the method's own, and `extra_steps` any that it took beside `batch`."""

    batch: Batch
    notes: Any = None
    extra_steps: ArrayLike = 0


class Update(NamedTuple):
    weights: Weights
    memory: Any
    rejected: ArrayLike = False
    kl: ArrayLike = 0.0


Learn = Callable[[Actor, Any, Experience, Array], Update]


@dataclass(frozen=True)
class Part:
    """A value whose fields are settings, or other parts."""

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            if value is None:
                continue
            if name in WHOLE:
                check_whole(name, value, 1, 100_000)
                continue
            if not (name == "smoothing" and value == 0):
                check_positive(name, value)
            if name in SHARES and value > 1:
                raise InputError(f"{name} must be at most 1; got {value}.")

    def settings(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            found |= value.settings() if isinstance(value, Part) else {field.name: value}
        return found

    def changed(self, **settings: Any) -> Self:
        """With those of `settings` that it, or a part of it, has."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        parts = {name: x.changed(**settings) for name, x in own.items() if isinstance(x, Part)}
        return replace(self, **{name: settings[name] for name in own if name in settings} | parts)


@dataclass(frozen=True)
class Gathering(Part):
    """The side of a method that meets the environment."""

    form: ClassVar[str] = "linear"  # The policy that suits it, where the task names none.

    def settled(self, task: Task, agent: Agent, steps: int) -> Self:
        """With every open setting chosen. It refuses a task that it cannot learn rightly."""
        return self

    def lane_count(self) -> int:
        """How many episodes stay under way from one update to the next."""
        return 0

    def start(self, agent: Agent, actor: Actor, rng: np.random.Generator) -> Any:
        """What it remembers between updates, as a pytree of arrays."""
        return None

    def gather(
        self, world: World, actor: Actor, memory: Any, lanes: Any, key: Array
    ) -> tuple[Any, Experience]:
        raise NotImplementedError


@dataclass(frozen=True)
class Method(Gathering):
    explores: ClassVar[bool] = True  # Whether it learns from noise in the actions.
    normalises: ClassVar[bool] = True  # Whether it scales observations, unless the policy says.
    traceable: ClassVar[bool] = True  # Whether `learn` can be compiled.

    def learn(
        self, world: World, actor: Actor, memory: Any, experience: Experience, progress: Array
    ) -> Update:
        raise NotImplementedError

    def learner(self, world: World) -> Learn:
        return partial(self.learn, world)


def episodes_an_update(task: Task, steps: int, least: int, most: int) -> int:
    """As many as leave about a hundred updates, even if every episode runs to the horizon."""
    return int(np.clip(steps // (100 * task.horizon), least, most))
