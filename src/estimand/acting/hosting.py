"""A Gymnasium id, factory or environment, opened and described."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from estimand.acting.actions import Actions
from estimand.acting.agent import Agent
from estimand.acting.lanes import Singles, Vector
from estimand.acting.observations import Layout
from estimand.acting.runner import Runner
from estimand.acting.spaces import read_actions, read_observations
from estimand.errors import InputError

DEFAULT_HORIZON = 10_000  # For an environment that states no limit.
COPIES = 64  # The most that one process keeps.


@dataclass(frozen=True)
class Hosted:
    """`first` is the copy that was opened to read the spaces. Without `make` it is the only one."""

    first: Any
    make: Callable[[], gymnasium.Env] | None
    ours: bool  # Whether it is ours to close.
    name: str
    observations: Layout
    actions: Actions
    horizon: int
    threshold: float | None
    limit: int | None  # Where it truncates of itself.

    @property
    def endless(self) -> bool:
        return self.limit is None and self.horizon == DEFAULT_HORIZON

    @property
    def lanes(self) -> int | None:
        """How many there must be, if that is not ours to choose."""
        return None if self.make else getattr(self.first, "num_envs", 1)

    def check_lanes(self, wanted: int) -> None:
        """Refuse to keep episodes under way in lanes that are not ours to count or to cut."""
        if self.lanes not in (None, wanted):
            raise InputError(f"This run has {wanted} lanes, and the environment has {self.lanes}.")
        if isinstance(self.first, VectorEnv) and self.horizon != (self.limit or DEFAULT_HORIZON):
            raise InputError(
                f"A vector environment ends its own episodes, so the horizon cannot be "
                f"{self.horizon:,}. Set max_episode_steps when you make it, or pass a factory."
            )

    def runner(self, agent: Agent) -> Runner:
        if self.make:
            return make_runner(self.make, agent, self.horizon)
        if isinstance(self.first, VectorEnv):
            return Runner(agent, Vector(self.first, self.observations), self.horizon)
        lane = Singles(lambda: self.first, self.observations, self.horizon, 1)
        return Runner(agent, lane, self.horizon)

    def close(self) -> None:
        if self.ours:
            self.first.close()


def make_runner(make: Callable[[], gymnasium.Env], agent: Agent, horizon: int) -> Runner:
    return Runner(agent, Singles(make, agent.observations, horizon, COPIES), horizon)


def by_id(name: str, horizon: int | None) -> Hosted:
    try:
        first = gymnasium.make(name, max_episode_steps=horizon)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from error
    assert first.spec is not None
    # Another process knows nothing of what this one has registered.
    entry: Any = first.spec.entry_point
    entry = load_env_creator(entry) if isinstance(entry, str) else entry
    spec = replace(first.spec, entry_point=entry)
    return host(first, partial(gymnasium.make, spec, disable_env_checker=True), horizon)


def host(first: Any, make: Callable[[], Any] | None, horizon: int | None) -> Hosted:
    if not isinstance(first, gymnasium.Env | VectorEnv):
        raise InputError(
            "The environment must be a name, a Gymnasium environment, a function that makes one, "
            f"or an es.policy.Environment; got {type(first).__name__}."
        )
    prefix = "single_" * (vector := isinstance(first, VectorEnv))
    spec = first.spec
    # A vector environment's copies have their own spec, and that has the limit.
    inner = getattr(first.unwrapped, "envs", [first])[0].spec or spec
    limit = inner.max_episode_steps if inner else None
    horizon = min(filter(None, (horizon, limit)), default=DEFAULT_HORIZON)
    usual = gymnasium.registry.get(spec.id, spec) if spec else None
    return Hosted(
        first,
        None if vector else make,
        make is not None,
        spec.id if spec else type(first.unwrapped).__name__,
        read_observations(getattr(first, f"{prefix}observation_space")),
        read_actions(getattr(first, f"{prefix}action_space")),
        horizon,
        usual.reward_threshold if usual and usual.max_episode_steps == horizon else None,
        limit,
    )
