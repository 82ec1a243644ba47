"""What happened in a run so far. It is stored with each checkpoint, and with the result."""

import math
from dataclasses import dataclass, field


@dataclass
class History:
    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    # A point for each validation: where it was, and the "training" and "validation" figures.
    points: list[dict] = field(default_factory=list)
    best: int | None = None  # The point whose weights are kept.
    # The training figures since the last point, summed over `summed_steps` finite steps.
    sums: dict[str, float] = field(default_factory=dict)
    summed_steps: int = 0

    def add_step(self, figures: dict[str, float], finite: bool) -> None:
        self.step += 1
        self.skipped_steps += not finite
        self.skipped_in_a_row = 0 if finite else self.skipped_in_a_row + 1
        if finite:
            self.summed_steps += 1
            self.sums = {name: self.sums.get(name, 0) + value for name, value in figures.items()}

    def add_point(self, epoch: float, validation: dict[str, float]) -> bool:
        """Record a validation, unless it is not finite, and say whether its loss is the best."""
        training = {name: total / self.summed_steps for name, total in self.sums.items()}
        self.sums, self.summed_steps = {}, 0
        if not (training and all(map(math.isfinite, validation.values()))):
            return False
        where = {"step": self.step, "epoch": epoch, "seconds": self.seconds}
        self.points.append(where | {"training": training, "validation": validation})
        if self.best is None or validation["loss"] < self.points[self.best]["validation"]["loss"]:
            self.best = len(self.points) - 1
        return self.best == len(self.points) - 1
