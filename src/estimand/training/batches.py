"""Which images each step sees. That depends on the seed and the step alone, so a run can resume."""

from typing import Any

import numpy as np


class Batches:
    """An endless run of shuffled passes over `pixels[rows]`, cut into batches of one size.

    A batch is pixels alone; or with `labels`, a tuple of pixels, labels and any batch of `beside`.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        rows: np.ndarray,
        size: int,
        seed: int,
        labels: np.ndarray | None = None,
        beside: "Batches | None" = None,
    ) -> None:
        self.pixels, self.rows, self.size, self.seed = pixels, rows, size, seed
        self.labels, self.beside = labels, beside
        self._shuffled = (-1, rows)

    @property
    def steps_per_epoch(self) -> float:
        return len(self.rows) / self.size

    def take(self, first_step: int, steps: int, room: int) -> Any:
        """`room` batches along a first axis, of which the first `steps` are filled."""
        positions = np.arange(first_step * self.size, (first_step + steps) * self.size)
        epochs, offsets = np.divmod(positions, len(self.rows))
        rows = np.concatenate(
            [self._order(int(e))[offsets[epochs == e]] for e in np.unique(epochs)]
        )

        def filled(source: np.ndarray) -> np.ndarray:
            batches = np.empty((room * self.size, *source.shape[1:]), source.dtype)
            batches[: len(rows)] = source[rows]
            return batches.reshape(room, self.size, *source.shape[1:])

        if self.labels is None:
            return filled(self.pixels)
        beside = [self.beside.take(first_step, steps, room)] if self.beside else []
        return filled(self.pixels), filled(self.labels), *beside

    def _order(self, epoch: int) -> np.ndarray:
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        return self._shuffled[1]
