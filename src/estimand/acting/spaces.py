"""Gymnasium's spaces as ours, or refused by name."""

from typing import Any

import numpy as np
from gymnasium import spaces

from estimand.acting.actions import Actions, Box, Discrete
from estimand.acting.observations import Choices, Layout, Numbers, Parts
from estimand.errors import InputError


def read_actions(space: Any) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        return Box(space.shape, space.low, space.high, str(space.dtype))
    raise InputError(
        f"Actions must be Discrete, or a Box of floats; got {_named(space)}. Convert them with a "
        "gymnasium.ActionWrapper."
    )


def read_observations(space: Any) -> Layout:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Numbers(space.shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        lists = (tuple(np.ravel(part).tolist()) for part in (counts, space.start))
        return Choices(np.shape(counts), *lists)
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return Parts(tuple((key, read_observations(part)) for key, part in parts))
    raise InputError(
        "Observations must be Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of "
        f"those; got {_named(space)}. Convert them with a gymnasium.ObservationWrapper."
    )


def _named(space: Any) -> str:
    return f"{type(space).__name__}, as {str(space)[:200]}"
