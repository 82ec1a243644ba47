"""How an observation, or a batch of them, becomes a vector."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.errors import InputError


@dataclass(frozen=True)
class Numbers:
    shape: tuple[int, ...]
    one_hot = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def flatten(self, observation: Any) -> np.ndarray:
        return _as_rows(np.asarray(observation, np.float32), self.shape)


@dataclass(frozen=True)
class Choices:
    """Whole numbers that name things. Each becomes a row of an identity matrix."""

    shape: tuple[int, ...]
    counts: tuple[int, ...]
    starts: tuple[int, ...]
    one_hot = True

    @property
    def size(self) -> int:
        return sum(self.counts)

    def flatten(self, observation: Any) -> np.ndarray:
        chosen = _as_rows(np.asarray(observation), self.shape) - self.starts
        if ((chosen < 0) | (chosen >= self.counts) | (chosen % 1 != 0)).any():
            raise InputError(
                f"An observation must be one of {list(self.counts)} whole numbers, from "
                f"{list(self.starts)} on; got {observation!r}."
            )
        flat = np.zeros((*chosen.shape[:-1], self.size), np.float32)
        np.put_along_axis(flat, chosen.astype(int) + np.cumsum((0, *self.counts[:-1])), 1, -1)
        return flat


@dataclass(frozen=True)
class Parts:
    """A dict or a tuple, as (key, layout) pairs."""

    parts: tuple[tuple[Any, "Layout"], ...]

    @property
    def size(self) -> int:
        return sum(layout.size for _, layout in self.parts)

    @property
    def one_hot(self) -> bool:
        return all(layout.one_hot for _, layout in self.parts)

    def flatten(self, observation: Any) -> np.ndarray:
        try:
            pieces = [(layout, observation[key]) for key, layout in self.parts]
        except (LookupError, TypeError):
            wanted, came = [key for key, _ in self.parts], repr(observation)[:200]
            raise InputError(f"An observation must have the parts {wanted}; got {came}.") from None
        return np.concatenate([layout.flatten(piece) for layout, piece in pieces], axis=-1)


Layout = Numbers | Choices | Parts


def _as_rows(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    batch = array.ndim - len(shape)
    if batch not in (0, 1) or array.shape[batch:] != shape:
        raise InputError(
            f"An observation must have shape {shape}, or one more axis in front for a batch; got "
            f"{array.shape}."
        )
    return array.reshape(*array.shape[:batch], math.prod(shape))
