"""What a policy may do: choose one of several actions, or set some numbers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from estimand.errors import InputError, check_whole

MAX_SIZE = 10_000


@dataclass(frozen=True)
class Discrete:
    """One of the `size` whole numbers from `start` on."""

    size: int
    start: int = 0

    def __post_init__(self) -> None:
        check_whole("The number of actions", self.size, 1, MAX_SIZE)


@dataclass(frozen=True)
class Box:
    """An array of real numbers. A bound is one number, one for each entry, or None."""

    shape: tuple[int, ...]
    low: Any = None
    high: Any = None
    dtype: str = "float32"

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(int, np.atleast_1d(self.shape))))
        check_whole("The number of entries in an action", self.size, 1, MAX_SIZE)
        for name in ("low", "high"):  # As JSON holds them, which has no infinity.
            bounds = np.broadcast_to(np.array(getattr(self, name), float).ravel(), self.size)
            finite = tuple(bound if abs(bound) < 1e30 else None for bound in bounds.tolist())
            object.__setattr__(self, name, finite)
        if (self._bounds[0] > self._bounds[1]).any():
            raise InputError(f"A Box needs low <= high; got {self.low} and {self.high}.")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def stretched(self, units: Any) -> Any:
        """From -1 and 1 to the bounds, where there are two."""
        middle, reach = self._span
        return middle + reach * units

    def clipped(self, values: Any) -> Any:
        xp, (low, high) = values.__array_namespace__(), self._bounds
        values = xp.minimum(xp.maximum(values, low), high)
        return xp.asarray(values, dtype=self.dtype).reshape((*values.shape[:-1], *self.shape))

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.array(bounds, self.dtype) for bounds in (self.low, self.high))
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.array(bounds, np.float32) for bounds in (self.low, self.high))
        return np.nan_to_num((high + low) / 2), np.nan_to_num((high - low) / 2, nan=1)


Actions = Discrete | Box
