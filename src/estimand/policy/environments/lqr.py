"""The linear quadratic regulator, whose best policy is known."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.linalg
from jax import Array
from numpy.typing import ArrayLike

from estimand.acting.actions import Box
from estimand.acting.networks import Linear
from estimand.errors import InputError, check_whole
from estimand.policy.environments.base import Environment


@dataclass(frozen=True)
class Lqr(Environment):
    """x' = A x + B u + noise, at a cost of x.Q x + u.R u a step, for `horizon` steps.

    The defaults are the double integrator of Recht (2019).

    Attributes:
        Q: A matrix, or a number for that multiple of the identity. So are `R`, and the covariances
            `noise` and `spread`.
        start: The mean of the first state, and `spread`, its covariance.
    """

    A: Any = ((1, 1), (0, 1))
    B: Any = ((0,), (1,))
    Q: Any = ((1, 0), (0, 0))
    R: Any = 1.0
    start: Any = (-1, 0)
    spread: Any = 0.0
    noise: Any = 1e-4
    horizon: int = 10
    policy = Linear(noise=0.1, normalise=False)

    def __post_init__(self) -> None:
        check_whole("horizon", self.horizon, 1, 10**6)
        states = len(np.atleast_1d(self.A))
        inputs = np.shape(self.B)[1] if np.ndim(self.B) == 2 else 1
        shapes = dict.fromkeys(("A", "Q", "spread", "noise"), (states, states))
        others = {"B": (states, inputs), "R": (inputs, inputs), "start": (states,)}
        for name, shape in (shapes | others).items():
            object.__setattr__(self, name, _checked(name, getattr(self, name), shape))

    @property
    def actions(self) -> Box:  # type: ignore[override]
        return Box((len(self.R),))

    def reset(self, key: Array) -> Array:
        return np.array(self.start) + _gaussian(key, self.spread)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, bool]:
        A, B, Q, R = self._matrices()
        cost = state @ Q @ state + action @ R @ action
        return A @ state + B @ action + _gaussian(key, self.noise), -cost, False

    def optimal_gain(self) -> np.ndarray:
        """K of the policy u = -K x that is best for an endless horizon, by Riccati's equation."""
        A, B, Q, R = self._matrices()
        return self._gain(scipy.linalg.solve_discrete_are(A, B, Q, R))

    def optimal_return(self) -> float:
        """The best expected return within the horizon, whose gain may change with time."""
        return self._expected_return(None)

    def exact_return(self, gain: ArrayLike) -> float:
        """The expected return of u = -K x, for this K."""
        return self._expected_return(np.array(gain, float).reshape(len(self.R), len(self.A)))

    def _expected_return(self, fixed: np.ndarray | None) -> float:
        A, B, Q, R = self._matrices()
        to_go, from_noise, start = np.zeros_like(A), 0.0, np.array(self.start)
        for _ in range(self.horizon):
            gain = self._gain(to_go) if fixed is None else fixed
            from_noise += np.vdot(to_go, self.noise)
            to_go = Q + gain.T @ R @ gain + (A - B @ gain).T @ to_go @ (A - B @ gain)
        return -float(start @ to_go @ start + np.vdot(to_go, self.spread) + from_noise)

    def _gain(self, to_go: np.ndarray) -> np.ndarray:
        A, B, _, R = self._matrices()
        return np.linalg.lstsq(R + B.T @ to_go @ B, B.T @ to_go @ A)[0]

    def _matrices(self) -> list[np.ndarray]:
        return [np.array(matrix) for matrix in (self.A, self.B, self.Q, self.R)]


def _checked(name: str, given: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    value = np.array(given, float)
    if value.ndim == 0:
        value = value * np.eye(*shape) if len(shape) == 2 else np.full(shape, value)
    value = value[:, None] if name == "B" and value.ndim == 1 else value
    if value.shape != shape or not np.isfinite(value).all():
        raise InputError(
            f"An Lqr with this A and B needs a finite {name} of shape {shape}; got {given!r:.200}. "
            "Give A, B, Q, R and start together."
        )
    if name in ("Q", "R", "spread", "noise"):
        value = (value + value.T) / 2
        if np.linalg.eigvalsh(value)[0] < -1e-6 * np.abs(value).max():
            raise InputError(f"{name} must be positive semidefinite; got {given!r:.200}.")
    return tuple(map(tuple, value.tolist()) if value.ndim == 2 else value.tolist())


def _gaussian(key: Array, covariance: Any) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ jax.random.normal(key, (len(values),))
