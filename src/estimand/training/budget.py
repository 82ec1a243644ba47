"""How long to train, and how far along a run is."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

import numpy as np

# On a budget of minutes a small set would be seen so often that only overfitting was left.
MAX_EPOCHS, MIN_STEPS = 400, 1500
CALL_SECONDS = 0.5  # How long one compiled call may keep Ctrl-C and the progress bar waiting.


@dataclass(frozen=True)
class Budget:
    """Either wall-clock minutes, compilation included, or passes over the training images."""

    minutes: float | None = None
    epochs: float | None = None
    most_epochs: int = MAX_EPOCHS

    @property
    def seconds(self) -> float:
        return math.inf if self.minutes is None else 60 * self.minutes

    def steps(self, steps_per_epoch: float) -> int:
        """The most steps to take."""
        if self.epochs is None:
            return max(MIN_STEPS, math.ceil(self.most_epochs * steps_per_epoch))
        return math.ceil(self.epochs * steps_per_epoch)


class Pace:
    """How long a step takes, and so how many more there is time for."""

    def __init__(self, budget: Budget) -> None:
        self.seconds = budget.seconds
        self.pause = 0.0  # What a validation and a checkpoint take. The run ends with both.
        self._timings: deque[float] = deque(maxlen=9)

    def note_steps(self, count: int, seconds: float) -> None:
        self._timings.append(max(1e-6, seconds / count))

    def affordable_steps(self, elapsed: float) -> float:
        margin = 2 * self.pause + min(CALL_SECONDS, self.seconds / 100)
        left, step = self.seconds - elapsed - margin, self._seconds_a_step()
        return 0 if left <= 0 else math.inf if step is None else left / step

    def steps_a_call(self) -> int:
        step = self._seconds_a_step()
        return 2 if step is None else max(1, int(CALL_SECONDS / step))

    def _seconds_a_step(self) -> float | None:
        later = list(self._timings)[1:]  # The first call also compiles.
        return statistics.median(later) if later else None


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
