"""Dynamic motor primitives (Ijspeert et al., 2013): a spring to a goal, and a push that fades."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from estimand.acting.networks import Form, Weights, product
from estimand.errors import InputError, check_positive, check_whole

DAMPING = 25.0
STIFFNESS = DAMPING**2 / 4  # Critically damped.
LAST_PHASE, OVERLAP = 0.01, 0.8


@dataclass(frozen=True)
class Primitive(Form):
    """From (positions, velocities, share of the duration gone) to accelerations.

    Attributes:
        bases: The number of weights for each joint.
        goal: Where the joints come to rest, and `duration`, in how many seconds. A motor task
            supplies both.
        pushes: The first weights, a row for each basis, as shifts of the goal. See `imitating`.
    """

    bases: int = 10
    goal: tuple[float, ...] | None = None
    duration: float | None = None
    pushes: tuple[tuple[float, ...], ...] | None = None
    in_own_units: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("bases", self.bases, 2, 200)
        if self.goal is not None:
            object.__setattr__(self, "goal", tuple(np.ravel(self.goal).astype(float).tolist()))
        if self.duration is not None:
            check_positive("duration", self.duration)

    def imitating(self, positions: ArrayLike, duration: float | None = None) -> "Primitive":
        """Fitted to a demonstration: a row of joint positions for each of evenly spaced times."""
        path, duration = np.array(positions, float), duration or self.duration
        path = path[:, None] if path.ndim == 1 else path
        if path.ndim != 2 or len(path) < 5 or not np.isfinite(path).all() or duration is None:
            raise InputError(
                "A demonstration needs a duration, and finite positions of shape (times, joints) "
                f"at 5 times or more; got duration {duration} and shape {path.shape}."
            )
        shares = np.linspace(0, 1, len(path))
        speeds = np.gradient(path, shares, axis=0, edge_order=2)
        needed = np.gradient(speeds, shares, axis=0, edge_order=2) + DAMPING * speeds
        features = self._features(shares[:, None])
        pushes = np.linalg.lstsq(features, needed / STIFFNESS + path - path[-1], rcond=1e-4)[0]
        return replace(
            self, goal=path[-1], duration=duration, pushes=tuple(map(tuple, pushes.tolist()))
        )

    def start(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        if self.goal is None or self.duration is None:
            raise InputError(
                "A primitive needs a goal and a duration, which only the motor tasks supply. Pass "
                "Primitive(goal=..., duration=...), or choose the policy linear or neural."
            )
        if (len(self.goal), inputs) != (outputs, 2 * outputs + 1):
            raise InputError(
                f"A primitive of {len(self.goal)} joints sets as many accelerations, from "
                f"positions, velocities and the time; the task has {outputs} actions and {inputs} "
                "observations. Check the goal or the demonstration."
            )
        pushes = np.zeros((self.bases, outputs)) if self.pushes is None else self.pushes
        return {"weight": np.array(pushes, np.float32)}

    def output(self, weights: Weights, x: Any) -> Any:
        assert self.goal is not None and self.duration is not None
        joints, goal = len(self.goal), np.array(self.goal, np.float32)
        positions, velocities, share = x[..., :joints], x[..., joints:-1], x[..., -1:]
        target = goal + product(self._features(share), weights["weight"])
        pull = STIFFNESS * (target - positions) - DAMPING * self.duration * velocities
        return pull / self.duration**2

    def _features(self, share: Any) -> Any:
        xp, (centres, sharpness) = share.__array_namespace__(), self._bells
        phase = LAST_PHASE**share
        exponents = -sharpness * (phase - centres) ** 2
        bells = xp.exp(exponents - exponents.max(axis=-1, keepdims=True))
        return phase * bells / bells.sum(axis=-1, keepdims=True)

    @cached_property
    def _bells(self) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced in time, each falling to `OVERLAP` at the centre of the next."""
        centres = LAST_PHASE ** np.linspace(0, 1, self.bases, dtype=np.float32)
        gaps = np.diff(centres)
        return centres, -math.log(OVERLAP) / np.append(gaps, gaps[-1]) ** 2
