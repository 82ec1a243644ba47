"""Which images each step sees. That depends on the seed and the step alone, so a run can resume."""

import numpy as np


class Batches:
    """An endless run of shuffled passes over `pixels[rows]`, cut into batches of one size."""

    def __init__(self, pixels: np.ndarray, rows: np.ndarray, size: int, seed: int) -> None:
        self.pixels, self.rows, self.size, self.seed = pixels, rows, size, seed
        self._shuffled = (-1, rows)

    @property
    def steps_per_epoch(self) -> float:
        return len(self.rows) / self.size

    def take(self, first_step: int, steps: int, room: int) -> np.ndarray:
        """An array of `room` batches, of which the first `steps` are filled."""
        positions = np.arange(first_step * self.size, (first_step + steps) * self.size)
        epochs, offsets = np.divmod(positions, len(self.rows))
        rows = np.concatenate(
            [self._order(int(e))[offsets[epochs == e]] for e in np.unique(epochs)]
        )
        batches = np.empty((room * self.size, *self.pixels.shape[1:]), np.uint8)
        batches[: len(rows)] = self.pixels[rows]
        return batches.reshape(room, self.size, *self.pixels.shape[1:])

    def _order(self, epoch: int) -> np.ndarray:
        if self._shuffled[0] != epoch:
            self._shuffled = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        return self._shuffled[1]
