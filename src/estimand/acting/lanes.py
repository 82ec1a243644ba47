"""Gymnasium environments side by side, with one behaviour whichever way they reset."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from estimand.acting.observations import Layout
from estimand.errors import InputError


class Moved(NamedTuple):
    """One step of every lane. `following` differs from `reached` after a reset."""

    reached: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    live: np.ndarray
    following: np.ndarray


class Singles:
    """Copies of one environment, made as they are needed. It skips the lanes that have finished."""

    def __init__(
        self, make: Callable[[], gymnasium.Env], layout: Layout, horizon: int, most: int
    ) -> None:
        self.make, self.layout, self.horizon, self.most = make, layout, horizon, most
        self.copies: list[gymnasium.Env] = []

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        while len(self.copies) < len(seeds):
            copy = self.make()
            if any(copy.unwrapped is other.unwrapped for other in self.copies):
                raise InputError(
                    "The factory gave the same environment twice. It must make a new one each "
                    "time, as in lambda: gymnasium.make(...)."
                )
            self.copies.append(gymnasium.wrappers.TimeLimit(copy, self.horizon))
        firsts = (copy.reset(seed=seed)[0] for copy, seed in zip(self.copies, seeds, strict=False))
        return np.stack([self.layout.flatten(first) for first in firsts])

    def step(self, actions: np.ndarray, wanted: np.ndarray, restart: bool) -> Moved:
        reached = np.zeros((len(actions), self.layout.size), np.float32)
        rewards = np.zeros(len(actions))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for at in np.flatnonzero(wanted).tolist():
            seen, reward, terminated[at], truncated[at], _ = self.copies[at].step(actions[at])
            reached[at], rewards[at : at + 1] = self.layout.flatten(seen), reward
        following = reached.copy()
        for at in np.flatnonzero(restart & (terminated | truncated)).tolist():
            following[at] = self.layout.flatten(self.copies[at].reset()[0])
        return Moved(reached, rewards, terminated, truncated, wanted, following)

    def close(self) -> None:
        for copy in self.copies:
            copy.close()


class Vector:
    """The user's own vector environment, in any of the three autoreset modes."""

    def __init__(self, vector: VectorEnv, layout: Layout) -> None:
        self.vector, self.layout, self.most = vector, layout, vector.num_envs
        # Some wrappers and releases share one metadata dict between all vector environments.
        mode = getattr(vector.unwrapped, "autoreset_mode", None)
        self.mode = AutoresetMode(mode or vector.metadata.get("autoreset_mode", "NextStep"))
        self.resetting = np.zeros(self.most, bool)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self.resetting[:] = False
        each = isinstance(self.vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seed: Any = np.resize(seeds, self.most).tolist() if each else seeds[0]
        return self._flat(self.vector.reset(seed=seed)[0])[: len(seeds)]

    def step(self, actions: np.ndarray, wanted: np.ndarray, restart: bool) -> Moved:
        count, info = len(actions), dict[str, Any]()
        filled = np.resize(actions, (self.most, *actions.shape[1:]))
        seen, rewards, terminated, truncated, info = self.vector.step(filled)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        reached = following = self._flat(seen)
        live, ended = ~self.resetting, terminated | truncated
        if self.mode is AutoresetMode.NEXT_STEP:  # The next call only resets, and is no step.
            self.resetting = ended
        elif ended.any() and self.mode is AutoresetMode.SAME_STEP:
            reached = reached.copy()
            reached[ended] = [self._flat(info["final_obs"][at]) for at in np.flatnonzero(ended)]
        elif ended.any():
            following = self._flat(self.vector.reset(options={"reset_mask": ended})[0])
        live = live[:count] & wanted
        flags = live & terminated[:count], live & truncated[:count]
        rewards = np.where(live, rewards[:count], 0)
        return Moved(reached[:count], rewards, *flags, live, following[:count])

    def close(self) -> None:
        """Whoever made the environment closes it."""

    def _flat(self, seen: Any) -> np.ndarray:
        return self.layout.flatten(seen).copy()  # The environment may reuse its buffer.
