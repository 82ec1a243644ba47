"""Linear and neural policies."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from estimand.errors import check_positive, check_whole

Weights = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Form:
    """The kind of function that a policy is. What is left as None is chosen by `train`.

    Attributes:
        noise: The first standard deviation of a Box action while exploring. Where the action is
            bounded, 1 is half of its range.
        learn_noise: Whether that is learnt with the weights.
        normalise: Whether observations are centred and scaled by their running moments.
    """

    noise: float | None = None
    learn_noise: bool | None = None
    normalise: bool | None = None
    in_own_units: ClassVar[bool] = False  # If not, -1 and 1 stand for the action's bounds.

    def __post_init__(self) -> None:
        if self.noise is not None:
            check_positive("noise", self.noise)

    def start(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        raise NotImplementedError

    def output(self, weights: Weights, x: Any) -> Any:
        """A mean or logits. In NumPy, `x` may be a batch, and have weights for each of its rows."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Linear(Form):
    """`x @ weight`, starting at zero. It has a bias only if `x` is centred."""

    def start(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        bias = {"bias": np.zeros(outputs, np.float32)} if self.normalise else {}
        return {"weight": np.zeros((inputs, outputs), np.float32)} | bias

    def output(self, weights: Weights, x: Any) -> Any:
        return product(x, weights["weight"]) + weights.get("bias", 0)


@dataclass(frozen=True)
class Neural(Form):
    """Layers of tanh units, `hidden` wide."""

    hidden: tuple[int, ...] = (64, 64)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "hidden", tuple(np.atleast_1d(self.hidden).tolist()))
        for width in self.hidden:
            check_whole("A hidden layer's width", width, 1, 4096)

    def start(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        weights = {}
        for at, (rows, columns) in enumerate(pairwise((inputs, *self.hidden, outputs))):
            gain = 0.01 if at == len(self.hidden) else 1.0  # So the first policy has no opinion.
            deviation = np.float32(gain / math.sqrt(rows))
            weights[f"weight_{at}"] = deviation * rng.standard_normal((rows, columns), np.float32)
            weights[f"bias_{at}"] = np.zeros(columns, np.float32)
        return weights

    def output(self, weights: Weights, x: Any) -> Any:
        xp = x.__array_namespace__()
        for at in range(len(self.hidden) + 1):
            x = product(xp.tanh(x) if at else x, weights[f"weight_{at}"]) + weights[f"bias_{at}"]
        return x


def product(x: Any, matrix: Any) -> Any:
    """A row at a time, so that its rounding does not depend on the rows beside it."""
    return x @ matrix if x.ndim == 1 else (x[:, None] @ matrix)[:, 0]
