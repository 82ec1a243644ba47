"""How long to train, and how far along a run is."""

import math
from dataclasses import dataclass

import numpy as np

from estimand.errors import InputError, check_positive

# On a budget of minutes a small set would be seen so often that only overfitting was left.
MAX_EPOCHS, MIN_STEPS = 400, 1500


@dataclass(frozen=True)
class Budget:
    """Either wall-clock minutes, compilation included, or passes over the training images."""

    minutes: float | None = None
    epochs: float | None = None

    def __post_init__(self) -> None:
        if (self.minutes is None) == (self.epochs is None):
            raise InputError("Give the budget in minutes or in epochs, not in both.")
        name = "epochs" if self.minutes is None else "minutes"
        check_positive(name, getattr(self, name))

    @property
    def seconds(self) -> float:
        return math.inf if self.minutes is None else 60 * self.minutes

    def steps(self, steps_per_epoch: float) -> int:
        """The most steps to take."""
        if self.epochs is None:
            return max(MIN_STEPS, math.ceil(MAX_EPOCHS * steps_per_epoch))
        return math.ceil(self.epochs * steps_per_epoch)


def plan_steps(
    progress: float, step: int, total_steps: int, affordable_steps: float, count: int
) -> np.ndarray:
    """The progress before and after each of the next `count` steps.

    What is left of the schedule is spread over the steps that are left, or over those that there
    is time for if they are fewer. Without a limit on time it depends on the step alone.
    """
    ahead = np.arange(count + 1)
    if math.isinf(affordable_steps) and progress == step / total_steps:
        return (step + ahead) / total_steps
    left = max(1, int(min(total_steps - step, affordable_steps)))
    return np.where(ahead < left, progress + (1 - progress) * ahead / left, 1.0)
